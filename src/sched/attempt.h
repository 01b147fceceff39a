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
 * if the job needed more than that. It must be in a streak. */
ALWAYS_INLINE bool attempt_run_plain(struct runner *runner, struct status *status, struct counters *counters,
                                     const struct ring_item *job)
{
    counter_add(&counters->started, 1);
    status_begin(status, job->fn, job->arg);
    int result = job->fn(&runner->ctx, job->arg);
    if (unlikely(result != 0 || runner->ctx.touched)) {
        rp_attempt_returned(runner, result);
        return false;
    }
    status_end(status);
    counter_add(&counters->succeeded, 1);
    return true;
}

/* Every store delays the next take. So a streak of plain attempts is added to the runner's own counts only
 * when it ends, from the status's sequence, which also survives a panic. rp_attempt_returned() ends it too.
 */
ALWAYS_INLINE void streak_begin(struct runner *runner)
{
    runner->streak_from = load_relaxed(&runner->status->sequence);
}

ALWAYS_INLINE void streak_end(struct runner *runner)
{
    uint64_t steps = load_relaxed(&runner->status->sequence) - runner->streak_from;
    runner->attempts += (steps + 1) / 2;
    runner->taker.unflushed += (unsigned)(steps / 2);
}

#endif
