/* Idle workers: every source of work must reach one, however it became runnable. */
#include "scenarios/oracle.h"

SCENARIO(wake, batch_reaches_every_sleeping_worker, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    open_pool((rp_config){.workers = 3, .capacity = 3});
    await_rest();
    CHECK(submit_batch_of(wait_for_the_other_takers, 3, RP_NO_WAIT) == RP_OK);
    finish();
}

static void submit_any_kind_that_waits(void)
{
    static const char *const keys[MOST_THREADS] = {"0", "1", "2", "3", "4", "5", "6", "7"};
    unsigned kind = pick(3);
    rp_job job = {.fn = wait_for_the_other_takers,
                  .key = kind == 1 ? keys[this_thread()] : NULL,
                  .not_before = kind == 2 ? rp_in_ms(1) : RP_FOREVER};
    CHECK((kind == 0 ? submit(job.fn) : submit_job(job, RP_FOREVER)) == RP_OK);
}

SCENARIO(wake, jobs_of_any_two_kinds_reach_two_workers, LONG, ONE_CPU | SPINNING | WEAK)
{
    open_pool((rp_config){.workers = 2, .capacity = 2});
    if (vary(2))
        await_rest();
    unsigned other = spawn(submit_any_kind_that_waits);
    submit_any_kind_that_waits();
    join(other);
    finish();
}

static int wait_for_three_starts(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    tally_await(&oracle.started, 3);
    return 0;
}

/* The first job's worker makes a job runnable, and then may take the plain one in its place. */
SCENARIO(wake, freed_key_or_retry_reaches_a_second_worker, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    open_pool((rp_config){.workers = 2, .capacity = 3});
    if (pick(2)) {
        CHECK(submit_job((rp_job){.fn = fail_once, .retry = &at_once}, RP_FOREVER) == RP_OK);
    } else {
        CHECK(submit_job((rp_job){.key = "key"}, RP_FOREVER) == RP_OK);
        CHECK(submit_job((rp_job){.fn = wait_for_three_starts, .key = "key"}, RP_FOREVER) == RP_OK);
    }
    CHECK(submit(wait_for_three_starts) == RP_OK);
    finish();
}

/* The key's worker may swap its next job for the due one, and then wakes nobody itself. */
SCENARIO(wake, freed_key_behind_a_due_job_reaches_a_second_worker, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    open_pool((rp_config){.workers = 2, .capacity = 3, .unordered = vary(2)});
    set_racing(false);
    CHECK(submit_job((rp_job){.fn = wait_at_gate, .key = "key"}, RP_FOREVER) == RP_OK);
    CHECK(submit_job((rp_job){.fn = wait_for_three_starts, .key = "key"}, RP_FOREVER) == RP_OK);
    await_rest();
    set_racing(true);
    CHECK(submit_job((rp_job){.fn = wait_for_three_starts, .not_before = rp_in_ms(1)}, RP_FOREVER) == RP_OK);
    open_gate();
    finish();
}

SCENARIO(wake, timers_due_together_reach_as_many_workers, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 2 + vary(2), .capacity = 3});
    rp_job job = {.fn = wait_for_the_other_takers, .not_before = rp_in_ms(1)};
    for (unsigned i = 0; i < oracle.takers; i++)
        CHECK(submit_job(job, RP_FOREVER) == RP_OK);
    finish();
}

static int submit_and_await_a_job(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    CHECK((pick(2) ? submit(NULL) : submit_job((rp_job){.key = "key"}, RP_FOREVER)) == RP_OK);
    tally_await(&oracle.ended, 1);
    return 0;
}

SCENARIO(wake, job_of_a_worker_that_then_blocks_reaches_another, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    open_pool((rp_config){.workers = 2, .capacity = 2, .unordered = pick(2)});
    CHECK(submit(submit_and_await_a_job) == RP_OK);
    finish();
}

static void help_briefly(void)
{
    int result = rp_pool_run(oracle.pool, 1, rp_in_ms(1));
    CHECK(result >= 0 || result == RP_ETIMEDOUT);
}

SCENARIO(wake, helper_that_times_out_takes_no_wake_with_it, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 2});
    oracle.takers = 2;
    unsigned helper = spawn(help_briefly);
    submit_two();
    join(helper);
    finish();
}

/* A wait that returns must not depend on a worker going idle, since it may go on to a job that blocks. */
SCENARIO(wake, wait_for_a_group_or_name_ends_while_its_worker_goes_on, SMALL, ONE_CPU | WEAK)
{
    rp_group *group;
    CHECK(rp_group_create(&group, NULL, 0) == RP_OK);
    open_pool((rp_config){.workers = 1, .capacity = 2, .unordered = vary(2)});
    register_name("name");
    CHECK(submit_job((rp_job){.name = "name", .group = group}, RP_FOREVER) == RP_OK);
    CHECK(submit(wait_at_gate) == RP_OK);
    if (oracle.config.unordered)
        open_gate(); /* that job may have come first */
    CHECK((pick(2) ? rp_group_wait(group, RP_FOREVER) : rp_unregister(oracle.pool, "name", RP_FOREVER)) ==
          RP_OK);
    CHECK(oracle.ended.count > 0);
    rp_group_release(group);
    open_gate();
    finish();
}

static int keep_the_key_busy(rp_ctx *ctx, void *plain_jobs)
{
    rp_job next = {.fn = keep_the_key_busy, .arg = plain_jobs, .key = "key"};
    dawdle();
    if (oracle.ended.count < *(const unsigned *)plain_jobs)
        CHECK(rp_submit_job(rp_ctx_pool(ctx), &next, RP_NO_WAIT) == RP_OK);
    return 0;
}

/* The keyed jobs go on until the plain job behind the frozen submitter has run. */
SCENARIO(wake, keyed_traffic_does_not_starve_jobs_behind_a_frozen_submitter, LONG, ONE_CPU | WEAK | FENCED)
{
    static unsigned plain_jobs = 2;
    open_pool((rp_config){.workers = 1, .capacity = 5, .unordered = pick(2)});
    set_racing(false);
    occupy_workers(1);
    rp_job keyed = {.fn = keep_the_key_busy, .arg = &plain_jobs, .key = "key"};
    CHECK(rp_submit_job(oracle.pool, &keyed, RP_NO_WAIT) == RP_OK);
    unsigned victim = spawn_freezable(submit_one);
    await_rest();
    submit_one();
    plain_jobs = oracle.accepted;
    set_racing(true);
    open_gate();
    await_rest();
    set_racing(false);
    check_all_ended();
    thaw(victim);
    join(victim);
    destroy_pool();
    audit();
}
