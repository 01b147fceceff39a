/* Waiting for a pool or a group, and the ways to stop a pool. */
#include "pool/pool.h"
#include "sched/caller.h"
#include "sched/controls.h"
#include "sched/ctx.h"
#include "sched/family.h"

static bool is_inside(rp_ctx *ctx, void *arg)
{
    const struct member *member = arg;
    return member_is_root(member) ? ctx->sched == member->sched : ctx->member == member;
}

/* A bare rp_pool_call is not a job, so it may wait for its pool. It still may not stop it. */
static bool is_awaited(rp_ctx *ctx, void *member)
{
    return is_inside(ctx, member) && ctx_ties_pool(ctx);
}

/* Makes a call that waits for the pool, unless that would be to wait for the caller. */
static int from_outside(rp_pool *pool, rp_deadline deadline, bool (*forbids)(rp_ctx *ctx, void *member),
                        bool (*wait)(struct member *member, int64_t deadline))
{
    int result = pool_check(pool);
    if (result != RP_OK)
        return result;
    if (rp_ctx_any(ctx_innermost(), forbids, &pool->member))
        return RP_EDEADLK;
    struct lane_slot *slot = pool_enter(pool);
    result = wait(&pool->member, time_of(deadline)) ? RP_OK : RP_ETIMEDOUT;
    lane_leave(slot);
    return result;
}

static bool wait_idle(struct member *member, int64_t deadline)
{
    return rp_eventcount_await(member_watchers(member), rp_family_is_idle, member, deadline);
}

static bool wait_ended(struct member *member, int64_t deadline)
{
    return rp_eventcount_await(member_watchers(member), rp_family_has_ended, member, deadline);
}

/* A caller-driven pool has no other thread to end the jobs that are left. */
static bool see_ended(struct member *member, int64_t deadline)
{
    return member->config.caller_driven ? rp_caller_drain(member, deadline) : wait_ended(member, deadline);
}

static bool shut_down(struct member *member, int64_t deadline)
{
    rp_family_close(member);
    rp_resume(member, true);
    if (see_ended(member, deadline))
        return true;
    rp_family_abandon(member, true);
    rp_caller_sweep(member, deadline);
    return false;
}

static bool stop(struct member *member, int64_t deadline)
{
    rp_family_abandon(member, false);
    rp_caller_sweep(member, deadline);
    return see_ended(member, deadline);
}

int rp_pool_wait(rp_pool *pool, rp_deadline deadline)
{
    return from_outside(pool, deadline, is_awaited, wait_idle);
}

int rp_pool_shutdown(rp_pool *pool, rp_deadline deadline)
{
    return from_outside(pool, deadline, is_inside, shut_down);
}

int rp_pool_stop(rp_pool *pool, rp_deadline deadline)
{
    return from_outside(pool, deadline, is_inside, stop);
}

/* It takes no slot, which a signal handler could not claim. Destroy waits for it as a visitor of the family.
 */
void rp_pool_close(rp_pool *pool)
{
    if (pool_check(pool) == RP_OK)
        rp_family_close(&pool->member);
}

void rp_pool_cancel(rp_pool *pool)
{
    if (pool_check(pool) != RP_OK)
        return;
    struct lane_slot *slot = pool_enter(pool);
    rp_family_abandon(&pool->member, true);
    rp_caller_sweep(&pool->member, NEVER);
    lane_leave(slot);
}

static bool is_of_group(rp_ctx *ctx, void *group)
{
    return ctx->record->group == group;
}

int rp_group_wait(rp_group *group, rp_deadline deadline)
{
    int result = group_check(group);
    if (result != RP_OK)
        return result;
    return rp_ctx_any(ctx_innermost(), is_of_group, group) ? RP_EDEADLK
                                                           : rp_group_await(group, time_of(deadline));
}
