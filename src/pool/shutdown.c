/* Waiting for a pool or a group, and the ways to stop a pool. */
#include "blocking/wait.h"
#include "family/ctx.h"
#include "family/drain.h"
#include "family/members.h"
#include "pool/pool.h"
#include "sched/caller.h"
#include "sched/controls.h"

static bool is_inside(rp_ctx *ctx, void *arg)
{
    const struct member *member = arg;
    return member_is_root(member) ? ctx->sched == member->sched : ctx->member == member;
}

/* An rp_pool_call that has not split is no job, so it may wait for its pool. It still may not stop it. */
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
    struct lane_thread *thread = pool_enter(pool);
    result = wait(&pool->member, time_of(deadline)) ? RP_OK : RP_ETIMEDOUT;
    rp_pool_leave_after_callbacks(pool, thread);
    return result;
}

/* A caller-driven pool has no other thread to end the jobs that are left. */
static bool see_ended(struct member *member, int64_t deadline, bool halts)
{
    return member->config.caller_driven ? rp_caller_drain(member, deadline, halts)
                                        : rp_family_await_end(member, deadline);
}

static bool shut_down(struct member *member, int64_t deadline)
{
    rp_family_drain(member);
    rp_unpause(member, true);
    /* With no job left, no follow-up can come. A caller-driven pool's drain sees that for itself. */
    if (!member->config.caller_driven && rp_family_await_sealable(member, deadline))
        rp_family_close(member);
    if (see_ended(member, deadline, true))
        return true;
    rp_family_abandon(member, true);
    rp_caller_sweep(member, deadline);
    return false;
}

static bool stop(struct member *member, int64_t deadline)
{
    rp_family_abandon(member, false);
    rp_caller_sweep(member, deadline);
    return see_ended(member, deadline, false);
}

int rp_pool_wait(rp_pool *pool, rp_deadline deadline)
{
    return from_outside(pool, deadline, is_awaited, rp_family_await_idle);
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
    struct lane_thread *thread = pool_enter(pool);
    rp_family_abandon(&pool->member, true);
    rp_caller_sweep(&pool->member, NEVER);
    rp_pool_leave_after_callbacks(pool, thread);
}

void rp_pool_destroy_now(struct member *member)
{
    rp_pool *pool = container_of(member, rp_pool, member);
    struct lane_thread *thread = pool_enter(pool);
    shut_down(member, NEVER);
    lane_leave(thread);
    rp_pool_free(pool);
}

static bool is_in_family(rp_ctx *ctx, void *arg)
{
    const struct member *member = arg;
    return is_inside(ctx, arg) || (ctx->sched == member->sched && ctx_ties_pool(ctx));
}

void rp_pool_destroy(rp_pool *pool)
{
    /* An inherited pool is left as it is: threads that no longer exist may have held its locks. */
    if (pool_check(pool) != RP_OK)
        return;
    struct member *member = &pool->member;
    rp_drain_note_destroy(member);
    if (!rp_ctx_any(ctx_innermost(), is_in_family, member)) {
        rp_pool_destroy_now(member);
        return;
    }
    struct lane_thread *thread = pool_enter(pool);
    rp_family_drain(member);
    tsan_release(&member->is_orphan);
    if (member->config.caller_driven)
        exchange(&member->is_orphan, 1);
    else
        rp_drain_detach(member);
    lane_leave(thread);
}

void rp_pool_leave_after_callbacks(rp_pool *pool, struct lane_thread *thread)
{
    struct member *member = &pool->member;
    bool destroys = unlikely(load_relaxed(&member->is_orphan)) &&
                    !rp_ctx_any(ctx_innermost(), is_inside, member) && exchange(&member->is_orphan, 0);
    lane_leave(thread);
    if (!destroys)
        return;
    tsan_acquire(&member->is_orphan);
    rp_pool_destroy_now(member);
}

int rp_group_wait(rp_group *group, rp_deadline deadline)
{
    int result = group_check(group);
    return result == RP_OK ? rp_wait_for((struct job_set){.group = group}, time_of(deadline)) : result;
}

int rp_latch_wait(rp_latch *latch, rp_deadline deadline)
{
    return rp_latch_is_orphaned(latch) ? RP_EFORKED
                                       : rp_wait_for((struct job_set){.latch = latch}, time_of(deadline));
}
