/*
 * Timers, earliest first. Equal times keep the order in which they were added. Not locked.
 *
 * They wait in short sorted runs, which a tournament tree merges as in an external sort (Knuth, TAOCP 5.4.1).
 * Adding fills one run at a time, and popping climbs a tree that is small enough for the cache. One heap of a
 * million timers would miss the cache at each of its lower levels. Owners are never touched.
 */
#ifndef RP_LANE_TIMERS_H
#define RP_LANE_TIMERS_H

#include "sys/clock.h"

/* Zero is empty. */
struct timers {
    struct timer *slots; /* of all runs, side by side */
    struct timer_run *runs;
    struct timer_rank *tree; /* node 1 is the root, and node `room + i` is for the first timer of run i */
    uint32_t run_count, room;
    uint32_t open; /* 1 + the first in a list of the runs that have a free slot at their end, or 0 */
    uint64_t added;
};

enum {
    TIMERS_PER_POP = 64 /* at most; enough to overlap the cache misses, and few enough to hold a lock for */
};

static inline bool timers_have_room(const struct timers *timers)
{
    return timers->open != 0;
}

/* Makes room for one more. Returns false if memory ran out. */
bool rp_timers_reserve(struct timers *timers);

/* Needs that room. `due` is not negative, and `owner` is not there already. Returns its run. */
uint32_t rp_timers_add(struct timers *timers, uintptr_t owner, int64_t due);

/* Returns false if the owner has left that run already. */
bool rp_timers_remove(struct timers *timers, uint32_t run, uintptr_t owner);

/* Removes up to `max` timers that are due by `now`, stores their owners in order, and returns how many. `max`
 * is at most TIMERS_PER_POP. */
size_t rp_timers_pop(struct timers *timers, int64_t now, uintptr_t *owners, size_t max);

/* NEVER if there is no timer. */
int64_t rp_timers_next_due(const struct timers *timers);

/* Moves the timers to less memory if they use little of theirs, and tells each owner its new run. */
void rp_timers_shrink(struct timers *timers, void (*moved)(uintptr_t owner, uint32_t run));

void rp_timers_destroy(struct timers *timers);

#endif
