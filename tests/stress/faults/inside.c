/* Scenarios about what jobs do to their own pool: follow-ups in a drain, group waits, and destroying it. */
#include "scenarios.h"

enum {
    CHILDREN = 3,
    REFUSING_MS = 2 /* how long a lasting refusal is kept up, once the library has had to wait for its end */
};

static struct tally finished;

/* Waits for the job that the scenario is about. Without memory or a thread it may have to wait for them. */
static void await_finish(void)
{
    AWAIT(tally_count(&finished) > 0 || fault_persists());
    if (fault_persists())
        sleep_until_ns(now_ns() + REFUSING_MS * NS_PER_MS);
    fault_lift();
    tally_await(&finished, 1);
}

static bool open_single(rp_config config)
{
    finished = (struct tally){0};
    config.workers = config.caller_driven ? 0 : 1;
    return open_pool(config);
}

static int submit_children(rp_ctx *ctx, void *arg)
{
    for (int i = 0; i < CHILDREN; i++)
        submit((rp_job){.fn = succeed, .key = i % 2 ? "key" : NULL});
    return succeed(ctx, arg);
}

static void follow_ups(void)
{
    if (!open_single((rp_config){0}))
        return;
    EXPECT(rp_pool_pause(pool, PATIENTLY), RP_OK); /* so that the job starts in the destroy */
    submit((rp_job){.fn = submit_children});
}

static bool cancels_children;

static int wait_for_children(rp_ctx *ctx, void *arg)
{
    gate_wait(&holding.gate);
    rp_group *group;
    if (WORKS(rp_group_create(&group, NULL, 0))) {
        struct job *children[CHILDREN];
        for (int i = 0; i < CHILDREN; i++)
            children[i] = submit((rp_job){.fn = succeed, .group = group, .key = i ? "key" : NULL});
        if (cancels_children)
            rp_group_cancel(group);
        EXPECT(rp_group_wait(group, RP_FOREVER), RP_OK);
        for (int i = 0; i < CHILDREN; i++)
            REQUIRE(!children[i] ||
                    (children[i]->endings == 1 && children[i]->attempts == !cancels_children));
        rp_group_release(group);
    }
    tally_add(&finished);
    return succeed(ctx, arg);
}

static int do_nothing(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    return 0;
}

static void wait_from_a_job(rp_config config, bool cancels)
{
    cancels_children = cancels;
    if (!open_single(config) || !submit((rp_job){.fn = wait_for_children}))
        return;
    for (int i = 0; i < MANY; i++) /* The waiter needs a record for each of these, to get at its own. */
        EXPECT(rp_submit(pool, do_nothing, NULL), RP_OK);
    gate_open(&holding.gate);
    await_finish();
}

static void waiting_worker(void)
{
    wait_from_a_job((rp_config){0}, false);
}

static void waiting_worker_that_could_be_helped(void)
{
    wait_from_a_job((rp_config){.max_workers = 2}, false);
}

static void waiting_worker_with_dead_jobs(void)
{
    wait_from_a_job((rp_config){0}, true);
}

static int overfill(rp_ctx *ctx, void *arg)
{
    EXPECT(rp_submit(pool, do_nothing, NULL), RP_OK);
    int result = rp_submit(pool, do_nothing, NULL);
    REQUIRE(result == RP_OK || (result == RP_EDEADLK && fault_has_struck()));
    tally_add(&finished);
    return succeed(ctx, arg);
}

/* It returns even if the pool can never grow. */
static void submit_to_a_full_pool(void)
{
    if (open_single((rp_config){.max_workers = 2, .capacity = 1}) && submit((rp_job){.fn = overfill}))
        tally_await(&finished, 1);
}

static bool closes_first;

static int destroy_own_pool(rp_ctx *ctx, void *arg)
{
    gate_wait(&holding.gate);
    if (closes_first)
        rp_pool_close(pool);
    rp_pool_destroy(pool);
    int result = (closes_first ? succeed : submit_children)(ctx, arg);
    tally_add(&finished);
    return result;
}

/* Returns whether the job was accepted, and so will destroy the pool. */
static bool submit_destroyer(bool closes)
{
    closes_first = closes;
    if (!submit((rp_job){.fn = destroy_own_pool}))
        return false;
    disown_pool();
    gate_open(&holding.gate);
    return true;
}

static void destroy_a_root(bool closes)
{
    if (!open_single((rp_config){.worker_init = open_hook, .worker_exit = close_hook}) ||
        !submit_destroyer(closes))
        return;
    await_finish();
    AWAIT(join_detached(), !has_other_threads());
}

static void destroy_from_a_job(void)
{
    destroy_a_root(false);
}

static void close_and_destroy_from_a_job(void)
{
    destroy_a_root(true);
}

/* The parent is destroyed at once, perhaps before the child has had its thread. */
static void destroy_a_child_from_its_job(void)
{
    if (open_single((rp_config){0}) && open_pool((rp_config){.parent = pool}) && submit_destroyer(false))
        tally_await(&finished, 1);
}

static void destroy_from_a_callers_job(void)
{
    if (open_single((rp_config){.caller_driven = true}) && submit_destroyer(false))
        EXPECT(rp_pool_run(pool, 1, PATIENTLY), 1);
}

const struct scenario inside_scenarios[] = {
    {"follow-ups", follow_ups},
    {"waiting worker", waiting_worker},
    {"waiting worker that could be helped", waiting_worker_that_could_be_helped},
    {"waiting worker with dead jobs", waiting_worker_with_dead_jobs},
    {"submit to a full pool", submit_to_a_full_pool},
    {"destroy from a job", destroy_from_a_job},
    {"close and destroy from a job", close_and_destroy_from_a_job},
    {"destroy a child from its job", destroy_a_child_from_its_job},
    {"destroy from a caller's job", destroy_from_a_callers_job},
    {NULL, NULL},
};
