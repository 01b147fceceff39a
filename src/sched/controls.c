#include "sched/controls.h"

#include "family/members.h"
#include "family/polls.h"
#include "family/sleepers.h"
#include "family/wake.h"
#include "sched/caller.h"
#include "sched/share.h"
#include "split/parts.h"

static void review_one(struct member *member, void *arg)
{
    (void)arg;
    rp_share_review(member);
}

static void wake_one(struct member *member, void *arg)
{
    (void)arg;
    if (lane_has_work(&member->lane))
        rp_wake_for_job(member);
    if (parts_are_used(member->sched))
        rp_wake_for_parts(member->sched, member->number, 1);
    if (member->config.target_wait_ns)
        rp_monitor_arm_targets(member->sched);
}

void rp_controls_apply(struct member *member)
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

void rp_unpause(struct member *member, bool for_good)
{
    struct sched *sched = member->sched;
    bool is_root = member_is_root(member);
    lock_acquire(&sched->lock);
    store_relaxed(is_root ? &sched->paused : &member->paused, 0);
    if (for_good)
        store_relaxed(is_root ? &sched->unpausable : &member->unpausable, 1);
    fetch_add(&member->resumes, 1);
    rp_controls_apply(member);
    rp_sleepers_recheck(sched);
}

int rp_set_rate(struct member *member, double rate, unsigned burst)
{
    if (rate > 0 && member->sched->service.start(member->sched) != RP_OK)
        return RP_ENOMEM;
    lock_acquire(&member->sched->lock);
    rp_rate_set(&member->rate, rate, burst, rp_sys_now());

    rp_controls_apply(member);
    return RP_OK;
}

void rp_set_limit(struct member *member, unsigned limit)
{
    lock_acquire(&member->sched->lock);
    exchange(&member->limit, limit); /* This is handshake P, with a job that is suspended or goes on. */
    rp_controls_apply(member);
    rp_sleepers_recheck(member->sched);
}
