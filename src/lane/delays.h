/* Jobs on timers: for a delay, a backoff or the next beat. Each function that returns a number returns news.
 */
#ifndef RP_LANE_DELAYS_H
#define RP_LANE_DELAYS_H

#include "lane/lane.h"

/* Lets a cancel reach the record at once while it is on a timer. Call it with no lock held. */
void rp_delays_watch(struct lane *lane, struct record *record);

/* For any record, and may be repeated. */
static inline void delays_unwatch(struct record *record)
{
    if ((record->options & JOB_WATCHED) && long_of(record)->watching) {
        record_unwatch(record, &long_of(record)->watch);
        long_of(record)->watching = false;
    }
}

static inline void delays_lock(struct lane *lane)
{
    lock_acquire(&lane->delays.lock);
}

unsigned rp_delays_unlock(struct lane *lane);

/* These two need the lock, and room among the timers. Adding needs `on_timer` set. */
void rp_delays_add(struct lane *lane, struct record *record, int64_t start);
void rp_delays_move(struct lane *lane, struct record *record, int64_t start);

/* Call after adding, with only the timers locked: the job's watch may have fired too early to find it. */
unsigned rp_delays_check(struct lane *lane, struct record *record);

/* Fires some of the timers that are due: one batch, so that a million do not shut others out of the lock. */
unsigned rp_delays_fire(struct lane *lane, int64_t now);

/* Dooms the periodic jobs that will have no more beats. */
unsigned rp_delays_end_beats(struct lane *lane);

/* Discards the earliest timer's job, if there is one. `*to_end` is as for rp_keys_pull(). */
bool rp_delays_pull(struct lane *lane, struct record **to_end, unsigned *news);

/* Gives back the memory that a burst of timers took, if few remain. */
void rp_delays_shrink(struct lane *lane);

#endif
