#include "sched/runner.h"

#include "family/members.h"
#include "family/target.h"
#include "family/wake.h"
#include "lane/bound.h"
#include "sched/share.h"

void rp_runner_visit(struct runner *runner, struct member *member)
{
    if (runner->ctx.member == member)
        return;
    if (runner->ctx.member)
        rp_taker_close(&runner->taker);
    runner->ctx.member = member;
    if (member)
        rp_taker_open(&runner->taker, &member->lane, (unsigned)MAX(runner->ctx.worker, 0));
}

void rp_runner_notify(struct runner *runner)
{
    struct member *member = runner->ctx.member;
    unsigned events = taker_events(&runner->taker) & ~(unsigned)EVENT_OWES_WAKE;
    taker_clear_events(&runner->taker, events);
    if ((events & EVENT_RUNNABLE) && !lane_has_work(&member->lane)) /* It has taken that job itself. */
        events &= ~(unsigned)EVENT_RUNNABLE;
    rp_family_notify(member, events);
}

void rp_runner_flush(struct runner *runner)
{
    if (!runner->ctx.member)
        return;
    if (lane_is_limited(&runner->ctx.member->lane) && (runner->duties & DUTY_JOBS)) {
        /* This comes first, so that whoever waits for the pool finds the limit lifted. */
        rp_taker_queue_successor(&runner->taker);
        if (!lane_has_work(&runner->ctx.member->lane))
            rp_target_relax(runner->ctx.member);
    }
    rp_taker_flush(&runner->taker);
    runner_deliver(runner);
    if (runner->slice.is_counted)
        rp_lane_note_leaving(&runner->ctx.member->lane);
}

void rp_runner_pay(struct runner *runner)
{
    struct sched *sched = runner->sched;
    runner_deliver(runner);
    if (!taker_events(&runner->taker))
        return;
    taker_clear_events(&runner->taker, EVENT_OWES_WAKE);
    if ((idle_state(&sched->idle) | idle_state(&sched->helpers)) &&
        !rp_wake_for_the_rest(sched, runner->ctx.member ? runner->ctx.member : sched->root) &&
        parts_are_used(sched) && rp_parts_want_a_wake(sched))
        rp_idle_wake_sleeper(&sched->idle, 1);
}

void rp_runner_prepare(struct runner *runner)
{
    struct sched *sched = runner->sched;
    runner_note_seeking(runner, false);
    if (unlikely(runner->slice.ends_at != NEVER) && !lane_peek(&runner->ctx.member->lane)) {
        lock_acquire(&sched->lock);
        rp_share_note_empty(runner->ctx.member);
        lock_release(&sched->lock);
    }
    rp_runner_pay(runner);
}
