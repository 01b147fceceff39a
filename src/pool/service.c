#include "pool/service.h"

#include "pool/take.h"

struct round {
    rp_pool *pool;
    int64_t wake_at;
    bool swept;
};

static bool must_sweep(const struct round *round)
{
    return !round->swept && (pool_flags(round->pool) & POOL_DISCARDING);
}

static bool has_jobs_to_end(const struct round *round)
{
    const rp_pool *pool = round->pool;
    return !pool->config.caller_driven && (must_sweep(round) || load_acquire(&pool->held.doomed)); /* P */
}

static bool has_news(void *arg)
{
    const struct round *round = arg;
    return load_acquire(&round->pool->service.quit) || held_next_due(&round->pool->held) < round->wake_at ||
           has_jobs_to_end(round); /* P */
}

/* A callback may be slow, or may itself wait for a delayed job, so the workers take over the timers. */
static void end_jobs(struct round *round)
{
    rp_pool *pool = round->pool;
    set_bits(&pool->flags, POOL_SERVICE_AWAY);
    if (pool_timer_duty(pool) != NEVER)
        rp_idlers_wake_all(&pool->idlers);
    rp_ctx ctx;
    rp_ctx_open(&ctx, pool, NO_WORKER, &pool->callers_counters);
    if (must_sweep(round)) {
        round->swept = true;
        rp_sweep(&ctx);
    }
    for (struct record *record; (record = rp_held_take(pool, TAKE_DOOMED));) {
        ctx_pass_wake_on(&ctx);
        rp_job_drop(&ctx, record);
    }
    rp_ctx_close(&ctx);
    clear_bits(&pool->flags, POOL_SERVICE_AWAY);
}

static void *service_main(void *arg)
{
    rp_pool *pool = arg;
    rp_sys_thread_name(pool->config.name, "svc");
    struct round round = {.pool = pool};
    int64_t token_due = pool->token->deadline;
    while (!load_acquire(&pool->service.quit)) {
        if (has_passed(token_due)) {
            rp_pool_halt(pool);
            token_due = NEVER;
        }
        rp_held_tick(pool);
        if (has_jobs_to_end(&round))
            end_jobs(&round);
        int64_t timer_due = held_next_due(&pool->held);
        round.wake_at = MIN(timer_due, token_due);
        rp_park(&pool->service.parking, has_news, &round, round.wake_at);
    }
    return NULL;
}

int rp_service_need(rp_pool *pool)
{
    struct service *service = &pool->service;
    if (load_relaxed(&service->started))
        return RP_OK;
    lock_acquire(&service->lock);
    if (!load_relaxed(&service->started) &&
        rp_sys_thread_start(
            &service->thread, service_main, pool,
            &(struct thread_options){.stack_size = pool->config.stack_size, .cpu = ANY_CPU}) == RP_OK)
        store_relaxed(&service->started, 1);
    lock_release(&service->lock);
    return load_relaxed(&service->started) ? RP_OK : RP_ENOMEM;
}

void rp_service_stop(rp_pool *pool)
{
    struct service *service = &pool->service;
    if (!load_relaxed(&service->started))
        return;
    exchange(&service->quit, 1); /* P */
    rp_wake_all(&service->parking);
    rp_sys_thread_join(service->thread);
}
