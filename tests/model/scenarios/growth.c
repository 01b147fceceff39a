/* Workers that the pool adds and lets go by itself. */
#include "scenarios/oracle.h"
#include "sys/thread.h"

enum {
    IDLE_NS = 5000000
};

static struct census {
    uint32_t indexes; /* a bit for each that is in use */
    unsigned refusals_left;
} census;

static int check_in(void *user, unsigned index, void **local)
{
    (void)user, (void)local;
    CHECK(index < oracle.takers && !(census.indexes & 1U << index));
    if (census.refusals_left > 0) {
        census.refusals_left--;
        return JOB_ERROR;
    }
    census.indexes |= 1U << index;
    return 0;
}

static void check_out(void *user, unsigned index, void *local)
{
    (void)user, (void)local;
    dawdle();
    CHECK(census.indexes & 1U << index);
    census.indexes &= ~(1U << index);
}

static void open_growing(unsigned most_workers)
{
    census = (struct census){0};
    open_pool((rp_config){.workers = 1,
                          .max_workers = most_workers,
                          .idle_ns = IDLE_NS,
                          .capacity = 3,
                          .unordered = vary(2),
                          .worker_init = check_in,
                          .worker_exit = check_out});
}

static void submit_a_meeting(void)
{
    CHECK(submit_batch_of(wait_for_the_other_takers, oracle.takers, RP_FOREVER) == RP_OK);
}

SCENARIO(growth, jobs_that_wait_for_each_other_get_workers_which_then_leave, MEDIUM,
         ONE_CPU | SPINNING | WEAK)
{
    open_growing(2 + vary(2));
    census.refusals_left = pick(2);
    if (vary(2))
        await_rest();
    submit_a_meeting();
    await_rest();
    rp_stats stats;
    rp_pool_stats(oracle.pool, &stats);
    CHECK(stats.threads == 1 && __builtin_popcount(census.indexes) == 1);
    finish();
}

SCENARIO(growth, worker_that_leaves_strands_no_job, MEDIUM, ONE_CPU | WEAK)
{
    open_growing(2);
    set_racing(false);
    CHECK(submit(wait_at_gate) == RP_OK);
    tally_await(&oracle.started, 1);
    submit_one();
    tally_await(&oracle.ended, 1);
    set_racing(true);
    rp_sys_nap(IDLE_NS);
    submit_one();
    tally_await(&oracle.ended, 2);
    open_gate();
    finish();
}

SCENARIO(growth, late_or_childs_job_gets_a_worker, MEDIUM, ONE_CPU | WEAK)
{
    open_growing(2);
    bool in_child = pick(2);
    if (in_child)
        CHECK(open_child(&children[0], (rp_config){.capacity = 1}) == RP_OK);
    CHECK(submit(wait_for_the_other_takers) == RP_OK);
    rp_job job = {.fn = wait_for_the_other_takers, .not_before = pick(2) ? rp_in_ms(20) : RP_FOREVER};
    CHECK(submit_job_to(in_child ? &children[0] : &oracle, job, RP_FOREVER) == RP_OK);
    finish();
}

/* The drain cannot end unless the pool still grows. */
SCENARIO(growth, shutdown_or_destroy_races_a_new_worker, MEDIUM, ONE_CPU | WEAK)
{
    open_growing(2);
    submit_a_meeting();
    rp_sys_nap(pick(3) * NS_PER_MS);
    if (pick(2)) {
        CHECK(rp_pool_shutdown(oracle.pool, RP_FOREVER) == RP_OK);
        CHECK(census.indexes == 0);
    }
    destroy_pool();
    CHECK(census.indexes == 0);
    audit();
}

static int nap(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    rp_sys_nap((1 + vary(4)) * NS_PER_MS);
    return 0;
}

SCENARIO(growth, resizes_pauses_and_stops_race_it, RANDOM_ONLY, ONE_CPU | SPINNING | WEAK)
{
    open_growing(3);
    oracle.takers = MOST_THREADS;
    for (unsigned calls = 3 + vary(6); calls > 0; calls--) {
        unsigned call = vary(6);
        if (call == 0) {
            CHECK(rp_pool_resize(oracle.pool, 1 + vary(3)) == RP_OK);
        } else if (call == 1) {
            rp_sys_nap(vary(8) * NS_PER_MS);
        } else if (call == 2) {
            CHECK(rp_pool_pause(oracle.pool, RP_FOREVER) == RP_OK);
            rp_pool_resume(oracle.pool);
        } else {
            CHECK(submit(nap) == RP_OK);
        }
    }
    if (vary(2)) {
        CHECK(rp_pool_stop(oracle.pool, RP_FOREVER) == RP_OK);
        CHECK(census.indexes == 0);
    }
    finish();
}

static struct moment hook_ran_at;

static int note_start(void *user, unsigned index, void **local)
{
    (void)user, (void)index, (void)local;
    hook_ran_at = this_moment();
    return 0;
}

static void note_exit(void *user, unsigned index, void *local)
{
    note_start(user, index, &local);
}

SCENARIO(growth, create_and_shutdown_see_what_the_hooks_wrote, SMALL, WEAK)
{
    hook_ran_at = (struct moment){0};
    open_pool((rp_config){.workers = 1, .capacity = 1, .worker_init = note_start, .worker_exit = note_exit});
    CHECK(has_happened(hook_ran_at));
    hook_ran_at = (struct moment){0};
    CHECK(rp_pool_shutdown(oracle.pool, RP_FOREVER) == RP_OK);
    CHECK(has_happened(hook_ran_at));
    destroy_pool();
    audit();
}

SCENARIO(growth, adds_no_worker_for_a_job_that_one_is_on_its_way_to, MEDIUM, ONE_CPU | WEAK)
{
    open_growing(3);
    set_racing(false);
    /* An abandoned ticket would need a worker too. In a pause no worker looks at the ring, to abandon one. */
    CHECK(rp_pool_pause(oracle.pool, RP_FOREVER) == RP_OK);
    await_rest();
    CHECK(submit_batch_of(wait_at_gate, 2, RP_FOREVER) == RP_OK);
    rp_pool_resume(oracle.pool);
    set_racing(true);
    tally_await(&oracle.started, 2);
    rp_stats stats;
    rp_pool_stats(oracle.pool, &stats);
    CHECK(stats.threads == 2);
    open_gate();
    finish();
}

static int submit_once_let_through(rp_ctx *ctx, void *arg)
{
    wait_at_gate(ctx, arg);
    CHECK(submit(take_a_step) == RP_OK);
    return 0;
}

SCENARIO(growth, frozen_submitters_ticket_gets_a_worker_to_abandon_it, VAST, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .max_workers = 2, .idle_ns = IDLE_NS, .capacity = 1});
    CHECK(submit(submit_once_let_through) == RP_OK);
    tally_await(&oracle.started, 1);
    unsigned victim = spawn_freezable(submit_one);
    rp_sys_nap(NS_PER_US);
    open_gate();
    tally_await(&oracle.started, 2);
    thaw(victim);
    join(victim);
    finish();
}
