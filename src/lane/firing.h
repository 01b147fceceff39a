/*
 * Taking jobs off their timers: when those fire, or when the jobs are cancelled. Each function that returns a
 * number returns events.
 */
#ifndef RP_LANE_FIRING_H
#define RP_LANE_FIRING_H

#include "lane/lane.h"

/* Lets a cancel reach the job at once while it is on a timer. Call it with no lock held. */
void rp_firing_watch(struct lane *lane, struct record *record);

/* For any job, and may be repeated. */
static inline void firing_unwatch(struct record *record)
{
    if ((record->options & JOB_WATCHED) && long_of(record)->watching) {
        record_unwatch(record, &long_of(record)->watch);
        long_of(record)->watching = false;
    }
}

/* Call after adding a timer, with only the timers locked: the job's watch may have fired too early. */
unsigned rp_firing_check(struct lane *lane, struct record *record);

/* Fires some of the timers that are due: one batch, so that a million do not shut others out of the lock. */
unsigned rp_firing_fire(struct lane *lane, int64_t now);

/* Cancels the periodic jobs that will have no more beats. */
unsigned rp_firing_end_beats(struct lane *lane);

/* Discards a job that waits for a key or a time, if there is one. `*to_end` gets that job, or NULL if it can
 * end only after its key's running job. */
bool rp_firing_pull(struct lane *lane, struct record **to_end, unsigned *events);

/* Gives back the memory that a burst of timers took, if few remain. */
void rp_firing_shrink(struct lane *lane);

#endif
