#include "pool/worker.h"

#include "pool/take.h"

static bool should_leave(void *arg)
{
    const rp_ctx *ctx = arg;
    uint64_t flags = pool_flags(ctx->pool);
    return (flags & POOL_DRAINED) ||
           ((flags & POOL_SURPLUS) && (uint64_t)ctx->worker >= load_relaxed(&ctx->pool->crew.limit));
}

/* What rp_job_run() comes to for a plain job, in a pool with no feature that concerns it. */
ALWAYS_INLINE void run_plain(rp_ctx *ctx, struct counters *counters, const struct ring_item *item)
{
    counter_add(&counters->started, 1, false);
    store_relaxed(&counters->active, 1);
    int result = item->fn(ctx, item->arg);
    if (unlikely(result != 0 || ctx->touched)) {
        rp_attempt_returned(ctx, result);
        return;
    }
    store_relaxed(&counters->active, 0);
    counter_add(&counters->succeeded, 1, false);
    ctx_note_over(ctx);
}

/* Runs the ring's jobs until there is none, or something else needs attention. */
ALWAYS_INLINE void run_ring(rp_ctx *ctx, bool bare)
{
    rp_pool *pool = ctx->pool;
    struct counters *counters = ctx->counters;
    struct hunch head = {0};
    struct ring_item item;
    while (likely(!(pool_flags(pool) & POOL_ATTENTION)) && take_from_ring(pool, &head, bare, &item)) {
        ctx_pass_wake_on(ctx);
        if (bare && likely(item.fn)) {
            ctx->plain.arg = item.arg;
            run_plain(ctx, counters, &item);
        } else {
            rp_job_run(ctx, record_of(ctx, &item));
        }
    }
}

/* Apart from the setjmp, which would keep its variables out of registers. */
static NEVER_INLINE void serve(rp_ctx *ctx)
{
    rp_pool *pool = ctx->pool;
    bool bare = !pool->counts_running && !pool->keeps_time && !tsan_needs_hints();
    for (;;) {
        if (bare)
            run_ring(ctx, true);
        else
            run_ring(ctx, false);
        uint64_t flags = pool_flags(pool);
        if (flags & POOL_SERVICE_AWAY) {
            rp_pool_heed_token(pool);
            rp_held_tick(pool);
        }
        /* Before leaving too: this worker's last job may have gone into backoff after every other sweep. */
        if (flags & POOL_DISCARDING)
            rp_sweep(ctx);
        if (should_leave(ctx))
            return;
        struct record *record = flags & POOL_ATTENTION ? rp_take(ctx) : NULL;
        if (record)
            rp_job_run(ctx, record);
        else
            rp_await_work(ctx, should_leave, NEVER);
    }
}

void rp_worker_serve(rp_ctx *ctx)
{
    if (setjmp(ctx->on_panic))
        rp_attempt_returned(ctx, RP_EPANIC);
    serve(ctx);
}
