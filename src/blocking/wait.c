#include "blocking/wait.h"

#include "blocking/deadlock.h"
#include "sched/caller.h"

enum {
    LONGEST_REST_NS = 32000000 /* a change of rate tells no waiter, which sees it no later than this */
};

static bool is_of_set(rp_ctx *ctx, void *set)
{
    EACH_JOB_OF (record, ctx)
        if (job_set_has(set, record))
            return true;
    return false;
}

static int wait_for(struct job_set set, int64_t deadline)
{
    struct blocked blocked = {
        .ctx = ctx_innermost(), .wake = rp_job_set_interrupt, .wake_arg = &set, .set = &set};
    if (set.group && rp_ctx_any(blocked.ctx, is_of_set, &set))
        return RP_EDEADLK;
    if (deadline != NEVER || !(blocked.sched = rp_deadlock_family(NULL)))
        return rp_job_set_await(&set, &blocked.verdict, deadline) ? RP_OK : RP_ETIMEDOUT;

    bool has_ended = rp_job_set_await(&set, &blocked.verdict, RP_NO_WAIT.ns);
    for (enum verdict verdict = VERDICT_NONE; !has_ended && verdict != VERDICT_DEADLOCKED;) {
        has_ended = rp_job_set_await(&set, &blocked.verdict, rp_deadlock_begin_sleep(&blocked));
        verdict = rp_deadlock_end_sleep(&blocked);
        if (!has_ended && (verdict == VERDICT_RUN_OWN || verdict == VERDICT_END_OWN)) {
            rp_sleepers_leave(&blocked);
            int64_t resume_at =
                rp_caller_run_own(blocked.sched, blocked.run_in, &set, verdict == VERDICT_END_OWN);
            int64_t latest = rp_sys_now() + LONGEST_REST_NS;
            blocked.rests_until = MIN(resume_at, latest);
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
