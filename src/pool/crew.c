#include "pool/crew.h"

#include "pool/worker.h"

#include <stdio.h>
#include <stdlib.h>

void rp_crew_lose_taker(rp_pool *pool)
{
    fetch_sub(&pool->takers, 1);
    if (load_acquire(&pool->takers_blocked)) /* P: those left may now all be blocked */
        room_wake_all(&pool->room);
}

/* Needs the lock. */
static void set_surplus(rp_pool *pool, unsigned surplus)
{
    pool->crew.surplus = surplus;
    if (surplus)
        set_bits(&pool->flags, POOL_SURPLUS);
    else
        clear_bits(&pool->flags, POOL_SURPLUS);
}

/* Returns false if a resize has taken the worker back. */
static bool begin_leaving(struct worker *worker, bool regardless)
{
    rp_pool *pool = worker->pool;
    struct crew *crew = &pool->crew;
    lock_acquire(&crew->lock);
    bool surplus = worker->index >= load_relaxed(&crew->limit);
    bool leaving = regardless || surplus || (pool_flags(pool) & POOL_DRAINED);
    if (surplus)
        set_surplus(pool, crew->surplus - 1);
    if (leaving)
        worker->stage = STAGE_LEAVING;
    lock_release(&crew->lock);
    if (leaving)
        rp_crew_lose_taker(pool);
    return leaving;
}

static void count_down(rp_pool *pool, word *count)
{
    tsan_release(count);
    if (fetch_sub(count, 1) == 1) /* P */
        rp_wake_all(&pool->watchers);
}

static void serve_until_leaving(struct worker *worker, rp_ctx *ctx)
{
    ctx->in_hook = false;
    do
        rp_worker_serve(ctx);
    while (!begin_leaving(worker, false));
    /* Nothing may wait on a slow worker_exit, except a shutdown. */
    ctx_pass_wake_on(ctx);
    ctx_settle(ctx);
    ctx->is_taker = false;
    ctx->in_hook = true;
}

static void *worker_main(void *arg)
{
    struct worker *worker = arg;
    rp_pool *pool = worker->pool;
    const rp_config *config = &pool->config;
    char role[sizeof "4294967295"];
    snprintf(role, sizeof role, "%u", worker->index);
    rp_sys_thread_name(config->name, role);

    rp_ctx ctx;
    rp_ctx_open(&ctx, pool, (int)worker->index, &worker->counters);
    ctx.in_hook = true;
    int result = config->worker_init ? config->worker_init(config->user, worker->index, &ctx.local) : 0;
    worker->init_result = result;
    if (result != 0)
        begin_leaving(worker, true);
    count_down(pool, &pool->crew.starting);
    if (result == 0) {
        serve_until_leaving(worker, &ctx);
        if (config->worker_exit)
            config->worker_exit(config->user, worker->index, ctx.local);
    }
    rp_ctx_close(&ctx);

    lock_acquire(&pool->crew.lock);
    worker->stage = STAGE_GONE;
    lock_release(&pool->crew.lock);
    count_down(pool, &pool->crew.alive); /* destroy joins this thread before it frees the pool */
    return NULL;
}

static void set_limit(rp_pool *pool, unsigned limit)
{
    struct crew *crew = &pool->crew;
    lock_acquire(&crew->lock);
    unsigned surplus = 0;
    for (unsigned i = limit; i < crew->count; i++)
        surplus += crew->workers[i]->stage == STAGE_SERVING;
    store_relaxed(&crew->limit, limit);
    set_surplus(pool, surplus); /* P, for the limit too */
    lock_release(&crew->lock);
    if (surplus)
        rp_idlers_wake_all(&pool->idlers);
}

/* Makes sure that every index below `count` has its struct worker. */
static int reserve(rp_pool *pool, unsigned count)
{
    struct crew *crew = &pool->crew;
    if (count <= crew->count)
        return RP_OK;
    lock_acquire(&crew->lock);
    struct worker **workers = realloc(crew->workers, count * sizeof(struct worker *));
    if (workers)
        crew->workers = workers;
    for (struct worker *worker;
         workers && crew->count < count && (worker = rp_sys_alloc_aligned(sizeof *worker));) {
        worker->pool = pool;
        worker->index = crew->count;
        workers[crew->count++] = worker;
    }
    lock_release(&crew->lock);
    return crew->count == count ? RP_OK : RP_ENOMEM;
}

/* Joins the worker's thread if it has reached `earliest`. Returns the stage that it is left in. */
static enum stage join_from(struct crew *crew, struct worker *worker, enum stage earliest)
{
    lock_acquire(&crew->lock);
    enum stage stage = worker->stage;
    lock_release(&crew->lock);
    if (stage < earliest)
        return stage;
    rp_sys_thread_join(worker->thread);
    return worker->stage = STAGE_NONE;
}

static int start_thread(rp_pool *pool, struct worker *worker)
{
    struct crew *crew = &pool->crew;
    const rp_config *config = &pool->config;
    int cpu = config->cpus ? (int)config->cpus[worker->index % config->cpu_count] : ANY_CPU;
    worker->init_result = 0;
    /* The last worker cannot leave while the lock is held, so a shutdown cannot miss this one. */
    lock_acquire(&crew->lock);
    int result = RP_ECLOSED;
    if (!ring_is_closed(&pool->ring)) {
        fetch_add(&crew->alive, 1);
        fetch_add(&crew->starting, 1);
        fetch_add(&pool->takers, 1);
        result = rp_sys_thread_start(&worker->thread, worker_main, worker,
                                     &(struct thread_options){.stack_size = config->stack_size, .cpu = cpu});
        if (result == RP_OK) {
            worker->stage = STAGE_SERVING;
        } else {
            rp_crew_lose_taker(pool);
            count_down(pool, &crew->starting);
            count_down(pool, &crew->alive);
        }
    }
    lock_release(&crew->lock);
    return result;
}

static bool all_started(void *arg)
{
    const struct crew *crew = arg;
    return load_acquire(&crew->starting) == 0; /* P; and init_result is visible */
}

static int grow(rp_pool *pool, unsigned from, unsigned to)
{
    struct crew *crew = &pool->crew;
    int result = RP_OK;
    unsigned reached = from;
    for (; reached < to && result == RP_OK; reached++)
        if (join_from(crew, crew->workers[reached], STAGE_LEAVING) == STAGE_NONE)
            result = start_thread(pool, crew->workers[reached]);
    rp_park_until(&pool->watchers, all_started, crew, NEVER);
    tsan_acquire(&crew->starting);
    for (unsigned i = from; i < reached && result == RP_OK; i++)
        result = crew->workers[i]->init_result;
    return result;
}

int rp_crew_resize(rp_pool *pool, unsigned workers)
{
    struct crew *crew = &pool->crew;
    lock_acquire(&crew->resizing);
    unsigned before = (unsigned)load_relaxed(&crew->configured);
    for (unsigned i = before; i < crew->count; i++)
        join_from(crew, crew->workers[i], STAGE_GONE);
    int result = reserve(pool, workers);
    if (result == RP_OK) {
        set_limit(pool, workers);
        result = grow(pool, before, workers);
    }
    if (result != RP_OK) {
        set_limit(pool, before);
    } else {
        store_relaxed(&crew->configured, workers);
        if (pool->config.handoff) {
            exchange(&pool->ring.capacity, workers); /* P */
            room_wake_all(&pool->room);
        }
    }
    lock_release(&crew->resizing);
    return result;
}

int rp_pool_resize(rp_pool *pool, unsigned workers)
{
    int result = pool_check(pool);
    if (result != RP_OK)
        return result;
    if (workers < 1 || workers > RP_MAX_WORKERS || pool->config.caller_driven)
        return RP_EINVAL;
    if (ring_is_closed(&pool->ring))
        return RP_ECLOSED;
    const rp_ctx *within = rp_ctx_in(pool);
    if (within && within->in_hook)
        return RP_EDEADLK;
    struct guest *guest = guest_enter(&pool->guests);
    result = rp_crew_resize(pool, workers);
    guest_leave(guest);
    return result;
}

void rp_crew_destroy(struct crew *crew)
{
    for (unsigned i = 0; i < crew->count; i++) {
        join_from(crew, crew->workers[i], STAGE_SERVING);
        free(crew->workers[i]);
    }
    free(crew->workers);
}
