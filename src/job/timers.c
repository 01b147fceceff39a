#include "job/timers.h"

#include <stdbool.h>
#include <stddef.h>

static bool is_earlier(const struct timer *a, const struct timer *b)
{
    return a->due != b->due ? a->due < b->due : a->order < b->order;
}

/* Joins two trees. The links from a root to its siblings mean nothing. */
static struct timer *meld(struct timer *a, struct timer *b)
{
    if (!a || !b)
        return a ? a : b;
    struct timer *parent = is_earlier(a, b) ? a : b;
    struct timer *child = parent == a ? b : a;
    child->previous = parent;
    child->sibling = parent->child;
    if (child->sibling)
        child->sibling->previous = child;
    parent->child = child;
    return parent;
}

/* Joins siblings in pairs from the left, then the pairs from the right. */
static struct timer *meld_siblings(struct timer *next)
{
    struct timer *pairs = NULL;
    while (next) {
        struct timer *left = next, *right = next->sibling;
        next = right ? right->sibling : NULL;
        struct timer *pair = meld(left, right);
        pair->sibling = pairs;
        pairs = pair;
    }
    struct timer *root = NULL;
    while (pairs) {
        struct timer *pair = pairs;
        pairs = pair->sibling;
        root = meld(root, pair);
    }
    return root;
}

void rp_timers_add(struct timers *timers, struct timer *timer, int64_t due)
{
    *timer = (struct timer){.due = due, .order = timers->added++};
    timers->first = meld(timers->first, timer);
}

void rp_timers_remove(struct timers *timers, struct timer *timer)
{
    if (timer == timers->first) {
        timers->first = NULL;
    } else {
        *(timer->previous->child == timer ? &timer->previous->child : &timer->previous->sibling) =
            timer->sibling;
        if (timer->sibling)
            timer->sibling->previous = timer->previous;
    }
    timers->first = meld(timers->first, meld_siblings(timer->child));
}
