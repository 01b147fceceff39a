/* What comes before an attempt of a job that has been taken. */
#ifndef RP_SCHED_STARTING_H
#define RP_SCHED_STARTING_H

#include "sched/ending.h"

/* Prepares a job that may have more than one attempt. Returns false if it is too late for this one. */
bool rp_starting_one_of_many(struct runner *runner, struct record *record);

/* Whether the job may start, which it is then counted as having done. */
ALWAYS_INLINE bool may_start(struct runner *runner, struct record *record)
{
    if (unlikely(status_of(runner->ctx.member, record) != RP_OK))
        return false;
    if (unlikely(record->options & JOB_HAS_LIMITS) && !record_note_start(record))
        return false;
    if (unlikely(record->options & (JOB_RETRIES | JOB_PERIODIC | JOB_ORDERED))) {
        if (record_is(record, STATE_RESUMES))
            return false;
        runner->ctx.touched = true; /* so that its ending is not taken for granted */
        if (record->options & (JOB_RETRIES | JOB_PERIODIC))
            return runner->ctx.touched = rp_starting_one_of_many(runner, record);
    }
    counter_add(&accounts_of(runner).counters->started, 1);
    return true;
}

/* In a pool that keeps time: counts the wait of the runner's current job, and tells the observer. */
void rp_starting_observe(struct runner *runner, const struct record *record);

/* The record of the job whose function the runner is in. Until this is asked for, a plain job is described
 * only in its status. */
struct record *rp_starting_describe(struct runner *runner);

#endif
