/* Pools with no workers, whose callers sleep in rp_pool_run or poll the descriptor. */
#include "scenarios/oracle.h"
#include "sync/room.h"
#include "sys/thread.h"

static void open_callers_pool(unsigned capacity, unsigned callers)
{
    open_pool((rp_config){.caller_driven = true, .capacity = capacity});
    oracle.takers = callers;
}

static void run_until_closed(void)
{
    int result;
    while ((result = rp_pool_run(oracle.pool, 1 + (int)vary(2), RP_FOREVER)) != RP_ECLOSED)
        CHECK(result >= 0);
}

static void poll_until_closed(void)
{
    int fd = rp_pool_fd(oracle.pool), result;
    do {
        await_readable(fd);
        result = rp_pool_run(oracle.pool, 1 + (int)vary(2), RP_NO_WAIT);
        CHECK(result >= 0 || result == RP_ETIMEDOUT || result == RP_ECLOSED);
    } while (result != RP_ECLOSED);
}

/* A descriptor that stays readable with nothing to run never lets things rest. */
static void rest_and_close(void)
{
    await_rest();
    check_all_ended();
    rp_pool_close(oracle.pool);
}

SCENARIO(caller, sleeping_caller_misses_no_job, SMALL, ONE_CPU | SPINNING | WEAK)
{
    open_callers_pool(1, 1);
    unsigned caller = spawn(run_until_closed);
    submit_one();
    rp_pool_close(oracle.pool);
    join(caller);
    finish();
}

SCENARIO(caller, descriptor_is_readable_while_a_job_waits, SMALL, ONE_CPU | WEAK)
{
    open_callers_pool(2, 1);
    unsigned caller = spawn(poll_until_closed);
    submit_two();
    rest_and_close();
    join(caller);
    finish();
}

static void run_one(void)
{
    CHECK(rp_pool_run(oracle.pool, 1, RP_FOREVER) == 1);
}

SCENARIO(caller, caller_that_leaves_passes_its_wake_on, SMALL, ONE_CPU | SPINNING | WEAK)
{
    open_callers_pool(2, 2);
    unsigned first = spawn(run_one), second = spawn(run_one);
    submit_two();
    join(first);
    join(second);
    finish();
}

SCENARIO(caller, descriptor_does_not_wait_for_a_woken_caller, SMALL, ONE_CPU | WEAK)
{
    open_callers_pool(3, 2);
    int fd = rp_pool_fd(oracle.pool);
    unsigned sleeper = spawn(run_one);
    await_rest();
    CHECK(submit(take_a_step) == RP_OK);
    unsigned own = rp_pool_run(oracle.pool, 1, RP_NO_WAIT) == 1;
    CHECK(submit(take_a_step) == RP_OK);
    /* A caller that has run its job lowers the descriptor for a moment. */
    CHECK(is_readable(fd) || oracle.started.count > own);
    join(sleeper);
    rp_pool_run(oracle.pool, 1, RP_NO_WAIT);
    finish();
}

SCENARIO(caller, descriptor_shows_a_job_that_comes_due, MEDIUM, ONE_CPU | WEAK)
{
    open_callers_pool(2, 1);
    unsigned caller = spawn(poll_until_closed);
    CHECK(submit_job((rp_job){.not_before = rp_in_ms(1)}, RP_FOREVER) == RP_OK);
    if (pick(2))
        rp_pool_close(oracle.pool);
    else
        rest_and_close();
    join(caller);
    finish();
}

SCENARIO(caller, shutdown_runs_a_racing_submit, SMALL, ANY_MACHINE)
{
    open_callers_pool(1, 1);
    unsigned submitter = spawn(submit_unless_closed);
    CHECK(rp_pool_shutdown(oracle.pool, RP_FOREVER) == RP_OK);
    unsigned ended = oracle.ended.count;
    join(submitter);
    CHECK(oracle.accepted == ended && oracle.discarded == 0);
    finish();
}

SCENARIO(caller, frozen_submitter_hides_no_job_from_the_descriptor, LONG, ONE_CPU | WEAK | FENCED)
{
    open_callers_pool(1 + pick(2), 1);
    unsigned caller = spawn(poll_until_closed), victim = spawn_freezable(submit_one);
    await_rest();
    submit_two();
    await_rest();
    check_all_ended();
    set_racing(false);
    thaw(victim);
    join(victim);
    rest_and_close();
    join(caller);
    finish();
}

SCENARIO(caller, run_that_never_waits_gets_past_a_frozen_front, VAST, ONE_CPU | WEAK)
{
    open_callers_pool(2, 1);
    set_racing(false);
    submit_two();
    unsigned victim = spawn_freezable(submit_one);
    await_rest();
    unsigned other = spawn(submit_one);
    await_rest();
    for (int i = 0; i < 3; i++) {
        rp_pool_run(oracle.pool, 4, RP_NO_WAIT);
        await_rest();
        rp_sys_nap(ROOM_RECHECK_NS);
    }
    join(other);
    thaw(victim);
    join(victim);
    rp_pool_run(oracle.pool, 4, RP_NO_WAIT);
    finish();
}

static void submit_a_few(void)
{
    for (int i = 0; i < 3; i++) {
        if (vary(2))
            submit_unless_closed();
        else
            submit_job((rp_job){.key = "key", .not_before = vary(2) ? rp_in_ms(1) : RP_FOREVER}, RP_FOREVER);
    }
}

SCENARIO(caller, pollers_and_sleepers_share_the_jobs, RANDOM_ONLY, ANY_MACHINE)
{
    open_callers_pool(1 + vary(3), 3);
    unsigned poller = spawn(poll_until_closed);
    unsigned other = spawn(vary(2) ? poll_until_closed : run_until_closed);
    unsigned submitter = spawn(submit_a_few);
    submit_a_few();
    unsigned how = vary(4);
    if (how == 0)
        rest_and_close();
    else if (how == 1)
        rp_pool_close(oracle.pool);
    else
        CHECK((how == 2 ? rp_pool_shutdown : rp_pool_stop)(oracle.pool, RP_FOREVER) == RP_OK);
    join(poller);
    join(other);
    join(submitter);
    finish();
}
