/*
 * Timers, earliest first. Equal times keep the order in which they were added. Not locked.
 *
 * They wait in short sorted runs, which a tournament tree merges as in an external sort (Knuth, TAOCP 5.4.1).
 * Adding fills one run at a time, and popping climbs a tree that is small enough for the cache. One heap of a
 * million timers would miss the cache at each of its lower levels. Owners are never touched.
 *
 * Each has a slack, which is how long it may wait for later timers so that one wake serves them all.
 */
#ifndef RP_LANE_TIMERS_H
#define RP_LANE_TIMERS_H

#include "sync/words.h"
#include "sys/clock.h"

/* Zero is empty. */
struct timers {
    struct timer *slots; /* of all runs, side by side */
    struct timer_run *runs;
    struct timer_rank *tree; /* node 1 is the root, and node `room + i` is for the first timer of run i */
    uint32_t run_count, room;
    uint32_t open; /* 1 + the first in a list of the runs that have a free slot at their end, or 0 */
    uint64_t added;
    int64_t wake_at; /* within every timer's slack; it is worked out again once no timer is due by then */
};

/* Copies that may be read without the timers' lock. Each is NEVER if there is no timer. */
struct timer_times {
    word next_due, next_wake;
};

enum {
    DELAY_PER_SLACK = 100, /* promised by <ringpool/submit.h> */
    TIMERS_PER_POP = 64 /* at most; enough to overlap the cache misses, and few enough to hold a lock for */
};

static inline bool timers_have_room(const struct timers *timers)
{
    return timers->open != 0;
}

/* The slack of a job's timer. Sharing a wake must not use up the time that it has before it dies, either. */
static inline int64_t timer_slack(int64_t delay_ns, int64_t due, int64_t dies_at)
{
    return MAX(MIN(delay_ns, dies_at - due), 0) / DELAY_PER_SLACK;
}

/* Makes room for one more. Returns false if memory ran out. */
bool rp_timers_reserve(struct timers *timers);

/* Needs that room. The times are not negative, and `owner` is below 2^58 and not there already. A slack
 * counts for at most a millisecond. Returns the timer's run. */
uint32_t rp_timers_add(struct timers *timers, uintptr_t owner, int64_t due, int64_t slack_ns);

/* Returns false if the owner has left that run already. */
bool rp_timers_remove(struct timers *timers, uint32_t run, uintptr_t owner);

/* Removes up to `max` timers that are due by `now`, stores their owners in order, and returns how many. `max`
 * is at most TIMERS_PER_POP. */
size_t rp_timers_pop(struct timers *timers, int64_t now, uintptr_t *owners, size_t max);

/* NEVER if there is no timer. */
int64_t rp_timers_next_due(const struct timers *timers);

/* When to pop next: the first timer's time, put off for later ones as far as every slack allows; or NEVER. */
int64_t rp_timers_next_wake(struct timers *timers);

/* Call before unlocking, which is the read-modify-write of handshake P for these stores. Returns whether the
 * next wake is earlier than it was. */
static inline bool timers_publish(struct timers *timers, struct timer_times *times)
{
    int64_t due = rp_timers_next_due(timers), wake = rp_timers_next_wake(timers);
    int64_t before = load_time(&times->next_wake);
    if (due != load_time(&times->next_due) || wake != before) {
        store_relaxed(&times->next_due, (uint64_t)due);
        store_relaxed(&times->next_wake, (uint64_t)wake);
    }
    return wake < before;
}

/* Moves the timers to less memory if they use little of theirs, and tells each owner its new run. */
void rp_timers_shrink(struct timers *timers, void (*moved)(uintptr_t owner, uint32_t run));

void rp_timers_destroy(struct timers *timers);

#endif
