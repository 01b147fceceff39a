#include "sched/controls.h"

#include "sched/caller.h"
#include "sched/deadlock.h"
#include "sched/family.h"
#include "sched/parts.h"
#include "sched/service.h"
#include "sched/share.h"
#include "sched/wake.h"

static void review_one(struct member *member, void *arg)
{
    (void)arg;
    rp_share_review(member);
}

static void wake_one(struct member *member, void *arg)
{
    (void)arg;
    if (rp_lane_has_work(&member->lane))
        rp_wake_for_job(member);
    if (parts_are_used(member->sched))
        rp_wake_for_parts(member->sched, member->number, 1);
}

/* Follows a change that was made under the lock, and unlocks. */
static void apply(struct member *member)
{
    struct sched *sched = member->sched;
    rp_family_visit(member, review_one, NULL);
    lock_release(&sched->lock);
    rp_family_visit(member, wake_one, NULL);
    rp_wake_after_review(sched);
    rp_eventcount_notify(&sched->watchers);
    if (sched->caller_driven)
        rp_caller_refresh_fd(member);
}

struct pause {
    struct member *member;
    uint64_t resumes;
    int result;
};

static bool is_quiet(struct member *member)
{
    EACH_STATUS (status, &member->sched->statuses) {
        const struct member *engaged = status_engaged(status);
        /* The acquire is handshake P, with excuse(). */
        if (engaged && (engaged == member || member_is_root(member)) && !load_acquire(&status->excused))
            return false;
    }
    tsan_acquire(&member->sched->pausers);
    return true;
}

static bool pause_is_over(void *arg)
{
    struct pause *pause = arg;
    struct member *member = pause->member;
    bool quiet = is_quiet(member);
    /* The acquire is handshake P, with rp_resume(). */
    if (load_acquire(&member->resumes) != pause->resumes || member_is_unpausable(member))
        pause->result = RP_ECANCELED;
    else if (quiet)
        pause->result = RP_OK;
    else if (rp_deadlock_blocks_pause(member))
        pause->result = RP_EDEADLK;
    return pause->result != RP_ETIMEDOUT;
}

struct excuse {
    const struct sched *sched;
    uint64_t change;
};

static bool excuse(rp_ctx *ctx, void *arg)
{
    const struct excuse *excuse = arg;
    if (ctx->runner && ctx->sched == excuse->sched && ctx->runner->status)
        fetch_add(&ctx->runner->status->excused, excuse->change);
    return false;
}

int rp_pause(struct member *member, int64_t deadline)
{
    struct sched *sched = member->sched;
    lock_acquire(&sched->lock);
    if (member_is_unpausable(member)) {
        lock_release(&sched->lock);
        return RP_ECLOSED;
    }
    struct pause pause = {member, load_relaxed(&member->resumes), RP_ETIMEDOUT};
    store_relaxed(member_is_root(member) ? &sched->paused : &member->paused, 1);
    fetch_add(&sched->pausers, 1);
    rp_ctx_any(ctx_innermost(), excuse, &(struct excuse){sched, 1});
    apply(member);
    rp_deadlock_recheck(sched);
    rp_eventcount_await(&sched->watchers, pause_is_over, &pause, deadline);
    rp_ctx_any(ctx_innermost(), excuse, &(struct excuse){sched, UINT64_MAX});
    fetch_sub(&sched->pausers, 1);
    return pause.result;
}

void rp_resume(struct member *member, bool for_good)
{
    struct sched *sched = member->sched;
    bool is_root = member_is_root(member);
    lock_acquire(&sched->lock);
    store_relaxed(is_root ? &sched->paused : &member->paused, 0);
    if (for_good)
        store_relaxed(is_root ? &sched->unpausable : &member->unpausable, 1);
    fetch_add(&member->resumes, 1);
    apply(member);
    rp_deadlock_recheck(sched);
}

int rp_set_rate(struct member *member, double rate, unsigned burst)
{
    if (rate > 0 && rp_service_need(member->sched) != RP_OK)
        return RP_ENOMEM;
    lock_acquire(&member->sched->lock);
    rp_rate_set(&member->rate, rate, burst, rp_sys_now());

    apply(member);
    return RP_OK;
}

void rp_set_limit(struct member *member, unsigned limit)
{
    lock_acquire(&member->sched->lock);
    store_relaxed(&member->limit, limit);
    apply(member);
    rp_deadlock_recheck(member->sched);
}
