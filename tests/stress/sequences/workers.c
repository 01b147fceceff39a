/*
 * The model of a pool with workers. Each job waits at a gate of its own, so after every operation the pool
 * comes to rest, and the model says where: which jobs run, which wait, and which workers exist.
 */
#include "sequences.h"

#include "support/gate.h"

#include <string.h>

enum {
    MOST_WORKERS = 5,
    MOST_JOBS = 256
};

struct job {
    struct gate started, released;
    struct tally reported;
    int worker;
};

static struct {
    rp_pool *pool;
    rp_config config; /* its worker count follows resizes */
    struct job jobs[MOST_JOBS];
    unsigned oldest_waiting; /* the jobs from here to totals.submitted wait */
    struct job *running[MOST_WORKERS];
    atomic_int present[MOST_WORKERS];
    rp_stats totals;
    bool closed, cancelled;
} model;

static int enter(void *user, unsigned index, void **local)
{
    (void)user;
    EXPECT(model.present[index]++, 0);
    *local = &model.present[index];
    return 0;
}

static void leave(void *user, unsigned index, void *local)
{
    (void)user;
    REQUIRE(local == &model.present[index]);
    EXPECT(--model.present[index], 0);
}

static int run(rp_ctx *ctx, void *arg)
{
    struct job *job = arg;
    job->worker = rp_ctx_worker(ctx);
    REQUIRE(rp_ctx_local(ctx) == &model.present[job->worker]);
    gate_open(&job->started);
    gate_wait(&job->released);
    return rp_ctx_status(ctx);
}

static void report(void *user, const rp_outcome *outcome)
{
    (void)user;
    struct job *job = outcome->arg;
    EXPECT(outcome->result, RP_ECANCELED);
    EXPECT(outcome->end, gate_is_open(&job->started) ? RP_END_FAILED : RP_END_DISCARDED);
    EXPECT(tally_add(&job->reported), 1);
}

static unsigned waiting(void)
{
    return (unsigned)model.totals.submitted - model.oldest_waiting;
}

static unsigned running_below(unsigned index)
{
    unsigned count = 0;
    while (index-- > 0)
        count += model.running[index] != NULL;
    return count;
}

static bool has_completed_as_modelled(void)
{
    rp_stats stats;
    rp_pool_stats(model.pool, &stats);
    return stats.completed == model.totals.completed;
}

static void come_to_rest(void)
{
    unsigned workers = model.config.workers;
    while (waiting() > 0 && running_below(workers) < workers) {
        struct job *job = &model.jobs[model.oldest_waiting++];
        gate_wait(&job->started);
        REQUIRE(job->worker < (int)workers && !model.running[job->worker]);
        model.running[job->worker] = job;
    }
    for (unsigned i = 0; i < MOST_WORKERS && !model.closed; i++)
        AWAIT(model.present[i] == (i < workers || model.running[i]));
    AWAIT(has_completed_as_modelled());
    rp_stats stats;
    rp_pool_stats(model.pool, &stats);
    EXPECT(stats.queued, waiting());
    EXPECT(stats.active, running_below(MOST_WORKERS));
    EXPECT(stats.workers, workers);
    EXPECT(stats.rejected, model.totals.rejected);
    bool idle = model.totals.completed == model.totals.submitted;
    EXPECT(rp_pool_wait(model.pool, idle ? PATIENTLY : RP_NO_WAIT), idle ? RP_OK : RP_ETIMEDOUT);
}

static void submit(void)
{
    const rp_config *config = &model.config;
    size_t counted = waiting();
    if (config->handoff || config->capacity_counts_running)
        counted += running_below(MOST_WORKERS);
    int expected = counted < (config->handoff ? config->workers : config->capacity) ? RP_OK : RP_EFULL;
    if (model.closed)
        expected = RP_ECLOSED;
    REQUIRE(model.totals.submitted < MOST_JOBS);
    struct job *job = &model.jobs[model.totals.submitted];
    EXPECT(one_in(2) ? rp_try_submit(model.pool, run, job)
                     : rp_submit_job(model.pool, &(rp_job){.fn = run, .arg = job}, RP_NO_WAIT),
           expected);
    model.totals.submitted += expected == RP_OK;
    model.totals.rejected += expected == RP_EFULL;
}

static void release(unsigned worker)
{
    struct job *job = model.running[worker];
    if (!job)
        return;
    gate_open(&job->released);
    model.running[worker] = NULL;
    model.totals.completed++;
    model.totals.failed += model.cancelled;
    AWAIT(has_completed_as_modelled());
    EXPECT(tally_count(&job->reported), model.cancelled);
}

static unsigned expect_discards(unsigned most)
{
    unsigned count = most < waiting() ? most : waiting();
    for (unsigned i = 0; i < count; i++)
        tally_await(&model.jobs[model.oldest_waiting++].reported, 1);
    model.totals.completed += count;
    model.totals.failed += count;
    model.totals.discarded += count;
    return count;
}

static void stop_somehow(void)
{
    bool busy = running_below(MOST_WORKERS) > 0;
    unsigned how = below(4);
    model.closed = true;
    if (how == 0) {
        rp_pool_close(model.pool);
        return;
    }
    if (how == 1)
        rp_pool_cancel(model.pool);
    else
        EXPECT((how == 2 ? rp_pool_shutdown : rp_pool_stop)(model.pool, busy ? RP_NO_WAIT : PATIENTLY),
               busy ? RP_ETIMEDOUT : RP_OK);
    model.cancelled |= how != 3;
    expect_discards(MOST_JOBS);
}

static void operate(unsigned operations)
{
    if (one_in(model.closed ? 4 : operations)) {
        stop_somehow();
    } else if (one_in(6)) {
        unsigned workers = 1 + below(MOST_WORKERS);
        EXPECT(rp_pool_resize(model.pool, workers), model.closed ? RP_ECLOSED : RP_OK);
        if (!model.closed)
            model.config.workers = workers;
    } else if (one_in(12)) {
        unsigned most = below(3);
        size_t discarded = rp_pool_discard(model.pool, most);
        EXPECT(discarded, expect_discards(most));
    } else if (one_in(2)) {
        submit();
    } else {
        release(below(MOST_WORKERS));
    }
}

void play_workers(unsigned operations)
{
    memset(&model, 0, sizeof model);
    rp_config *config = &model.config;
    *config = (rp_config){.report = report, .worker_init = enter, .worker_exit = leave};
    config->workers = 1 + below(MOST_WORKERS);
    config->handoff = one_in(4);
    config->capacity = config->handoff ? 0 : 1 + below(6);
    config->capacity_counts_running = !config->handoff && one_in(3);
    REQUIRE(!rp_config_check(config));
    EXPECT(rp_pool_create(&model.pool, config), RP_OK);
    for (unsigned i = 0; i < operations; i++) {
        operate(operations);
        come_to_rest();
    }
    while (running_below(MOST_WORKERS) > 0) {
        release(below(MOST_WORKERS));
        come_to_rest();
    }
    expect_totals(model.pool, &model.totals);
    rp_pool_destroy(model.pool);
    for (unsigned i = 0; i < MOST_WORKERS; i++)
        EXPECT(model.present[i], 0);
}
