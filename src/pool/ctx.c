#include "pool/ctx.h"

#include "sys/pollfd.h"

#include <stdlib.h>
#include <string.h>

void rp_ctx_open(rp_ctx *ctx, rp_pool *pool, int worker, struct counters *counters)
{
    const rp_ctx *within = rp_ctx_in(pool);
    *ctx = (rp_ctx){
        .pool = pool,
        .counters = counters,
        .record = &ctx->plain,
        .is_taker = worker != NO_WORKER || (within && within->is_taker),
        .in_hook = within && within->in_hook,
        .sweeping = within && within->sweeping,
        .worker = worker,
        .outer = ctx_innermost(),
        .halt_at = NEVER,
        .fd = -1,
        .times_out = NEVER,
        .plain = {.expires = NEVER, .attempts = 1},
    };
    rp_sys_local_set(ctx);
}

void rp_ctx_close(rp_ctx *ctx)
{
    rp_sys_local_set(ctx->outer);
    for (enum record_size size = 0; size < RECORD_SIZES; size++)
        rp_depot_give(&ctx->pool->depot, size, ctx->spent[size]);
    ctx_pass_wake_on(ctx);
    ctx_settle(ctx);
    if (ring_is_empty(&ctx->pool->ring))
        room_note_empty(&ctx->pool->room);
}

rp_ctx *rp_ctx_in(const rp_pool *pool)
{
    rp_ctx *ctx = ctx_innermost();
    while (ctx && ctx->pool != pool)
        ctx = ctx->outer;
    return ctx;
}

static void watch_attempt(const rp_ctx *ctx, struct attempt_watch *watch, void (*fire)(void *arg), void *arg)
{
    record_watch(ctx->record, &watch->record, fire, arg);
    rp_token_watch(ctx->pool->token, &watch->pool, fire, arg);
}

static void unwatch_attempt(const rp_ctx *ctx, struct attempt_watch *watch)
{
    record_unwatch(ctx->record, &watch->record);
    rp_token_unwatch(ctx->pool->token, &watch->pool);
}

char *rp_ctx_end_attempt(rp_ctx *ctx)
{
    if (ctx->fd >= 0) {
        unwatch_attempt(ctx, &ctx->fd_watch);
        rp_sys_close(ctx->fd);
    }
    char *message = ctx->message;
    ctx->touched = false;
    ctx->status = RP_OK;
    ctx->message = NULL;
    ctx->fd = -1;
    ctx->times_out = NEVER;
    return message;
}

int rp_ctx_status(const rp_ctx *ctx)
{
    if (ctx->status != RP_OK)
        return ctx->status;
    if (has_passed(ctx->halt_at))
        rp_pool_halt(ctx->pool);
    int status = record_status(ctx->record);
    if (status == RP_OK)
        status = rp_token_status(ctx->pool->token);
    if (status == RP_OK && has_passed(ctx->times_out))
        status = RP_ETIMEDOUT;
    if (status != RP_OK) {
        /* The job is about to give up. If that is the doing of the pool's token, the next must not start. */
        rp_pool_heed_token(ctx->pool);
        rp_ctx *own = (rp_ctx *)(uintptr_t)ctx;
        own->status = status;
        own->touched = true;
    }
    return status;
}

static int64_t earliest_deadline(const rp_ctx *ctx)
{
    int64_t own = MIN(record_deadline(ctx->record), ctx->times_out);
    int64_t pools = MIN(ctx->pool->token->deadline, ctx->halt_at);
    return MIN(own, pools);
}

rp_deadline rp_ctx_deadline(const rp_ctx *ctx)
{
    int64_t deadline = earliest_deadline(ctx);
    return deadline == NEVER ? RP_FOREVER : (rp_deadline){deadline};
}

static void wake_sleeper(void *parking)
{
    rp_wake_all(parking);
}

static bool is_cancelled(void *ctx)
{
    return rp_ctx_status(ctx) != RP_OK;
}

int rp_ctx_sleep(rp_ctx *ctx, rp_deadline until)
{
    struct parking bed = {0};
    struct attempt_watch watch;
    watch_attempt(ctx, &watch, wake_sleeper, &bed);
    rp_park_until(&bed, is_cancelled, ctx, MIN(time_of(until), earliest_deadline(ctx)));
    unwatch_attempt(ctx, &watch);
    return rp_ctx_status(ctx);
}

static void ring_alarm(void *arg)
{
    const rp_ctx *ctx = arg;
    rp_sys_alarm_set(ctx->fd, 0);
}

int rp_ctx_fd(rp_ctx *ctx)
{
    if (ctx->fd >= 0)
        return ctx->fd;
    ctx->fd = rp_sys_alarm_open();
    if (ctx->fd < 0)
        return RP_ENOMEM;
    ctx->touched = true;
    int64_t deadline = earliest_deadline(ctx);
    if (deadline != NEVER)
        rp_sys_alarm_set(ctx->fd, deadline);
    watch_attempt(ctx, &ctx->fd_watch, ring_alarm, ctx);
    if (is_cancelled(ctx))
        ring_alarm(ctx);
    return ctx->fd;
}

unsigned rp_ctx_attempt(const rp_ctx *ctx)
{
    return ctx->record->attempts;
}

int rp_ctx_worker(const rp_ctx *ctx)
{
    return ctx->worker;
}

void *rp_ctx_local(const rp_ctx *ctx)
{
    return ctx->local;
}

void *rp_ctx_data(const rp_ctx *ctx)
{
    return ctx->record->entry ? ctx->record->entry->definition.data : NULL;
}

rp_pool *rp_ctx_pool(const rp_ctx *ctx)
{
    return ctx->pool;
}

rp_group *rp_ctx_group(const rp_ctx *ctx)
{
    return ctx->record->group;
}

rp_token *rp_ctx_token(const rp_ctx *ctx)
{
    return ctx->record->token;
}

int rp_ctx_fail(rp_ctx *ctx, int result, const char *message)
{
    free(ctx->message);
    ctx->message = message ? strdup(message) : NULL;
    ctx->touched = true;
    return result;
}

void rp_ctx_panic(rp_ctx *ctx, const char *message)
{
    rp_ctx_fail(ctx, RP_EPANIC, message);
    longjmp(ctx->on_panic, 1);
}
