/* An intrusive circular list. A list's head is a link like any other. */
#ifndef RP_CORE_LIST_H
#define RP_CORE_LIST_H

#include <stdbool.h>

struct link {
    struct link *next, *previous;
};

static inline void list_init(struct link *list)
{
    list->next = list->previous = list;
}

static inline bool list_is_empty(const struct link *list)
{
    return list->next == list;
}

/* Before a list's head is the end of that list. */
static inline void list_insert_before(struct link *place, struct link *link)
{
    link->next = place;
    link->previous = place->previous;
    place->previous->next = link;
    place->previous = link;
}

static inline void list_remove(struct link *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
}

#endif
