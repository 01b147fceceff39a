#include "pool/caller.h"

#include "pool/crew.h"
#include "pool/take.h"

/* Closed, and no job waits. */
static bool is_spent(rp_pool *pool)
{
    return (pool_flags(pool) & POOL_CLOSED) && ring_is_empty(&pool->ring) && rp_held_is_empty(pool);
}

static bool run_would_not_block(void *arg)
{
    rp_pool *pool = arg;
    return pool_has_work(pool) || (pool_flags(pool) & POOL_DISCARDING) || is_spent(pool);
}

static void open_visit(rp_ctx *ctx, rp_pool *pool)
{
    rp_ctx_open(ctx, pool, NO_WORKER, &pool->callers_counters);
}

static void close_visit(rp_ctx *ctx)
{
    rp_ctx_close(ctx);
    rp_idlers_refresh_fd(&ctx->pool->idlers, run_would_not_block, ctx->pool);
}

/* One visit to run jobs. It lives outside the frame that calls setjmp, so a panic cannot clobber it. */
struct run {
    rp_ctx ctx;
    uint64_t max;
    int64_t deadline;
    int result;
};

/* Runs or discards something, or gets past a blocked ticket. Returns false if nothing is runnable. */
static bool step(rp_ctx *ctx)
{
    rp_pool *pool = ctx->pool;
    rp_held_tick(pool);
    if (pool_flags(pool) & POOL_DISCARDING)
        rp_discard(ctx, SIZE_MAX);
    struct record *record = rp_take(ctx);
    if (!record)
        return rp_unblock_ring(pool) || (pool_flags(pool) & POOL_READY);
    rp_job_run(ctx, record);
    return true;
}

static bool run_is_over(void *ctx)
{
    return is_spent(rp_ctx_pool(ctx));
}

static int run_some(struct run *run)
{
    rp_ctx *ctx = &run->ctx;
    while (ctx->attempts_run < run->max) {
        if (step(ctx))
            continue;
        if (ctx->attempts_run > 0 || ctx->dropped_some)
            break;
        if (is_spent(ctx->pool)) {
            tsan_acquire(&ctx->pool->ring.tail);
            return RP_ECLOSED;
        }
        if (has_passed(run->deadline))
            return RP_ETIMEDOUT;
        rp_await_work(ctx, run_is_over, run->deadline);
    }
    /* The last job may have gone into backoff just as the pool stopped, with nobody else to notice. */
    if (pool_flags(ctx->pool) & POOL_DISCARDING)
        rp_sweep(ctx);
    return (int)ctx->attempts_run;
}

static bool is_drained(void *ctx)
{
    return (pool_flags(rp_ctx_pool(ctx)) & POOL_DRAINED) != 0;
}

static int run_all(struct run *run)
{
    rp_ctx *ctx = &run->ctx;
    ctx->halt_at = run->deadline;
    while (!is_drained(ctx)) {
        if (has_passed(run->deadline))
            return RP_ETIMEDOUT;
        if (!step(ctx))
            rp_await_work(ctx, is_drained, run->deadline);
    }
    return RP_OK;
}

static NEVER_INLINE void catch_panics(struct run *run, int (*loop)(struct run *run))
{
    if (setjmp(run->ctx.on_panic))
        rp_attempt_returned(&run->ctx, RP_EPANIC);
    run->result = loop(run);
}

static int run_as_taker(rp_pool *pool, int (*loop)(struct run *run), uint64_t max, int64_t deadline)
{
    struct run run = {.max = max, .deadline = deadline};
    open_visit(&run.ctx, pool);
    bool counted_already = run.ctx.is_taker;
    run.ctx.is_taker = true;
    if (!counted_already)
        fetch_add(&pool->takers, 1);
    catch_panics(&run, loop);
    if (!counted_already)
        rp_crew_lose_taker(pool);
    close_visit(&run.ctx);
    return run.result;
}

int rp_pool_run(rp_pool *pool, int max, rp_deadline deadline)
{
    int result = max < 1 ? RP_EINVAL : pool_check(pool);
    if (result != RP_OK)
        return result;
    struct guest *guest = guest_enter(&pool->guests);
    rp_pool_heed_token(pool);
    result = run_as_taker(pool, run_some, (uint64_t)max, time_of(deadline));
    guest_leave(guest);
    return result;
}

bool rp_caller_drain(rp_pool *pool, int64_t deadline)
{
    return run_as_taker(pool, run_all, UINT64_MAX, deadline) == RP_OK;
}

void rp_caller_sweep(rp_pool *pool)
{
    rp_ctx ctx;
    open_visit(&ctx, pool);
    rp_sweep(&ctx);
    close_visit(&ctx);
}

size_t rp_pool_discard(rp_pool *pool, size_t max)
{
    if (pool_check(pool) != RP_OK)
        return 0;
    struct guest *guest = guest_enter(&pool->guests);
    rp_ctx ctx;
    open_visit(&ctx, pool);
    /* No more than wait now, or submitters could keep this call going for ever. */
    uint64_t waiting = rp_ring_level(&pool->ring).counted;
    size_t discarded = rp_discard(&ctx, MIN(max, waiting));
    close_visit(&ctx);
    guest_leave(guest);
    return discarded;
}

int rp_pool_fd(rp_pool *pool)
{
    int result = pool_check(pool);
    if (result != RP_OK)
        return result;
    return pool->config.caller_driven ? rp_idlers_fd(&pool->idlers, run_would_not_block, pool) : RP_EINVAL;
}
