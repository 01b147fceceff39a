/* Runs the cases that the command line names, or all of them. */
#include "study.h"

#include <stdio.h>
#include <string.h>

enum {
    MOST_CASES = 32
};

static struct study_case {
    const char *name;
    void (*run)(void);
} cases[MOST_CASES];
static int case_count;

void add_case(const char *name, void (*run)(void))
{
    require(case_count < MOST_CASES, "there is room for every case");
    cases[case_count++] = (struct study_case){name, run};
}

static const struct study_case *find_case(const char *name)
{
    char names[1024] = "";
    for (int i = 0; i < case_count; i++) {
        if (strcmp(name, cases[i].name) == 0)
            return &cases[i];
        snprintf(names + strlen(names), sizeof names - strlen(names), " %s", cases[i].name);
    }
    bench_fail("there is no case called %s; there are:%s", name, names);
}

int main(int count, char **words)
{
    for (int i = 1; i < count; i++)
        find_case(words[i]);
    for (int i = 1; i < count; i++)
        find_case(words[i])->run();
    for (int i = 0; count == 1 && i < case_count; i++)
        cases[i].run();
    return 0;
}
