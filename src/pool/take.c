#include "pool/take.h"

struct record *rp_take(rp_ctx *ctx)
{
    rp_pool *pool = ctx->pool;
    struct record *record = NULL;
    struct ring_item item;
    if ((pool_flags(pool) & POOL_READY) && held_goes_first(pool))
        record = rp_held_take(pool, TAKE_READY);
    if (!record && take_from_ring(pool, &(struct hunch){0}, false, &item))
        record = record_of(ctx, &item);
    if (record)
        ctx_pass_wake_on(ctx);
    return record;
}

bool rp_unblock_ring(rp_pool *pool)
{
    if (ring_is_empty(&pool->ring))
        return false;
    rp_pool_note_voids(pool, rp_ring_clear_head(&pool->ring));
    return true;
}

size_t rp_discard(rp_ctx *ctx, size_t max)
{
    size_t discarded = 0;
    while (discarded < max) {
        struct record *record = rp_take(ctx);
        if (!record && rp_unblock_ring(ctx->pool))
            continue;
        if (!record && !(record = rp_held_take(ctx->pool, TAKE_ANY)))
            break;
        discarded += !record_is_doomed(record); /* a doomed job had stopped waiting already */
        rp_job_drop(ctx, record);
    }
    return discarded;
}

void rp_sweep(rp_ctx *ctx)
{
    if (ctx->sweeping) /* or a callback that cancels the pool would recurse once per waiting job */
        return;
    ctx->sweeping = true;
    rp_discard(ctx, SIZE_MAX);
    ctx->sweeping = false;
}

struct vigil {
    rp_ctx *ctx;
    condition_fn done;
    int64_t timer_duty;
};

static bool glimpse(void *arg)
{
    const rp_pool *pool = ((const struct vigil *)arg)->ctx->pool;
    bool found = ring_glimpse(&pool->ring) || (pool_flags(pool) & (POOL_READY | POOL_DRAINED));
    /* Passing the wake on will need the tail. Asking now overlaps that miss with ending the search. */
    if (found && parking_is_occupied(&pool->idlers.parking))
        __builtin_prefetch(&pool->ring.tail);
    return found;
}

static bool should_wake(void *arg)
{
    const struct vigil *vigil = arg;
    rp_pool *pool = vigil->ctx->pool;
    return pool_has_work(pool) || vigil->done(vigil->ctx) || pool_timer_duty(pool) < vigil->timer_duty ||
           ((pool_flags(pool) & POOL_DISCARDING) && !rp_held_is_empty(pool));
}

void rp_await_work(rp_ctx *ctx, condition_fn done, int64_t deadline)
{
    rp_pool *pool = ctx->pool;
    bool obstructed = ring_glimpse(&pool->ring);
    if (obstructed && rp_unblock_ring(pool))
        return;
    struct vigil vigil = {ctx, done, pool_timer_duty(pool)};
    struct errand errand = {glimpse, should_wake, &vigil, load_relaxed(&pool->ring.capacity), ctx->unsettled};
    ctx_settle(ctx);
    room_note_empty(&pool->room);
    ctx->owes_wake = true;
    if (!obstructed && rp_idlers_search(&pool->idlers, pool->ring.pace, &ctx->habit, &errand))
        return;
    if (!rp_unblock_ring(pool))
        idlers_sleep(&pool->idlers, &ctx->habit, &errand, MIN(deadline, vigil.timer_duty));
}
