#include "blocking/pause.h"

#include "blocking/deadlock.h"
#include "sched/controls.h"
#include "sched/runner.h"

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
    /* The acquire is handshake P, with rp_unpause(). */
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
    rp_controls_apply(member);
    rp_sleepers_recheck(sched);
    rp_eventcount_await(&sched->watchers, pause_is_over, &pause, deadline);
    rp_ctx_any(ctx_innermost(), excuse, &(struct excuse){sched, UINT64_MAX});
    fetch_sub(&sched->pausers, 1);
    return pause.result;
}
