#include "sched/run.h"

#include "family/wake.h"
#include "sched/attempt.h"
#include "sched/idle.h"
#include "sched/maintenance.h"
#include "sched/slice.h"

#include <string.h>

/* Parts */

static bool enter_to_help(struct helper *helper, struct member *member)
{
    return rp_slice_begin_helping(container_of(helper, struct runner, helper), member);
}

static bool helper_is_needed(struct helper *helper)
{
    struct runner *runner = container_of(helper, struct runner, helper);
    const struct member *member = runner->ctx.member;
    if (!member_may_be_helped(runner->sched, member->number) && lane_has_work(&member->lane))
        return true; /* It has a place, within a child's limit, that a job is waiting for. */
    return taker_version(&runner->taker) != sched_state(runner->sched) || runner->until(runner, false) ||
           has_passed(runner->deadline) || rp_sched_may_have_job(runner->sched, runner->scope);
}

static bool help_with_part(struct runner *runner)
{
    /* Helping is a way to wait, so a caller or an added worker helps no longer than it would wait. */
    if (runner->until(runner, true) || !rp_parts_are_offered(runner->sched))
        return false;
    struct theft theft;
    rp_slice_end(runner);
    if (!rp_parts_steal(runner->sched, &runner->helper, &theft))
        return false;
    runner_prepare_to_work(runner);
    runner->idle.has_helped = runner->idle.has_new_help = true;
    runner->idle.backoff.slept_long = false;
    rp_parts_help(&runner->helper, &theft);
    runner_owe_wake(runner); /* It may have left a loop that still has ranges. */
    rp_slice_end(runner);
    return true;
}

/* Jobs */

/* Runs some jobs of the member that should be served next. Returns false once there seem to be no more. */
static bool run_jobs(struct runner *runner)
{
    struct taker *taker = &runner->taker;
    struct slice *slice = &runner->slice;
    if (!rp_slice_begin(runner))
        return false;
    /* The slice may have begun after the change of state that should have stopped this worker. */
    if (!runner->scope && runner->until(runner, false))
        return true;
    struct lane *lane = &runner->ctx.member->lane;
    if (runner->scope && (lane_flags(lane) & LANE_CLOSED))
        taker_add_events(taker,
                         EVENT_FINISHED); /* Other callers may be waiting for the last job to be taken. */
    runner->drops_in_a_row = 0;
    taken_job job;
    if (slice->only_resumed) {
        if (rp_lane_take_resumed(taker, &job))
            rp_attempt_run(runner, job);
        return true;
    }
    /* A caller, or a worker that has the maintenance, has other things to look at after each job. */
    unsigned most = rp_lane_begin_run(taker);
    most = slice->is_over || runner->scope || (taker_version(taker) & STATE_AWAY) ? 1 : most;
    unsigned takes = rp_attempt_take_and_run(runner, most);
    rp_lane_end_run(taker, takes);
    slice->is_over |= slice->is_counted && (takes < most || has_passed(slice->ends_at));
    if (takes == most || taker_version(taker) != sched_state(runner->sched))
        return true;
    /* Only a worker with one lane to watch waits a moment before it gets past a frozen submitter. If it
     * looked again at once, it would follow a submitter that is not frozen through each line. */
    if (!runner->scope && !slice->is_counted)
        return false;
    return (takes == 0 && rp_lane_unblock(taker)) || slice->is_counted || lane_has_work(lane);
}

/* The order in which every thread looks for something to do. Returns false if there was nothing. */
static bool find_and_do_work(struct runner *runner)
{
    unsigned duties = runner->duties;
    if (!runner->scope && unlikely(sched_state(runner->sched) & STATE_AWAY))
        duties |= DUTY_DEAD;
    taken_job job;

    if ((duties & DUTY_DEAD) && rp_maintenance_find_dead(runner, &job)) {
        rp_attempt_drop(runner, job);
        return true;
    }
    if (duties & DUTY_DISCARD) {
        rp_runner_visit(runner, runner->scope);
        if (!rp_lane_take_any(&runner->taker, &job))
            return false;
        rp_attempt_drop(runner, job);
        return true;
    }
    if (duties & DUTY_OWN_DEAD) {
        rp_runner_visit(runner, runner->scope);
        if (rp_lane_take_dead_of_set(&runner->taker, runner->own, &job)) {
            rp_attempt_drop(runner, job);
            return true;
        }
    }
    if ((duties & DUTY_OWN) && rp_slice_begin_own(runner) &&
        rp_lane_take_from_set(&runner->taker, runner->own, runner->slice.only_resumed, &job)) {
        rp_attempt_run(runner, job);
        return true;
    }
    if ((duties & DUTY_JOBS) && run_jobs(runner))
        return true;
    return (duties & DUTY_PARTS) && parts_are_used(runner->sched) && help_with_part(runner);
}

/* Apart from the setjmp, which would keep its variables out of registers. */
static NEVER_INLINE void run_loop(struct runner *runner)
{
    while (!runner->until(runner, false)) {
        if (!find_and_do_work(runner)) {
            if (runner->until(runner, true))
                return;
            rp_idle_await_work(runner);
        }
        if (runner->ctx.member)
            taker_flush_if_due(&runner->taker);
        runner_deliver(runner);
    }
}

void rp_run_until(struct runner *runner, until_fn until)
{
    runner->until = until;
    if (setjmp(runner->ctx.on_panic))
        rp_attempt_returned(runner, RP_EPANIC);
    run_loop(runner);
    rp_slice_end(runner);
    rp_runner_pay(runner);
    rp_runner_visit(runner, NULL);
}

void rp_runner_open(struct runner *runner, struct sched *sched, struct member *scope, unsigned duties)
{
    memset(runner, 0, offsetof(struct runner, taker));
    runner->sched = sched;
    runner->scope = scope;
    runner->duties = duties;
    runner->most = UINT64_MAX;
    runner->deadline = runner->gives_up_at = runner->slice.ends_at = NEVER;
    runner->helper = (struct helper){.enter = enter_to_help, .is_needed = helper_is_needed};
    rp_taker_init(&runner->taker, &sched->state);
    rp_ctx_open(&runner->ctx, sched, NULL);
    runner->ctx.runner = runner;
}

void rp_runner_close(struct runner *runner)
{
    if (runner->status)
        rp_status_release(runner->status);
    ctx_close(&runner->ctx);
}
