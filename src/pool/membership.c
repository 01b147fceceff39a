#include "pool/membership.h"

#include "family/drain.h"
#include "family/members.h"
#include "family/target.h"
#include "family/timetable.h"
#include "family/wake.h"
#include "lane/life.h"
#include "sched/share.h"
#include "split/parts.h"
#include "sys/cpus.h"
#include "threads/service.h"
#include "threads/workers.h"

#include <stdlib.h>

enum {
    JOBS_PER_SHARD = 8 /* at least, where the capacity allows; a submitter would find smaller ones full */
};

static const struct table_shape STATUSES = {sizeof(struct status), FIRST_SLOTS, false};

/* Pinned workers may have CPUs that the creating thread does not. */
static unsigned cpus_in_play(const rp_config *config)
{
    unsigned cpus = rp_sys_cpus_allowed();
    for (size_t i = 1; cpus == 1 && i < config->cpu_count; i++)
        cpus += config->cpus[i] != config->cpus[0];
    return cpus;
}

static void release_sched(struct sched *sched)
{
    tsan_release(&sched->references);
    if (fetch_sub(&sched->references, 1) != 1)
        return;
    tsan_acquire(&sched->references);
    rp_idle_destroy(&sched->idle);
    rp_idle_destroy(&sched->helpers);
    rp_sys_unmap(sched->tables, sizeof *sched->tables);
    rp_table_destroy(&sched->statuses.table);
    rp_sys_unmap(sched->deques, DEQUES_BYTES);
    free(sched);
}

static struct sched *create_sched(struct member *root)
{
    struct sched *sched = rp_sys_alloc_aligned(sizeof *sched);
    if (!sched)
        return NULL;
    sched->root = root;
    sched->service.start = rp_service_need;
    sched->spin_rate = rp_spin_rate_measure(cpus_in_play(&root->config));
    sched->idle_mode = root->config.idle;
    sched->max_workers = root->config.max_workers;
    sched->caller_driven = root->config.caller_driven;
    sched->has_membarrier = rp_sys_membarrier_enable();
    rp_sys_traits_capture(&sched->traits);
    list_init(&sched->levels);
    list_init(&sched->targets);
    list_init(&sched->blocked);
    store_relaxed(&sched->references, 1);
    word *times[] = {&sched->next_due,           &sched->monitor.grow_at,   &sched->monitor.look_at,
                     &sched->monitor.look_every, &sched->monitor.adjust_at, &sched->monitor.adjust_every};
    for (size_t i = 0; i < sizeof times / sizeof times[0]; i++)
        store_relaxed(times[i], NEVER);
    if (!rp_idle_init(&sched->idle, sched->spin_rate) || !rp_idle_init(&sched->helpers, sched->spin_rate) ||
        !(sched->tables = rp_sys_map_sparse(sizeof *sched->tables)) ||
        !rp_table_init(&sched->statuses.table, STATUSES) ||
        !(sched->deques = rp_sys_map_sparse(DEQUES_BYTES))) {
        release_sched(sched);
        return NULL;
    }
    sched->run_queue.nodes = sched->tables->run_queue;
    sched->timetable.nodes = sched->tables->timetable;
    return sched;
}

static void notify(struct lane *lane, unsigned events)
{
    rp_family_notify(container_of(lane, struct member, lane), events);
}

static unsigned count_shards(const rp_config *config, unsigned cpus)
{
    if (!config->unordered || config->parent)
        return 1;
    size_t threads = MIN(MAX(config->workers, config->max_workers), MAX(cpus, 2));
    size_t by_capacity = MIN(MAX(config->capacity / JOBS_PER_SHARD, 2), config->capacity);
    return (unsigned)MIN(MIN(threads, by_capacity), MOST_SHARDS);
}

static int init_lane(struct member *member)
{
    const rp_config *config = &member->config;
    struct lane_shape shape = {
        .capacity = config->capacity,
        .most_capacity = config->handoff ? RP_MAX_WORKERS : 0,
        .shards = count_shards(config, member->sched->spin_rate.cpus),
        .has_limit = config->target_wait_ns != 0,
        .key_limit = MAX(config->key_limit, 1),
        .key_capacity = config->key_capacity,
        .counts_running = config->capacity_counts_running || config->handoff,
        .keeps_time = config->timing || config->observer,
        .has_histograms = config->timing,
        .spin_rate = member->sched->spin_rate,
        .token = member->token,
        .family_records = &member->sched->records,
        .notify = notify,
    };
    return rp_lane_init(&member->lane, &shape);
}

/* Needs the lock. A drained family takes no member, so that STATE_DRAINED is final. */
static int enrol(struct member *member, const struct member *parent)
{
    struct sched *sched = member->sched;
    if (parent && family_is_full(parent))
        return RP_EINVAL;
    if (!rp_share_add(member))
        return RP_ENOMEM;
    uint64_t undrained;
    do
        undrained = load_relaxed(&sched->undrained);
    while ((undrained > 0 || !parent) && !compare_swap(&sched->undrained, undrained, undrained + 1));
    if (undrained == 0 && parent)
        return RP_ECLOSED;
    while (member_numbered(sched, member->number))
        member->number++;
    fetch_add(&sched->children, parent != NULL);
    raise_mark(&sched->members_used, member->number + 1);
    tsan_release(member);
    exchange(&sched->tables->members[member->number], (uintptr_t)member);
    rp_share_review(member);
    return RP_OK;
}

void rp_family_dismantle(struct member *member)
{
    struct sched *sched = member->sched;
    lock_acquire(&sched->lock);
    rp_share_forget(member);
    lock_release(&sched->lock);
    rp_lane_destroy(&member->lane);
    rp_token_drop(member->token);
    release_sched(sched);
}

int rp_family_join(struct member *member, struct member *parent)
{
    struct sched *sched = member->sched = parent ? parent->sched : create_sched(member);
    if (!sched)
        return RP_ENOMEM;
    if (parent)
        fetch_add(&sched->references, 1);
    store_relaxed(&member->due_at, NEVER);
    store_relaxed(&member->resume_at, NEVER);
    store_relaxed(&member->warn_at, NEVER);
    store_relaxed(&member->detach_at, NEVER);
    int result = rp_token_create(&member->token, parent ? parent->token : NULL,
                                 (rp_deadline){token_deadline(member->config.token)});
    if (init_lane(member) != RP_OK || !rp_sys_fork_mark(&member->fork_mark))
        result = RP_ENOMEM;
    if (result == RP_OK) {
        lock_acquire(&sched->lock);
        result = enrol(member, parent);
        lock_release(&sched->lock);
    }
    if (result != RP_OK) {
        rp_family_dismantle(member);
        return result;
    }
    rp_wake_after_review(sched);
    if (!parent || !lane_is_closing(&parent->lane)) /* A close that comes later finds the member. */
        return RP_OK;
    rp_family_close(member);
    rp_family_leave(member);
    rp_family_dismantle(member);
    return RP_ECLOSED;
}

void rp_family_leave(struct member *member)
{
    struct sched *sched = member->sched;
    rp_lane_stop_listening(&member->lane);
    if (member_is_root(member)) {
        rp_service_stop(sched);
        rp_workers_join(sched, true);
        rp_drain_finish_children(member);
    }
    /* While an rp_pool_call lasts, its parts bring workers in. After that only the scheduler does. */
    lane_await_calls(&member->lane);
    lock_acquire(&sched->lock);
    member->has_left = true;
    exchange(&sched->tables->members[member->number], 0);
    fetch_sub(&sched->children, !member_is_root(member));
    rp_timetable_remove(member);
    rp_target_unwatch(member);
    rp_share_review(member);
    lock_release(&sched->lock);
    rp_wake_after_review(sched);
    rp_await_zero(&sched->visitors);
    lane_await_calls(&member->lane);
    if (member_is_root(member))
        rp_workers_destroy(sched);
    rp_sys_stderr_flush(&member->log);
}
