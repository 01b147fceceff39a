/* Waiting for a pool or a group, and the ways to stop a pool. */
#include "pool/caller.h"
#include "pool/ctx.h"

/* Makes a call that waits for the pool, unless that would be to wait for the caller. */
static int from_outside(rp_pool *pool, rp_deadline deadline, bool (*wait)(rp_pool *pool, int64_t deadline))
{
    int result = pool_check(pool);
    if (result != RP_OK)
        return result;
    if (rp_ctx_in(pool))
        return RP_EDEADLK;
    struct guest *guest = guest_enter(&pool->guests);
    if (wait(pool, time_of(deadline)))
        tsan_acquire(&pool->settled);
    else
        result = RP_ETIMEDOUT;
    guest_leave(guest);
    return result;
}

/* A frozen submitter's ticket counts until a worker abandons it, and that submitter has woken nobody. */
static bool is_idle_else_nudge(void *arg)
{
    rp_pool *pool = arg;
    if (rp_pool_is_idle(pool))
        return true;
    if (pool_has_work(pool))
        idlers_notify(&pool->idlers);
    return false;
}

static bool wait_idle(rp_pool *pool, int64_t deadline)
{
    return rp_park_until(&pool->watchers, is_idle_else_nudge, pool, deadline);
}

static bool has_ended(void *arg)
{
    const rp_pool *pool = arg;
    return (pool_flags(pool) & POOL_DRAINED) && load_acquire(&pool->crew.alive) == 0; /* P */
}

static bool wait_ended(rp_pool *pool, int64_t deadline)
{
    if (!rp_park_until(&pool->watchers, has_ended, pool, deadline))
        return false;
    tsan_acquire(&pool->crew.alive);
    return true;
}

static void cancel(rp_pool *pool)
{
    rp_pool_halt(pool);
    rp_caller_sweep(pool);
}

static bool shut_down(rp_pool *pool, int64_t deadline)
{
    rp_pool_refuse(pool);
    bool ended = pool->config.caller_driven ? rp_caller_drain(pool, deadline) : wait_ended(pool, deadline);
    if (!ended)
        cancel(pool);
    return ended;
}

static bool stop(rp_pool *pool, int64_t deadline)
{
    rp_pool_abandon_waiting(pool);
    rp_caller_sweep(pool);
    return wait_ended(pool, deadline);
}

int rp_pool_wait(rp_pool *pool, rp_deadline deadline)
{
    return from_outside(pool, deadline, wait_idle);
}

int rp_pool_shutdown(rp_pool *pool, rp_deadline deadline)
{
    return from_outside(pool, deadline, shut_down);
}

int rp_pool_stop(rp_pool *pool, rp_deadline deadline)
{
    return from_outside(pool, deadline, stop);
}

static void as_guest(rp_pool *pool, void (*call)(rp_pool *pool))
{
    if (pool_check(pool) != RP_OK)
        return;
    struct guest *guest = guest_enter(&pool->guests);
    call(pool);
    guest_leave(guest);
}

void rp_pool_close(rp_pool *pool)
{
    as_guest(pool, rp_pool_refuse);
}

void rp_pool_cancel(rp_pool *pool)
{
    as_guest(pool, cancel);
}

int rp_group_wait(rp_group *group, rp_deadline deadline)
{
    if (!group)
        return RP_EINVAL;
    for (const rp_ctx *ctx = ctx_innermost(); ctx; ctx = ctx->outer)
        if (ctx->record->group == group)
            return RP_EDEADLK;
    return rp_group_await(group, time_of(deadline));
}
