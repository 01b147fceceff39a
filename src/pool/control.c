/* Steering a pool while it runs, and running or discarding its jobs on the caller's thread. */
#include "blocking/pause.h"
#include "family/ctx.h"
#include "pool/pool.h"
#include "sched/caller.h"
#include "sched/controls.h"
#include "threads/workers.h"

static bool is_in_hook(rp_ctx *ctx, void *sched)
{
    return ctx->sched == sched && !ctx->member;
}

int rp_pool_resize(rp_pool *pool, unsigned workers)
{
    int result = pool_check(pool);
    if (result != RP_OK)
        return result;
    struct member *member = &pool->member;
    bool is_root = member_is_root(member);
    if ((workers < 1 && is_root) || workers > RP_MAX_WORKERS || member->config.caller_driven)
        return RP_EINVAL;
    if (lane_is_closing(&member->lane))
        return RP_ECLOSED;
    if (is_root && rp_ctx_any(ctx_innermost(), is_in_hook, member->sched))
        return RP_EDEADLK;
    struct lane_thread *thread = pool_enter(pool);
    if (is_root)
        result = rp_workers_resize(member->sched, workers);
    else
        rp_set_limit(member, workers);
    lane_leave(thread);
    return result;
}

int rp_pool_pause(rp_pool *pool, rp_deadline deadline)
{
    int result = pool_check(pool);
    if (result != RP_OK)
        return result;
    struct lane_thread *thread = pool_enter(pool);
    result = rp_pause(&pool->member, time_of(deadline));
    lane_leave(thread);
    return result;
}

void rp_pool_resume(rp_pool *pool)
{
    if (pool_check(pool) != RP_OK)
        return;
    struct lane_thread *thread = pool_enter(pool);
    rp_unpause(&pool->member, false);
    lane_leave(thread);
}

int rp_pool_set_rate(rp_pool *pool, double rate, unsigned burst)
{
    int result = rate_is_valid(rate) ? pool_check(pool) : RP_EINVAL;
    if (result != RP_OK)
        return result;
    struct lane_thread *thread = pool_enter(pool);
    result = rp_set_rate(&pool->member, rate, burst);
    lane_leave(thread);
    return result;
}

int rp_pool_run(rp_pool *pool, int max, rp_deadline deadline)
{
    int result = max < 1 ? RP_EINVAL : pool_check(pool);
    if (result != RP_OK)
        return result;
    if (!member_is_root(&pool->member))
        return RP_EINVAL;
    struct lane_thread *thread = pool_enter(pool);
    result = rp_caller_run(&pool->member, max, time_of(deadline));
    rp_pool_leave_after_callbacks(pool, thread);
    return result;
}

size_t rp_pool_discard(rp_pool *pool, size_t max)
{
    if (pool_check(pool) != RP_OK)
        return 0;
    struct lane_thread *thread = pool_enter(pool);
    size_t discarded = rp_caller_discard(&pool->member, max);
    rp_pool_leave_after_callbacks(pool, thread);
    return discarded;
}

int rp_pool_fd(rp_pool *pool)
{
    int result = pool_check(pool);
    if (result != RP_OK)
        return result;
    return pool->member.config.caller_driven ? rp_caller_fd(&pool->member) : RP_EINVAL;
}

int rp_pool_room_fd(rp_pool *pool)
{
    int result = pool_check(pool);
    return result == RP_OK ? rp_room_fd(lane_room(&pool->member.lane)) : result;
}
