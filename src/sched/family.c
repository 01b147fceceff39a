#include "sched/family.h"

#include "sched/chores.h"
#include "sched/parts.h"
#include "sched/service.h"
#include "sched/share.h"
#include "sched/wake.h"
#include "sched/workers.h"
#include "sys/cpus.h"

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
    sched->spin_rate = rp_spin_rate_measure(cpus_in_play(&root->config));
    sched->max_workers = root->config.max_workers;
    sched->caller_driven = root->config.caller_driven;
    sched->has_membarrier = rp_sys_membarrier_enable();
    rp_sys_traits_capture(&sched->traits);
    list_init(&sched->levels);
    list_init(&sched->blocked);
    store_relaxed(&sched->references, 1);
    word *times[] = {&sched->next_chore, &sched->monitor.grow_at, &sched->monitor.look_at,
                     &sched->monitor.look_every};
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
    sched->chores.nodes = sched->tables->chores;
    return sched;
}

static void tell(struct lane *lane, unsigned news)
{
    rp_sched_tell(container_of(lane, struct member, lane), news);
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
        .key_limit = MAX(config->key_limit, 1),
        .key_capacity = config->key_capacity,
        .counts_running = config->capacity_counts_running || config->handoff,
        .keeps_time = config->timing || config->observer,
        .has_histograms = config->timing,
        .spin_rate = member->sched->spin_rate,
        .family_records = &member->sched->records,
        .tell = tell,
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

static void dismantle(struct member *member)
{
    struct sched *sched = member->sched;
    lock_acquire(&sched->lock);
    rp_share_forget(member);
    lock_release(&sched->lock);
    rp_lane_destroy(&member->lane);
    rp_token_release(member->token);
    release_sched(sched);
}

int rp_family_join(struct member *member, struct member *parent)
{
    struct sched *sched = member->sched = parent ? parent->sched : create_sched(member);
    if (!sched)
        return RP_ENOMEM;
    if (parent)
        fetch_add(&sched->references, 1);
    store_relaxed(&member->chore_at, NEVER);
    store_relaxed(&member->resume_at, NEVER);
    store_relaxed(&member->warn_at, NEVER);
    store_relaxed(&member->detach_at, NEVER);
    int result = init_lane(member);
    if (result == RP_OK && !rp_sys_fork_mark(&member->fork_mark))
        result = RP_ENOMEM;
    if (result == RP_OK)
        result = rp_token_create(&member->token, parent ? parent->token : NULL,
                                 (rp_deadline){token_deadline(member->config.token)});
    if (result == RP_OK) {
        lock_acquire(&sched->lock);
        result = enrol(member, parent);
        lock_release(&sched->lock);
    }
    if (result != RP_OK) {
        dismantle(member);
        return result;
    }
    rp_wake_after_review(sched);
    if (!parent || !lane_is_closing(&parent->lane)) /* A close that comes later finds the member. */
        return RP_OK;
    rp_family_close(member);
    rp_family_leave(member);
    return RP_ECLOSED;
}

void rp_family_leave(struct member *member)
{
    struct sched *sched = member->sched;
    rp_lane_stop_listening(&member->lane);
    if (member_is_root(member)) {
        rp_service_stop(sched);
        rp_workers_join(sched, true);
    }
    /* While an rp_pool_call lasts, its parts bring workers in. After that only the scheduler does. */
    rp_slots_await_empty(&member->lane.slots);
    lock_acquire(&sched->lock);
    member->has_left = true;
    exchange(&sched->tables->members[member->number], 0);
    fetch_sub(&sched->children, !member_is_root(member));
    rp_chores_cancel(member);
    rp_share_review(member);
    lock_release(&sched->lock);
    rp_wake_after_review(sched);
    rp_await_zero(&sched->visitors);
    rp_slots_await_empty(&member->lane.slots);
    if (member_is_root(member))
        rp_workers_destroy(sched);
    rp_sys_stderr_flush(&member->log);
    dismantle(member);
}

static size_t members_used(const struct sched *sched)
{
    return load_acquire(&sched->members_used); /* Handshake P, with enrol(). */
}

/* A member is not freed while there is a visitor, who counts itself before it reads the table. */
static void end_visit(struct sched *sched)
{
    tsan_release(&sched->visitors);
    fetch_sub(&sched->visitors, 1);
}

void rp_family_visit_all(struct sched *sched, void (*visit)(struct member *member, void *arg), void *arg)
{
    fetch_add(&sched->visitors, 1);
    for (size_t i = 0; i < members_used(sched); i++) {
        struct member *member = member_numbered(sched, i);
        if (member) {
            tsan_acquire(member);
            visit(member, arg);
        }
    }
    end_visit(sched);
}

void rp_family_visit(struct member *member, void (*visit)(struct member *member, void *arg), void *arg)
{
    struct sched *sched = member->sched;
    if (member_is_root(member)) {
        rp_family_visit_all(sched, visit, arg);
        return;
    }
    fetch_add(&sched->visitors, 1);
    visit(member, arg);
    end_visit(sched);
}

struct member *rp_family_enter_next(struct member *member, unsigned from, struct lane_slot **slot)
{
    struct sched *sched = member->sched;
    struct member *next = from <= member->number ? member : NULL;
    fetch_add(&sched->visitors, 1);
    for (size_t i = from; !next && member_is_root(member) && i < members_used(sched); i++)
        next = member_numbered(sched, i);
    if (next) {
        tsan_acquire(next);
        *slot = lane_enter(&next->lane);
    }
    end_visit(sched);
    return next;
}

static void note_finished(struct member *member)
{
    struct sched *sched = member->sched;
    bool is_draining = lane_is_sealed(&member->lane) && !load_relaxed(&member->drained);
    if ((lane_flags(&member->lane) & LANE_CLOSED) && !load_relaxed(&member->drained) &&
        member_is_root(member))
        rp_wake_for_closing(sched, member);
    if (!(is_draining || eventcount_has_waiters(&member->watchers) ||
          eventcount_has_waiters(&sched->watchers)) ||
        !rp_lane_is_idle(&member->lane))
        return;
    if (is_draining && set_bit_first(&member->drained, 1) && fetch_sub(&sched->undrained, 1) == 1) {
        set_bits(&sched->state, STATE_DRAINED);
        rp_wake_everyone(sched);
    }
    rp_eventcount_notify(&member->watchers);
    rp_eventcount_notify(&sched->watchers);
}

void rp_sched_tell(struct member *member, unsigned news)
{
    if (news & NEWS_RUNNABLE)
        rp_wake_for_job(member);
    if (news & NEWS_CHORE)
        rp_chores_schedule(member);
    if (news & NEWS_FINISHED)
        note_finished(member);
}

static void close_one(struct member *member, void *follow_ups)
{
    lane_set_follow_ups(&member->lane, *(const uint64_t *)follow_ups);
    if (rp_lane_close(&member->lane) & NEWS_CHORE) /* Scheduling it would take a lock. */
        rp_service_ask_rescan(member->sched);
    note_finished(member);
}

void rp_family_drain(struct member *member)
{
    rp_family_visit(member, close_one,
                    &(uint64_t){member_is_root(member) ? LANE_DRAINS_FAMILY : LANE_DRAINS_ITSELF});
}

void rp_family_close(struct member *member)
{
    rp_family_visit(member, close_one, &(uint64_t){LANE_SEALED});
}

static void abandon_one(struct member *member, void *arg)
{
    (void)arg;
    rp_sched_tell(member, rp_lane_abandon(&member->lane));
}

void rp_family_abandon(struct member *member, bool cancels)
{
    /* In this order, a worker whose job gives up does not go on to start the next. */
    rp_family_visit(member, abandon_one, NULL);
    if (!cancels)
        return;
    rp_token_cancel(member->token);
    exchange(&member->halted, 1);
}

static void hand_over_one(struct member *member, void *arg)
{
    (void)arg;
    if (rp_lane_waiting(&member->lane) > 0 || lane_has_doomed(&member->lane))
        rp_chores_schedule(member);
}

void rp_family_hand_over(struct member *member)
{
    rp_family_visit(member, hand_over_one, NULL);
}

void rp_family_halt(void *member)
{
    rp_family_abandon(member, true);
    rp_family_hand_over(member);
}

void rp_family_heed_token(struct member *member)
{
    if ((token_status(member->config.token) != RP_OK || token_status(member->token) != RP_OK) &&
        !member_has_halted(member))
        rp_family_halt(member);
}

struct census {
    bool is_idle;
    uint64_t finished;
};

static void count_one(struct member *member, void *arg)
{
    struct census *census = arg;
    if (!census->is_idle)
        return;
    census->is_idle = rp_lane_is_idle(&member->lane);
    census->finished += lane_finished(&member->lane);
    tsan_acquire(&member->lane.finished);
    /* A frozen submitter's ticket counts until a worker abandons it, and that submitter has woken nobody. */
    if (!census->is_idle && rp_lane_has_work(&member->lane))
        rp_wake_for_job(member);
}

bool rp_family_is_idle(void *arg)
{
    struct member *member = arg;
    /* Jobs may pass from one member to another during a count, but not during two that agree. If they do not,
     * a job has ended since the caller registered, or a member has left. */
    for (;;) {
        struct census first = {.is_idle = true}, second = first;
        rp_family_visit(member, count_one, &first);
        if (!first.is_idle || members_used(member->sched) == 1 || !member_is_root(member))
            return first.is_idle;
        rp_family_visit(member, count_one, &second);
        if (!second.is_idle || second.finished == first.finished)
            return second.is_idle;
    }
}

bool rp_family_has_ended(void *arg)
{
    struct member *member = arg;
    struct sched *sched = member->sched;
    if (!rp_family_is_idle(member))
        return false;
    if (!member_is_root(member))
        return load_acquire(&member->drained); /* Handshake P, with note_finished(). */
    return (sched_state(sched) & STATE_DRAINED) && rp_workers_have_gone(sched);
}
