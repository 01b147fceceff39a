/* Spending a suspended job's handle. */
#include "family/members.h"
#include "family/sleepers.h"
#include "lane/suspended.h"
#include "pool/pool.h"

static void spend(rp_pending *job, rp_job_fn next, int result, int64_t when)
{
    rp_pool *pool = job ? container_of(pending_lane(job), rp_pool, member.lane) : NULL;
    if (pool_check(pool) != RP_OK)
        return;
    struct member *member = &pool->member;
    struct sched *sched = member->sched;
    struct lane_thread *thread = pool_enter(pool); /* The job keeps its pool only until it is queued. */
    rp_family_notify(member, rp_suspended_spend(job, next, result, when));
    /* If every worker is in a wait, one of those may have to go on with the job. */
    if (load_relaxed(&sched->blocked_count) >= MAX(workers_allowed(sched), 1))
        rp_sleepers_recheck(sched);
    lane_leave(thread);
}

void rp_complete(rp_pending *job, int result)
{
    spend(job, NULL, result, 0);
}

void rp_resume(rp_pending *job, rp_job_fn next)
{
    spend(job, next, 0, 0);
}

void rp_resume_at(rp_pending *job, rp_job_fn next, rp_deadline when)
{
    spend(job, next, 0, time_of(when));
}
