#include "pool/lifecycle.h"

#include "job/retry.h"
#include "pool/held.h"
#include "pool/report.h"

#include <stdlib.h>

static const char *name_of(const struct record *record)
{
    return record->entry ? record->entry->name : NULL;
}

static rp_outcome outcome_of(const struct record *record, int result, const char *message)
{
    rp_end end = RP_END_FAILED;
    if (record->attempts == 0)
        end = RP_END_DISCARDED;
    else if (result == 0)
        end = RP_END_SUCCEEDED;
    else if (result == RP_EPANIC)
        end = RP_END_PANICKED;
    return (rp_outcome){end, result, record->attempts, record->arg, name_of(record), message};
}

static void observe(const rp_ctx *ctx, rp_event_kind kind, int result)
{
    const rp_config *config = &ctx->pool->config;
    const struct record *record = ctx->record;
    if (config->observer)
        config->observer(config->user, &(rp_event){kind, name_of(record), record->arg, record->attempts,
                                                   result, ctx->waited_ns, ctx->ran_ns});
}

static void note_wait_over(rp_ctx *ctx)
{
    ctx->started_at = rp_sys_now();
    ctx->waited_ns = MAX(ctx->started_at - ctx->record->waiting_since, 0);
    ctx->ran_ns = 0;
}

void rp_record_let_go(rp_pool *pool, struct record *record)
{
    held_unwatch(record);
    if (record->token)
        rp_token_release(record->token);
    if (record->entry)
        rp_registry_leave(&pool->registry, record->entry);
}

static void recycle(rp_ctx *ctx, struct record *record)
{
    enum record_size size = record->is_long ? RECORD_LONG : RECORD_SHORT;
    chain_push(&ctx->spent[size], record);
    if (++ctx->spent_count[size] < DEPOT_CHAIN)
        return;
    rp_depot_give(&ctx->pool->depot, size, ctx->spent[size]);
    ctx->spent[size] = NULL;
    ctx->spent_count[size] = 0;
}

static void count_ending(const rp_ctx *ctx, rp_end end, bool was_active)
{
    struct counters *counters = ctx->counters;
    tsan_release(&ctx->pool->settled);
    if (was_active)
        ctx_count(ctx, &counters->active, (uint64_t)-1);
    if (end == RP_END_SUCCEEDED)
        ctx_count(ctx, &counters->succeeded, 1);
    else
        ctx_count(ctx, end == RP_END_DISCARDED ? &counters->discarded : &counters->failed, 1);
}

/* The one ending of ctx->record, in the order that <ringpool/job.h> promises. Frees the message. */
static void end_job(rp_ctx *ctx, int result, char *message, bool was_active)
{
    rp_pool *pool = ctx->pool;
    struct record *record = ctx->record;
    rp_outcome outcome = outcome_of(record, result, message);
    ctx->holds_room = false;
    if (pool->counts_running && !record_is_doomed(record))
        pool_give_back(pool);
    if (result != 0 && record->group)
        rp_group_note_failure(record->group, result);

    observe(ctx, RP_EVENT_END, result);
    if (result != 0)
        rp_report(&pool->config, &outcome, record->done || record->group);
    if (record->done)
        record->done(record->arg, &outcome);
    if (message)
        free(message);

    if (record->keyed) {
        rp_held_release_key(pool, record);
        ctx->owes_wake = true;
    }
    count_ending(ctx, outcome.end, was_active);
    ctx->record = &ctx->plain;
    ctx->plain.attempts = 1;
    if (record != &ctx->plain) {
        rp_record_let_go(pool, record);
        if (record->group)
            rp_group_leave(record->group);
        recycle(ctx, record);
    }
    ctx_note_over(ctx);
}

/* RP_OK if the job may start another attempt. */
static int status_of(rp_pool *pool, const struct record *record)
{
    int status = record_status(record);
    if (status != RP_OK || !(pool_flags(pool) & POOL_DISCARDING))
        return status;
    return rp_token_status(pool->token) == RP_ETIMEDOUT ? RP_ETIMEDOUT : RP_ECANCELED;
}

void rp_job_drop(rp_ctx *ctx, struct record *record)
{
    ctx->record = record;
    ctx->dropped_some = true;
    if (ctx->pool->keeps_time)
        note_wait_over(ctx);
    if (record->attempts > 0) {
        end_job(ctx, long_of(record)->last_result, long_of(record)->last_message, false);
        return;
    }
    int status = status_of(ctx->pool, record);
    end_job(ctx, status == RP_OK ? RP_ECANCELED : status, NULL, false);
}

void rp_job_run(rp_ctx *ctx, struct record *record)
{
    rp_pool *pool = ctx->pool;
    bool is_retry = record->attempts > 0;
    if (status_of(pool, record) != RP_OK || (is_retry && has_passed(long_of(record)->last_start))) {
        rp_job_drop(ctx, record);
        return;
    }
    if (is_retry)
        free(long_of(record)->last_message);
    else if (record->retries && long_of(record)->retry.max_elapsed_ns)
        long_of(record)->last_start = time_after(rp_sys_now(), long_of(record)->retry.max_elapsed_ns);
    record->attempts++;
    ctx->record = record;
    ctx->attempts_run++;
    ctx->holds_room = pool->counts_running;
    ctx_count(ctx, is_retry ? &ctx->counters->retries : &ctx->counters->started, 1);
    ctx_count(ctx, &ctx->counters->active, 1);
    if (pool->keeps_time) {
        note_wait_over(ctx);
        if (pool->config.timing)
            histogram_add(&ctx->counters->waited, ctx->waited_ns, ctx->worker == NO_WORKER);
        observe(ctx, RP_EVENT_START, 0);
    }
    if (record->has_timeout)
        ctx->times_out = time_after(rp_sys_now(), record->timeout_ns);
    rp_attempt_returned(ctx, record->fn(ctx, record->arg));
}

/* Returns whether the failed job has gone back to wait, taking the message with it. */
static bool back_off(rp_ctx *ctx, int result, char *message)
{
    rp_pool *pool = ctx->pool;
    struct record *record = ctx->record;
    const rp_retry *retry = &long_of(record)->retry;
    if (record->attempts >= retry->max_attempts || status_of(pool, record) != RP_OK)
        return false;
    int64_t now = rp_sys_now();
    int64_t delay = rp_retry_delay(retry, record->attempts, &pool->seed, (uint64_t)now ^ (uintptr_t)record);
    int64_t start = time_after(now, delay);
    rp_outcome attempt = outcome_of(record, result, message);
    if (start > long_of(record)->last_start || !retry->should_retry(pool->config.user, &attempt))
        return false;
    observe(ctx, RP_EVENT_RETRY, result);

    long_of(record)->last_result = result;
    long_of(record)->last_message = message;
    record->waiting_since = now;
    rp_held_watch(record);
    if (!rp_held_back_off(pool, record, delay > 0 ? start : 0))
        return false;
    ctx->record = &ctx->plain;
    ctx->holds_room = false;
    ctx_count(ctx, &ctx->counters->active, (uint64_t)-1);
    /* Only after the new admission, so that the pool never looks idle in between. */
    if (!pool->counts_running)
        ctx_note_over(ctx);
    return true;
}

void rp_attempt_returned(rp_ctx *ctx, int result)
{
    char *message = ctx->touched || ctx->record->has_timeout ? rp_ctx_end_attempt(ctx) : NULL;
    if (ctx->pool->keeps_time) {
        ctx->ran_ns = rp_sys_now() - ctx->started_at;
        if (ctx->pool->config.timing)
            histogram_add(&ctx->counters->ran, ctx->ran_ns, ctx->worker == NO_WORKER);
    }
    if (result == RP_EPANIC)
        ctx_count(ctx, &ctx->counters->panics, 1);
    if (result == 0 || !ctx->record->retries || !back_off(ctx, result, message))
        end_job(ctx, result, message, true);
}
