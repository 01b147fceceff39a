/* An intrusive circular list. A list's head is a link like any other. */
#ifndef RP_SYNC_LIST_H
#define RP_SYNC_LIST_H

#include <stdbool.h>
#include <stddef.h>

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

static inline void list_append(struct link *list, struct link *link)
{
    list_insert_before(list, link);
}

/* Removes and returns the first link, or returns NULL. */
static inline struct link *list_pop(struct link *list)
{
    if (list_is_empty(list))
        return NULL;
    struct link *first = list->next;
    list->next = first->next;
    first->next->previous = list;
    return first;
}

/* A circle is a list with no head of its own, known by its first link; NULL is an empty one. */

static inline void circle_append(struct link **first, struct link *link)
{
    if (*first)
        list_insert_before(*first, link);
    else
        list_init(*first = link);
}

static inline void circle_remove(struct link **first, struct link *link)
{
    if (*first == link)
        *first = link->next == link ? NULL : link->next;
    list_remove(link);
}

#define CIRCLE_EACH(link_, first) \
    for (struct link * (link_) = (first); (link_); (link_) = (link_)->next == (first) ? NULL : (link_)->next)

/* The body may remove `link_`. */
#define LIST_EACH(link_, list)                                                            \
    for (struct link * (link_) = (list)->next, *next_ = (link_)->next; (link_) != (list); \
         (link_) = next_, next_ = (link_)->next)

#endif
