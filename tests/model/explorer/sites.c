/* The acquires and releases in the source, any of which can be made relaxed for one invocation. */
#include "explorer/machine.h"

#include <string.h>

extern struct site *__start_sites[], *__stop_sites[];

enum {
    NAME_BYTES = 512
};

static const char *name_of(const struct site *site)
{
    static char name[NAME_BYTES];
    snprintf(name, sizeof name, "%s:%d:%s", site->file, site->line, site->word);
    return name;
}

bool sites_weaken(const char *name)
{
    bool found = false;
    for (struct site **site = __start_sites; site < __stop_sites; site++) {
        if ((*site)->ordered && strcmp(name_of(*site), name) == 0) {
            (*site)->ordered = false;
            found = true;
        }
    }
    return found;
}

void sites_print_all(void)
{
    for (struct site **site = __start_sites; site < __stop_sites; site++)
        if ((*site)->ordered)
            printf("ordering\t%s\t%s\t%s\n", name_of(*site), (*site)->function, (*site)->operation);
}

void sites_print_reached(void)
{
    for (struct site **site = __start_sites; site < __stop_sites; site++) {
        if ((*site)->ordered && (*site)->reached)
            printf("reached\t%s\t%s\n", name_of(*site), run.scenario->name);
        (*site)->reached = false;
    }
}
