/* Ordered groups, whose turns the oracle checks, and the descriptor of a group. */
#include "scenarios/oracle.h"

static void open_ordered(unsigned workers, unsigned capacity, unsigned flags)
{
    open_pool((rp_config){.workers = workers, .capacity = capacity, .unordered = vary(2)});
    CHECK(rp_group_create(&oracle.ordered_group, NULL, RP_ORDERED | flags) == RP_OK);
}

static void end_slowly(void *arg, const rp_outcome *outcome)
{
    (void)arg, (void)outcome;
    dawdle();
}

static int submit_in_order(rp_job job)
{
    job.group = oracle.ordered_group;
    job.done = end_slowly;
    return submit_job(job, RP_FOREVER);
}

static void wait_and_finish(int result)
{
    CHECK(rp_group_wait(oracle.ordered_group, RP_FOREVER) == RP_OK);
    check_all_ended();
    CHECK(rp_group_result(oracle.ordered_group) == result);
    rp_group_release(oracle.ordered_group);
    finish();
}

SCENARIO(ordered, turn_is_passed_while_the_next_job_ends, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    open_ordered(2, 1 + pick(3), 0);
    CHECK(submit_in_order((rp_job){.fn = wait_for_the_other_takers}) == RP_OK);
    for (int i = 0; i < 2; i++)
        CHECK(submit_in_order((rp_job){0}) == RP_OK);
    wait_and_finish(0);
}

static void submit_two_in_order(void)
{
    for (int i = 0; i < 2; i++) {
        int result = submit_in_order((rp_job){0});
        CHECK(result == RP_OK || result == RP_ECLOSED);
    }
}

/* A submit that blocks or is refused must leave no gap in the turns. */
SCENARIO(ordered, two_submitters_race_for_room_and_turns, LONG, ONE_CPU | WEAK)
{
    open_ordered(1 + vary(2), 1 + vary(2), 0);
    unsigned other = spawn(submit_two_in_order);
    int result = submit_job((rp_job){.group = oracle.ordered_group}, pick(2) ? RP_NO_WAIT : RP_FOREVER);
    CHECK(result == RP_OK || result == RP_EFULL);
    if (pick(2))
        rp_pool_close(oracle.pool);
    join(other);
    wait_and_finish(0);
}

static int fail_otherwise(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    return JOB_ERROR + 1;
}

SCENARIO(ordered, result_is_that_of_a_serial_loop, MEDIUM, ONE_CPU | WEAK)
{
    open_ordered(2, 3, RP_CANCEL_ON_FAILURE);
    CHECK(submit_in_order((rp_job){.fn = fail_once, .not_before = vary(2) ? rp_in_ms(1) : RP_FOREVER}) ==
          RP_OK);
    int result = submit_in_order((rp_job){.fn = fail_otherwise});
    CHECK(result == RP_OK || result == RP_ECANCELED);
    wait_and_finish(JOB_ERROR);
}

SCENARIO(ordered, discarded_job_ends_in_its_turn, MEDIUM, ONE_CPU | WEAK)
{
    open_ordered(1 + vary(2), 3, 0);
    oracle.takers = MOST_THREADS;
    CHECK(submit_in_order((rp_job){.fn = wait_at_gate}) == RP_OK);
    tally_await(&oracle.started, 1);
    CHECK(submit_in_order((rp_job){.not_before = {NEVER}}) == RP_OK && submit_in_order((rp_job){0}) == RP_OK);
    unsigned opener = spawn(open_gate), how = pick(3);
    if (how == 0)
        rp_group_cancel(oracle.ordered_group);
    else if (how == 1)
        rp_pool_cancel(oracle.pool);
    else
        CHECK(rp_pool_stop(oracle.pool, RP_FOREVER) == RP_OK);
    join(opener);
    wait_and_finish(RP_ECANCELED);
}

SCENARIO(ordered, groups_descriptor_follows_its_last_job_and_its_next, SMALL, ONE_CPU | WEAK)
{
    rp_group *group;
    CHECK(rp_group_create(&group, NULL, pick(2) ? RP_ORDERED : 0) == RP_OK);
    open_pool((rp_config){.workers = 1, .capacity = 2});
    CHECK(submit_job((rp_job){.group = group}, RP_FOREVER) == RP_OK);
    int fd = rp_group_fd(group);
    tally_await(&oracle.started, 1);
    CHECK(submit_job((rp_job){.fn = wait_at_gate, .group = group}, RP_FOREVER) == RP_OK);
    CHECK(!is_readable(fd));
    open_gate();
    await_readable(fd);
    CHECK(rp_group_wait(group, RP_NO_WAIT) == RP_OK);
    check_all_ended();
    rp_group_release(group);
    finish();
}
