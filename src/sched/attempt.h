/* The life of a job once it has been taken: an attempt, perhaps going back to wait, and its one ending. */
#ifndef RP_SCHED_ATTEMPT_H
#define RP_SCHED_ATTEMPT_H

#include "sched/run.h"

/* Runs one attempt, or ends the job if it is no longer wanted. */
void rp_attempt_run(struct runner *runner, const struct ring_item *job);

/* Ends the job without another attempt. */
void rp_attempt_drop(struct runner *runner, const struct ring_item *job);

/* Call when the function has returned or panicked. */
void rp_attempt_returned(struct runner *runner, int result);

/* What rp_attempt_run() comes to for a plain job, in a lane with no feature that concerns it. Returns false
 * if the job needed more than that. */
ALWAYS_INLINE bool attempt_run_plain(struct runner *runner, rp_job_fn fn, void *arg)
{
    struct counters *counters = &runner->taker.slot->counters;
    struct status *status = runner->status;
    runner->attempts++;
    counter_add(&counters->started, 1);
    status_begin(status, fn, arg);
    int result = fn(&runner->ctx, arg);
    if (unlikely(result != 0 || runner->ctx.touched)) {
        rp_attempt_returned(runner, result);
        return false;
    }
    status_end(status);
    counter_add(&counters->succeeded, 1);
    runner->taker.unflushed++;
    return true;
}

#endif
