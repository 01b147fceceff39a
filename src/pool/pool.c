/* Making and freeing a pool. */
#include "pool/pool.h"

#include "family/members.h"
#include "family/polls.h"
#include "family/timetable.h"
#include "pool/membership.h"
#include "sys/cpus.h"
#include "threads/service.h"
#include "threads/workers.h"

#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_CAPACITY = 1024
};

static unsigned usable_cpus(void)
{
    unsigned cpus = MIN(rp_sys_cpus_allowed(), RP_MAX_WORKERS);
    unsigned quota = rp_sys_cpu_quota("");
    return quota ? MIN(cpus, quota) : cpus;
}

/* Fills in the defaults, and points the config at the pool's own copies. */
static int adopt_config(rp_pool *pool, const rp_config *given)
{
    rp_config *config = &pool->member.config;
    if (given)
        *config = *given;
    const char *name = config->name && *config->name ? config->name : "ringpool";
    config->name = memcpy(pool->name, name, strlen(name));
    if (config->retry)
        pool->retry = *config->retry;
    config->retry = &pool->retry;
    if (!config->workers && !config->caller_driven && !config->parent) {
        unsigned cpus = usable_cpus();
        config->workers = config->max_workers ? MIN(cpus, config->max_workers) : cpus;
    }
    if (!config->capacity)
        config->capacity = config->handoff ? config->workers : DEFAULT_CAPACITY;
    if (!config->cpus)
        return RP_OK;
    pool->cpus = calloc(config->cpu_count, sizeof *pool->cpus);
    if (!pool->cpus)
        return RP_ENOMEM;
    config->cpus = memcpy(pool->cpus, config->cpus, config->cpu_count * sizeof *pool->cpus);
    return RP_OK;
}

static void free_pool(rp_pool *pool)
{
    free(pool->cpus);
    free(pool);
}

static bool needs_service(const rp_config *config)
{
    /* A caller-driven pool's callers discard its jobs when its token is cancelled. */
    bool for_token = config->token && (!config->caller_driven || token_deadline(config->token) != NEVER);
    return for_token || config->rate > 0 || config->max_workers || config->stuck_ns || config->target_wait_ns;
}

static int start(rp_pool *pool)
{
    struct member *member = &pool->member;
    const rp_config *config = &member->config;
    int result =
        config->caller_driven || config->parent ? RP_OK : rp_workers_resize(member->sched, config->workers);
    if (result == RP_OK && needs_service(config))
        result = rp_service_need(member->sched);
    rp_monitor_watch(member);
    rp_token_watch(token_retain(config->token), &pool->on_token, rp_family_halt, member);
    rp_family_heed_token(member);
    if (result == RP_OK)
        rp_timetable_add(member);
    return result;
}

int rp_pool_create(rp_pool **pool, const rp_config *config)
{
    if (!pool)
        return RP_EINVAL;
    *pool = NULL;
    rp_pool *parent = config ? config->parent : NULL;
    int result = rp_config_check(config) ? RP_EINVAL : parent ? pool_check(parent) : RP_OK;
    if (result != RP_OK)
        return result;
    if (config && token_is_inherited(config->token))
        return RP_EFORKED;
    rp_pool *made = rp_sys_alloc_aligned(sizeof *made);
    if (!made)
        return RP_ENOMEM;
    struct lane_thread *thread = parent ? pool_enter(parent) : NULL;
    store_relaxed(&made->references, 1);
    made->member.destroy = rp_pool_destroy_now;
    result = adopt_config(made, config);
    if (result == RP_OK)
        result = rp_family_join(&made->member, parent ? &parent->member : NULL);
    if (result != RP_OK)
        free_pool(made);
    else if ((result = start(made)) != RP_OK)
        rp_pool_destroy_now(&made->member);
    else
        *pool = made;
    if (thread)
        lane_leave(thread);
    return result;
}

void rp_pool_free(rp_pool *pool)
{
    rp_token_unwatch(pool->member.config.token, &pool->on_token);
    rp_family_leave(&pool->member);
    for (rp_attachment *each; (each = pool->attachments);) {
        pool->attachments = each->next;
        tsan_acquire(&pool->lock);
        each->on_destroy(each, lane_has_abandoned_work(&pool->member.lane));
    }
    rp_pool_release(pool);
}

int rp_pool_attach(rp_pool *pool, rp_attachment *(*create)(rp_pool *pool), rp_attachment **attachment)
{
    int result = pool_check(pool);
    if (result != RP_OK)
        return result;
    lock_acquire(&pool->lock);
    rp_attachment *found = pool->attachments;
    while (found && found->create != create)
        found = found->next;
    if (!found && (found = create(pool))) {
        found->create = create;
        found->next = pool->attachments;
        pool->attachments = found;
    }
    lock_release(&pool->lock);
    *attachment = found;
    return found ? RP_OK : RP_ENOMEM;
}

void rp_pool_retain(rp_pool *pool)
{
    if (pool_check(pool) == RP_OK)
        fetch_add(&pool->references, 1);
}

void rp_pool_release(rp_pool *pool)
{
    tsan_release(pool);
    if (pool_check(pool) != RP_OK || fetch_sub(&pool->references, 1) != 1)
        return;
    tsan_acquire(pool);
    rp_token_drop(pool->member.config.token);
    rp_family_dismantle(&pool->member);
    free_pool(pool);
}

static void add_outstanding(rp_pool *pool, int change)
{
    if (pool_check(pool) == RP_OK)
        rp_family_notify(&pool->member, lane_add_outstanding(&pool->member.lane, change));
}

void rp_pool_begin_work(rp_pool *pool)
{
    add_outstanding(pool, 1);
}

void rp_pool_end_work(rp_pool *pool)
{
    add_outstanding(pool, -1);
}
