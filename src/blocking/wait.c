#include "blocking/wait.h"

#include "blocking/deadlock.h"
#include "family/wake.h"
#include "sched/caller.h"
#include "sched/slice.h"

enum {
    LONGEST_REST_NS = 32000000, /* a change of rate tells no waiter, which sees it no later than this */
    /* Nor does a place that comes free. A waiter looks again after this, or an eighth of its wait so far. */
    PLACE_AGAIN_NS = 1000000,
    WAIT_PER_REST = 8
};

static bool is_of_set(rp_ctx *ctx, void *set)
{
    EACH_JOB_OF (record, ctx)
        if (job_set_has(set, record))
            return true;
    return false;
}

/* `*since` is when it began to lack a place, or NEVER. */
static void run_own(struct blocked *blocked, bool ends_dead, int64_t *since)
{
    unsigned sleeps = blocked->sleeps;
    rp_sleepers_leave(blocked);
    int64_t again_at = rp_caller_run_own(blocked, ends_dead), now = rp_sys_now();
    *since = again_at == NO_PLACE ? MIN(*since, now) : NEVER;
    if (again_at == NO_PLACE) {
        again_at = now + MAX((now - *since) / WAIT_PER_REST, PLACE_AGAIN_NS);
        blocked->sleeps = sleeps; /* Nothing has happened, so its polls go on growing rarer. */
    }
    blocked->rests_until = MIN(again_at, now + LONGEST_REST_NS);
}

/* A worker does not spin while jobs wait that only it could be given. */
static bool may_spin(const rp_ctx *ctx)
{
    return !ctx || !rp_sched_may_have_job(ctx->sched, false) || idle_sleepers(&ctx->sched->idle) ||
           idle_searchers(&ctx->sched->idle);
}

static int wait_for(struct job_set set, int64_t deadline)
{
    struct blocked blocked = {
        .ctx = ctx_innermost(), .wake = rp_job_set_interrupt, .wake_arg = &set, .set = &set};
    if (set.group && rp_ctx_any(blocked.ctx, is_of_set, &set))
        return RP_EDEADLK;
    if (!has_passed(deadline) && may_spin(blocked.ctx))
        rp_job_set_spin(&set, deadline);
    if (deadline != NEVER || !(blocked.sched = rp_deadlock_family(NULL)))
        return rp_job_set_await(&set, &blocked.verdict, deadline) ? RP_OK : RP_ETIMEDOUT;

    bool has_ended = rp_job_set_await(&set, &blocked.verdict, RP_NO_WAIT.ns);
    int64_t placeless_since = NEVER;
    for (enum verdict verdict = VERDICT_NONE; !has_ended && verdict != VERDICT_DEADLOCKED;) {
        has_ended = rp_job_set_await(&set, &blocked.verdict, rp_deadlock_begin_sleep(&blocked));
        verdict = rp_deadlock_end_sleep(&blocked);
        if (!has_ended && (verdict == VERDICT_RUN_OWN || verdict == VERDICT_END_OWN)) {
            run_own(&blocked, verdict == VERDICT_END_OWN, &placeless_since);
            has_ended = rp_job_set_await(&set, &blocked.verdict, RP_NO_WAIT.ns);
        }
    }
    rp_sleepers_leave(&blocked);
    return has_ended ? RP_OK : RP_EDEADLK;
}

int rp_wait_for(struct job_set set, int64_t deadline)
{
    if (set.group)
        group_watch(set.group);
    int result = wait_for(set, deadline);
    if (set.group)
        group_unwatch(set.group);
    return result;
}
