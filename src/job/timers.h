/* Timers in a pairing heap (Fredman, Sedgewick, Sleator and Tarjan), which never allocates. Not locked. */
#ifndef RP_JOB_TIMERS_H
#define RP_JOB_TIMERS_H

#include <stdint.h>

struct timer {
    int64_t due;
    uint64_t order; /* equal times fire in the order added */
    struct timer *child, *sibling;
    struct timer *previous; /* the sibling before it, or the parent of a first child */
};

struct timers {
    struct timer *first; /* the earliest, or NULL */
    uint64_t added;
};

void rp_timers_add(struct timers *timers, struct timer *timer, int64_t due);
void rp_timers_remove(struct timers *timers, struct timer *timer);

#endif
