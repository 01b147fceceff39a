/*
 * A runner's dealings with one member. It *visits* the member for as long as it uses its lane, which keeps
 * that alive. It is *in a stint* there while it may start jobs or parts, which is what a limit counts and a
 * pause waits for.
 */
#ifndef RP_SCHED_STINT_H
#define RP_SCHED_STINT_H

#include "sched/monitor.h"
#include "sched/wake.h"

/* Visits a member, or none, in place of the last. The caller keeps it alive meanwhile. A flush must have come
 * since the runner last did anything, and it must not be in a stint elsewhere. It takes no lock. */
void rp_runner_visit(struct runner *runner, struct member *member);

void rp_runner_deliver_news(struct runner *runner);

/* Hands its taker's news to the scheduler. */
static inline void runner_deliver(struct runner *runner)
{
    if (unlikely(runner->taker.news))
        rp_runner_deliver_news(runner);
}

/* Call after taking something and before running it: delivers news, and passes on any wake that it owes. */
static inline void runner_prepare_to_work(struct runner *runner)
{
    runner_note_seeking(runner, false);
    if (runner->scope && (lane_flags(runner->taker.lane) & LANE_CLOSED))
        runner->taker.news |= NEWS_FINISHED; /* Other callers may be waiting for the last job to be taken. */
    runner_deliver(runner);
    wake_pass_on(runner);
}

/* Ends any stint, and begins one in the member that should be served next. Returns false if there is none. */
bool rp_stint_choose(struct runner *runner);

/* What rp_stint_choose() comes to for a worker whose last stint was in the root, if the scheduler's state has
 * no flag and has not changed since. The runner must be in no stint. */
ALWAYS_INLINE bool stint_resume(struct runner *runner)
{
    struct sched *sched = runner->sched;
    uint64_t seen = runner->taker.seen;
    if (runner->scope || !runner->status || runner->ctx.member != sched->root || (seen & STATE_FLAGS) ||
        sched_state(sched) != seen)
        return false;
    /* Handshake P, as in engage(). A take's veto is the look that follows. */
    exchange(&runner->status->engaged, (uintptr_t)sched->root);
    runner->in_stint = true;
    monitor_note_stint(sched, sched->root);
    return true;
}

/* Gives the stint's token back to the rate, for a job that will not start. Call it before that job's
 * callbacks: a token that came back late would add to the burst. */
void rp_stint_refund(struct runner *runner);

/* Begins a stint to help with a part, unless a pause or a limit forbids it. The runner must be in none. */
bool rp_stint_help(struct runner *runner, struct member *member);

/* Begins a stint for one job that the thread is waiting for, in the place that it has or else a free one.
 * If a rate forbids that, it sets the runner's deadline to when that will not. */
bool rp_stint_begin_own(struct runner *runner);

/* Flushes, and ends any stint. */
void rp_stint_end(struct runner *runner);

#endif
