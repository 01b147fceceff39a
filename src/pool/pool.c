/* Making and freeing a pool. */
#include "pool/crew.h"
#include "pool/held.h"
#include "pool/service.h"
#include "sys/cpus.h"

#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_CAPACITY = 1024
};

_Static_assert(POSITION_BITS == 64 - CURSOR_COUNT_SHIFT, "the head's count is the room's position");

static unsigned usable_cpus(void)
{
    unsigned cpus = MIN(rp_sys_cpus_allowed(), RP_MAX_WORKERS);
    unsigned quota = rp_sys_cpu_quota("");
    return quota ? MIN(cpus, quota) : cpus;
}

/* Fills in the defaults, and points the config at the pool's own copies. */
static int adopt_config(rp_pool *pool, const rp_config *given)
{
    rp_config *config = &pool->config;
    if (given)
        *config = *given;
    const char *name = config->name && *config->name ? config->name : "ringpool";
    config->name = memcpy(pool->name, name, strlen(name));
    if (config->retry)
        pool->retry = *config->retry;
    config->retry = &pool->retry;
    if (!config->workers && !config->caller_driven)
        config->workers = usable_cpus();
    if (!config->capacity)
        config->capacity = config->handoff ? config->workers : DEFAULT_CAPACITY;
    pool->counts_running = config->capacity_counts_running || config->handoff;
    pool->keeps_time = config->timing || config->observer;
    if (!config->cpus)
        return RP_OK;
    pool->cpus = calloc(config->cpu_count, sizeof *pool->cpus);
    if (!pool->cpus)
        return RP_ENOMEM;
    config->cpus = memcpy(pool->cpus, config->cpus, config->cpu_count * sizeof *pool->cpus);
    return RP_OK;
}

/* Pinned workers may have CPUs that the creating thread does not. */
static unsigned cpus_in_play(const rp_config *config)
{
    unsigned cpus = rp_sys_cpus_allowed();
    for (size_t i = 1; cpus == 1 && i < config->cpu_count; i++)
        cpus += config->cpus[i] != config->cpus[0];
    return cpus;
}

/* Everything but the threads. */
static int build(rp_pool *pool, const rp_config *given)
{
    const rp_config *config = &pool->config;
    guests_init(&pool->guests);
    rp_held_init(&pool->held);
    pool->seed = rp_sys_random_seed();
    pool->registry.seed = pool->seed;
    int result = adopt_config(pool, given);
    if (result == RP_OK)
        result = rp_token_create(&pool->token, NULL, (rp_deadline){token_deadline(config->token)});
    if (result != RP_OK)
        return result;
    struct ring_shape shape = {
        .capacity = config->capacity,
        .most_capacity = config->handoff ? RP_MAX_WORKERS : config->capacity,
        .counts_running = pool->counts_running,
        .stamped = pool->keeps_time,
        .pace = rp_pace_measure(cpus_in_play(config)),
    };
    result = rp_ring_init(&pool->ring, &shape);
    store_relaxed(&pool->settled, cursor_count(load_relaxed(&pool->ring.tail)));
    return result;
}

static void demolish(rp_pool *pool)
{
    rp_crew_destroy(&pool->crew);
    rp_idlers_destroy(&pool->idlers);
    rp_registry_destroy(&pool->registry);
    rp_held_destroy(&pool->held);
    rp_depot_destroy(&pool->depot);
    rp_ring_destroy(&pool->ring);
    rp_token_release(pool->token);
    free(pool->cpus);
    free(pool);
}

static int start(rp_pool *pool)
{
    const rp_config *config = &pool->config;
    int result = config->caller_driven ? RP_OK : rp_crew_resize(pool, config->workers);
    if (result == RP_OK && config->token && (!config->caller_driven || config->token->deadline != NEVER))
        result = rp_service_need(pool);
    rp_token_watch(token_retain(config->token), &pool->on_token, rp_pool_halt, pool);
    rp_pool_heed_token(pool);
    return result;
}

int rp_pool_create(rp_pool **pool, const rp_config *config)
{
    if (!pool)
        return RP_EINVAL;
    *pool = NULL;
    if (rp_config_check(config))
        return RP_EINVAL;
    rp_pool *made = rp_sys_alloc_aligned(sizeof *made);
    if (!made)
        return RP_ENOMEM;
    int result = build(made, config);
    if (result != RP_OK) {
        demolish(made);
        return result;
    }
    result = start(made);
    if (result == RP_OK)
        *pool = made;
    else
        rp_pool_destroy(made);
    return result;
}

void rp_pool_destroy(rp_pool *pool)
{
    /* An inherited pool is left as it is: threads that no longer exist may have held its locks. */
    if (rp_pool_shutdown(pool, RP_FOREVER) != RP_OK)
        return;
    rp_token_unwatch(pool->config.token, &pool->on_token);
    rp_guests_wait_gone(&pool->guests);
    rp_service_stop(pool);
    rp_token_release(pool->config.token);
    demolish(pool);
}
