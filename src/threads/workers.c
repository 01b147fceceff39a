#include "threads/workers.h"

#include "family/polls.h"
#include "family/sleepers.h"
#include "family/wake.h"
#include "lane/bound.h"
#include "sched/run.h"
#include "threads/spawn.h"

#include <stdio.h>
#include <stdlib.h>

#define DEFAULT_IDLE_NS (10 * NS_PER_S)

enum {
    GROWTH_TURN_NS = 500000,   /* growth that has taken this long gives way to maintenance that is due */
    GROWTH_REST_NS = 100000000 /* after a thread or its worker_init has failed */
};

enum stage {
    STAGE_NONE, /* no thread */
    STAGE_SERVING,
    STAGE_LEAVING, /* it will not come back, and may be in worker_exit */
    STAGE_GONE     /* it only needs joining */
};

struct worker {
    struct sched *sched;
    pthread_t thread;
    unsigned index;
    enum stage stage;
    word dismissed; /* a resize has made it surplus; changed under the lock */
    word is_extra;  /* growth added it; likewise */
    word init_result;
};

struct worker_runner {
    struct runner runner;
    struct worker *worker;
    uint64_t work_done; /* when it was last found out of work */
};

/* An extra worker's runner has a deadline while it is idle, at which it leaves. */
static bool has_idled_out(struct worker_runner *own)
{
    struct runner *runner = &own->runner;
    const rp_config *config = &runner->sched->root->config;
    bool is_extra = load_relaxed(&own->worker->is_extra);
    uint64_t work_done = runner_attempts(runner);
    if (!is_extra)
        runner->deadline = NEVER;
    else if (work_done != own->work_done || runner->deadline == NEVER)
        runner->deadline = time_after(rp_sys_now(), config->idle_ns ? config->idle_ns : DEFAULT_IDLE_NS);
    own->work_done = work_done;
    runner->idle.rank = is_extra ? (unsigned)load_relaxed(&runner->sched->workers.configured) : 0;
    return has_passed(runner->deadline);
}

static bool should_leave(struct runner *runner, bool out_of_work)
{
    struct worker_runner *own = container_of(runner, struct worker_runner, runner);
    /* The state's acquire pairs with the interruption that follows a dismissal. */
    return (sched_state(runner->sched) & STATE_DRAINED) || load_relaxed(&own->worker->dismissed) ||
           (out_of_work && has_idled_out(own));
}

static bool should_stop_running(struct runner *runner, bool out_of_work)
{
    return (sched_state(runner->sched) & STATE_SPAWN) || should_leave(runner, out_of_work);
}

static void stop_serving(struct sched *sched)
{
    fetch_sub(&sched->workers.serving, 1);
    rp_sleepers_recheck(sched);
}

/* Returns false if a resize has taken the worker back. */
static bool begin_leaving(struct worker_runner *own, bool regardless)
{
    struct sched *sched = own->runner.sched;
    lock_acquire(&sched->workers.lock);
    bool leaves = regardless || should_leave(&own->runner, true);
    if (leaves)
        own->worker->stage = STAGE_LEAVING;
    lock_release(&sched->workers.lock);
    if (!leaves)
        return false;
    own->runner.counted_in = NULL;
    runner_note_seeking(&own->runner, false);
    stop_serving(sched);
    monitor_note_busier(sched);
    return true;
}

static void count_down(struct sched *sched, word *count)
{
    tsan_release(count);
    /* A resize waits for each worker's start, but a shutdown only for the last one's end. */
    if (fetch_sub(count, 1) == 1 || count == &sched->workers.starting)
        rp_eventcount_notify(&sched->watchers);
}

static void note_failed_start(struct sched *sched)
{
    exchange(&sched->workers.rest_until, (uint64_t)(rp_sys_now() + GROWTH_REST_NS));
    rp_sleepers_recheck(sched);
}

static void *worker_main(void *arg)
{
    struct worker_runner own = {.worker = arg};
    struct worker *worker = arg;
    struct sched *sched = worker->sched;
    const rp_config *config = &sched->root->config;
    rp_ctx *ctx = &own.runner.ctx;
    char role[sizeof "4294967295"];
    snprintf(role, sizeof role, "%u", worker->index);
    rp_sys_thread_name(config->name, role);

    rp_runner_open(&own.runner, sched, NULL, DUTY_JOBS | DUTY_PARTS);
    own.runner.counted_in = &sched->workers.serving;
    own.runner.idle.is_seeking = sched->max_workers != 0;
    ctx->worker = (int)worker->index;
    int result = config->worker_init ? config->worker_init(config->user, worker->index, &ctx->local) : 0;
    if (result != 0) {
        note_failed_start(sched);
        begin_leaving(&own, true);
    }
    tsan_release(&worker->init_result);
    exchange(&worker->init_result, (uint32_t)result | UINT64_C(1) << 32);
    count_down(sched, &sched->workers.starting);
    if (result == 0) {
        do {
            runner_owe_wake(&own.runner); /* So that taking a job ends any seeking. */
            rp_run_until(&own.runner, should_stop_running);
            if (sched_state(sched) & STATE_SPAWN)
                rp_spawn_answer(sched);
        } while (!begin_leaving(&own, false));
        if (config->worker_exit)
            config->worker_exit(config->user, worker->index, ctx->local);
    }
    rp_runner_close(&own.runner);

    lock_acquire(&sched->workers.lock);
    worker->stage = STAGE_GONE;
    store_relaxed(&sched->workers.have_left, 1);
    lock_release(&sched->workers.lock);
    if (sched->max_workers)
        rp_monitor_note_leaver(sched);
    count_down(sched, &sched->workers.alive); /* Destroy joins this thread before it frees the pool. */
    return NULL;
}

/* Makes workers below `base` stay. Those from there to `dismiss_below` leave after their current job. */
static void set_base(struct sched *sched, unsigned base, unsigned dismiss_below)
{
    struct workers *workers = &sched->workers;
    bool has_surplus = false;
    lock_acquire(&workers->lock);
    for (unsigned i = 0; i < MIN(workers->count, MAX(base, dismiss_below)); i++) {
        store_relaxed(&workers->all[i]->is_extra, 0);
        store_relaxed(&workers->all[i]->dismissed, i >= base);
        has_surplus |= i >= base && workers->all[i]->stage == STAGE_SERVING;
    }
    lock_release(&workers->lock);
    if (!has_surplus)
        return;
    sched_interrupt(sched);
    rp_wake_everyone(sched);
}

/* Makes sure that every index below `count` has its struct worker. */
static int reserve(struct sched *sched, unsigned count)
{
    struct workers *workers = &sched->workers;
    if (count <= workers->count)
        return RP_OK;
    lock_acquire(&workers->lock);
    struct worker **all = realloc(workers->all, count * sizeof(struct worker *));
    if (all)
        workers->all = all;
    for (struct worker *worker; all && workers->count < count && (worker = calloc(1, sizeof *worker));) {
        worker->sched = sched;
        worker->index = workers->count;
        all[workers->count++] = worker;
    }
    lock_release(&workers->lock);
    return workers->count == count ? RP_OK : RP_ENOMEM;
}

/* Joins the worker's thread if it has reached `earliest`. Returns the stage that it is left in. */
static enum stage join_from(struct workers *workers, struct worker *worker, enum stage earliest)
{
    lock_acquire(&workers->lock);
    enum stage stage = worker->stage;
    lock_release(&workers->lock);
    if (stage < earliest)
        return stage;
    rp_sys_thread_join(worker->thread);
    return worker->stage = STAGE_NONE;
}

static int start_thread(struct sched *sched, struct worker *worker, bool is_extra)
{
    struct workers *workers = &sched->workers;
    const rp_config *config = &sched->root->config;
    int cpu = config->cpus ? (int)config->cpus[worker->index % config->cpu_count] : ANY_CPU;
    /* The last worker cannot leave while the lock is held, so a shutdown cannot miss this one. */
    lock_acquire(&workers->lock);
    bool is_wanted = is_extra ? !(sched_state(sched) & STATE_DRAINED) : !lane_is_closing(&sched->root->lane);
    if (is_wanted) {
        store_relaxed(&worker->init_result, 0);
        store_relaxed(&worker->dismissed, 0);
        store_relaxed(&worker->is_extra, is_extra);
        worker->stage = STAGE_SERVING;
        fetch_add(&workers->alive, 1);
        fetch_add(&workers->starting, 1);
        fetch_add(&workers->serving, 1);
        fetch_add(&workers->seeking, sched->max_workers != 0);
    }
    lock_release(&workers->lock);
    int result = is_wanted ? rp_spawn(sched, &worker->thread, worker_main, worker, cpu, true) : RP_ECLOSED;
    if (is_wanted && result != RP_OK) {
        worker->stage = STAGE_NONE;
        stop_serving(sched);
        fetch_sub(&workers->seeking, sched->max_workers != 0);
        count_down(sched, &workers->starting);
        count_down(sched, &workers->alive);
    }
    return result;
}

static bool has_started(void *arg)
{
    const struct worker *worker = arg;
    return load_acquire(&worker->init_result) != 0; /* Handshake P, with worker_main(). */
}

static int start_base(struct sched *sched, unsigned from, unsigned to)
{
    struct workers *workers = &sched->workers;
    int result = RP_OK;
    unsigned reached = from;
    while (reached < to && result == RP_OK) {
        if (join_from(workers, workers->all[reached], STAGE_LEAVING) == STAGE_NONE)
            result = start_thread(sched, workers->all[reached], false);
        reached += result == RP_OK;
    }
    for (unsigned i = reached; i-- > from;) {
        rp_eventcount_await(&sched->watchers, has_started, workers->all[i], NEVER);
        tsan_acquire(&workers->all[i]->init_result);
    }
    for (unsigned i = from; i < reached && result == RP_OK; i++)
        result = (int)(uint32_t)load_relaxed(&workers->all[i]->init_result);
    return result;
}

static void join_gone(struct workers *workers)
{
    exchange(&workers->have_left, 0);
    for (unsigned i = 0; i < workers->count; i++)
        join_from(workers, workers->all[i], STAGE_GONE);
}

int rp_workers_resize(struct sched *sched, unsigned count)
{
    struct workers *workers = &sched->workers;
    lock_acquire(&workers->resizing);
    unsigned before = (unsigned)load_relaxed(&workers->configured);
    join_gone(workers);
    int result = reserve(sched, count);
    if (result == RP_OK) {
        set_base(sched, count, before);
        result = start_base(sched, before, count);
    }
    if (result != RP_OK) {
        set_base(sched, before, count);
    } else {
        store_relaxed(&workers->configured, count);
        store_relaxed(&sched->wake_credit, count);
        if (sched->root->config.handoff)
            rp_lane_set_capacity(&sched->root->lane, count);
    }
    lock_release(&workers->resizing);
    return result;
}

void rp_workers_grow(struct sched *sched, uint64_t wanted)
{
    struct workers *workers = &sched->workers;
    if (!has_passed((int64_t)load_relaxed(&workers->rest_until)) || !lock_try(&workers->resizing))
        return;

    int result = RP_OK;
    int64_t turn_ends = rp_sys_now() + GROWTH_TURN_NS;
    for (unsigned i = (unsigned)load_relaxed(&workers->configured);
         i < sched->max_workers && wanted > 0 && result == RP_OK && idle_sleepers(&sched->idle) == 0; i++) {
        result = reserve(sched, i + 1);
        if (result == RP_OK && join_from(workers, workers->all[i], STAGE_GONE) == STAGE_NONE) {
            result = start_thread(sched, workers->all[i], true);
            int64_t due = load_time(&sched->next_due);
            wanted = has_passed(MAX(turn_ends, due)) ? 0 : wanted - 1;
        }
    }
    if (result != RP_OK)
        note_failed_start(sched);
    lock_release(&workers->resizing);
}

bool rp_workers_join(struct sched *sched, bool waits)
{
    struct workers *workers = &sched->workers;
    if (waits)
        lock_acquire(&workers->resizing);
    else if (!load_relaxed(&workers->have_left)) /* Handshake P, with worker_main(); the lock acquires. */
        return true;
    else if (!lock_try(&workers->resizing))
        return false;
    join_gone(workers);
    lock_release(&workers->resizing);
    return true;
}

void rp_workers_destroy(struct sched *sched)
{
    for (unsigned i = 0; i < sched->workers.count; i++)
        free(sched->workers.all[i]);
    free(sched->workers.all);
}
