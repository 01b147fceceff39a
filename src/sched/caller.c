#include "sched/caller.h"

#include "family/members.h"
#include "family/sleepers.h"
#include "family/timetable.h"
#include "family/wake.h"
#include "lane/bound.h"
#include "lane/keys.h"
#include "sched/run.h"

enum {
    HAND_OVER_NAP_NS = 50000, /* about as short as a sleep can be */
    SWEEP_GRACE_NS =
        10000000 /* a sweep always gets this long, which is half of what a deadline may be overrun */
};

struct call {
    struct runner runner;
    uint64_t max;
    uint64_t attempts; /* that it made */
};

/* Closed, and no job waits. */
static bool is_spent(const struct member *root)
{
    const struct lane *lane = &root->lane;
    return lane_is_sealed(lane) && !lane_has_outstanding(lane) && rp_lane_waiting(lane) == 0 &&
           !lane_has_deferred(lane) && !lane_has_cancelled(lane);
}

static bool run_would_not_block(void *root)
{
    return rp_root_may_have_job(root) || rp_timetable_is_due_for_caller(root) || is_spent(root);
}

int rp_caller_fd(struct member *root)
{
    return rp_idle_fd(&root->sched->idle, run_would_not_block, root);
}

void rp_caller_refresh_fd(struct member *root)
{
    rp_idle_refresh_fd(&root->sched->idle, run_would_not_block, root);
}

static bool is_counted(rp_ctx *ctx, const struct sched *sched)
{
    while (ctx && !(ctx->runner && ctx->sched == sched && ctx->runner->counted_in))
        ctx = ctx->outer;
    return ctx != NULL;
}

static bool has_run_enough(struct runner *runner, bool out_of_work)
{
    if (out_of_work)
        return runner_attempts(runner) > 0 || runner->drops > 0 || is_spent(runner->scope) ||
               has_passed(runner->deadline);
    /* The last job may have gone into backoff just as the pool stopped, with nobody else to notice. */
    return runner_attempts(runner) >= runner->most && !(lane_flags(&runner->scope->lane) & LANE_DISCARDING);
}

static void run(struct call *call, struct member *member, unsigned duties, until_fn until, int64_t deadline,
                bool halts)
{
    struct sched *sched = member->sched;
    struct runner *runner = &call->runner;
    rp_runner_open(runner, sched, member, duties);
    runner->most = call->max;
    runner->deadline = deadline;
    runner->ctx.halt_at = halts ? deadline : NEVER;
    runner->gives_up_at = until == has_run_enough ? NEVER : deadline;
    if ((duties & DUTY_JOBS) && !is_counted(runner->ctx.outer, sched)) {
        runner->counted_in = &sched->callers;
        fetch_add(&sched->callers, 1);
    }
    rp_run_until(runner, until);
    call->attempts = runner_attempts(runner);
    rp_runner_close(runner);
    if (runner->counted_in) {
        fetch_sub(&sched->callers, 1);
        rp_sleepers_recheck(sched);
    }
    if (sched->caller_driven)
        rp_caller_refresh_fd(member);
}

static unsigned duties_of_a_caller(const struct member *root)
{
    return DUTY_JOBS | DUTY_DEAD | (root->config.caller_driven ? DUTY_PARTS : 0U);
}

int rp_caller_run(struct member *root, int max, int64_t deadline)
{
    struct call call;
    call.max = (uint64_t)max;
    rp_family_heed_token(root);
    run(&call, root, duties_of_a_caller(root), has_run_enough, deadline, false);
    rp_lane_note_polled(&root->lane);
    if (call.attempts > 0 || call.runner.drops > 0)
        return (int)call.attempts;
    return is_spent(root) && lane_is_closing(&root->lane) ? RP_ECLOSED
           : has_passed(deadline)                         ? RP_ETIMEDOUT
                                                          : 0;
}

static void seal_if_idle(struct member *root)
{
    if (!lane_is_sealed(&root->lane) && rp_family_may_be_sealed(root))
        rp_family_close(root);
}

static bool is_drained_or_late(struct runner *runner, bool out_of_work)
{
    if (out_of_work)
        seal_if_idle(runner->scope);
    return (sched_state(runner->sched) & STATE_DRAINED) || has_passed(runner->deadline);
}

bool rp_caller_drain(struct member *root, int64_t deadline, bool halts)
{
    struct call call;
    call.max = UINT64_MAX;
    run(&call, root, duties_of_a_caller(root), is_drained_or_late, deadline, halts);
    seal_if_idle(root); /* The deadline may have stopped the run before it found itself out of work. */
    return rp_family_has_ended(root);
}

static bool has_dropped_enough(struct runner *runner, bool out_of_work)
{
    return out_of_work || runner->drops >= runner->most || has_passed(runner->deadline);
}

size_t rp_caller_discard(struct member *member, size_t max)
{
    /* No more than wait now, or submitters could keep this call going for ever. */
    uint64_t waiting = rp_lane_level(&member->lane).counted, most = MIN(max, waiting), dropped = 0;
    /* Each repeat follows another thread's passing a key on. Until that has queued the next job, or taken it,
     * no search can find the job. */
    for (;; rp_sys_nap(HAND_OVER_NAP_NS)) {
        struct call call;
        call.max = most - dropped;
        run(&call, member, DUTY_DISCARD, has_dropped_enough, NEVER, false);
        dropped += call.runner.drops;
        if (dropped >= most || !rp_keys_have_offer(&member->lane))
            break;
    }
    /* A dead job has its key until its callbacks have run, and some of these may have to end after it. */
    if (dropped > 0 && lane_has_deferred(&member->lane)) {
        struct call call;
        call.max = waiting + 2 * lane_capacity(&member->lane);
        run(&call, member, DUTY_DEAD, has_dropped_enough, NEVER, false);
    }
    return dropped;
}

static bool has_run_one(struct runner *runner, bool out_of_work)
{
    return out_of_work || runner_attempts(runner) > 0 || runner->drops > 0;
}

int64_t rp_caller_run_own(const struct blocked *waiter, bool ends_dead)
{
    struct sched *sched = waiter->sched;
    struct lane_thread *thread;
    struct member *member = rp_family_enter_next(sched->root, waiter->run_in, &thread);
    if (!member)
        return 0;
    struct runner runner;
    rp_runner_open(&runner, sched, member, ends_dead ? DUTY_OWN_DEAD : DUTY_OWN);
    runner.own = waiter->set;
    runner.lenders = waiter->lenders;
    rp_run_until(&runner, has_run_one);
    bool has_run = has_run_one(&runner, false);
    rp_runner_close(&runner);
    lane_leave(thread);
    return runner.deadline == NEVER || has_run ? 0 : runner.deadline;
}

static bool is_sweeping(rp_ctx *ctx, void *sched)
{
    return ctx->runner && ctx->sched == sched && ctx->runner->is_sweeping;
}

void rp_caller_sweep(struct member *member, int64_t deadline)
{
    if (deadline != NEVER)
        deadline = MAX(deadline, rp_sys_now() + SWEEP_GRACE_NS);
    struct lane_thread *thread;
    struct member *next;
    for (unsigned from = 0; !has_passed(deadline) && (next = rp_family_enter_next(member, from, &thread));) {
        struct call call;
        call.max = UINT64_MAX;
        /* Otherwise a callback that cancels the pool would recurse once for each waiting job. */
        if (!rp_ctx_any(ctx_innermost(), is_sweeping, next->sched))
            run(&call, next, DUTY_DEAD, has_dropped_enough, deadline, false);
        from = next->number + 1;
        lane_leave(thread);
    }
    rp_family_hand_over(member);
}
