/* Plain jobs into an open pool: publishing, abandoning, the bound, and sleeping on both sides. */
#include "scenarios/oracle.h"

SCENARIO(submit, worker_going_to_sleep_misses_no_job, SMALL, ANY_MACHINE)
{
    open_pool((rp_config){.workers = 1, .capacity = 2});
    submit_one();
    tally_await(&oracle.ended, 1);
    submit_one();
    finish();
}

SCENARIO(submit, two_submitters_publish_out_of_order, SMALL, ANY_MACHINE)
{
    open_pool((rp_config){.workers = 1, .capacity = 2});
    unsigned other = spawn(submit_one);
    submit_one();
    join(other);
    finish();
}

SCENARIO(submit, blocked_submitter_gets_the_freed_slot, SMALL, ANY_MACHINE)
{
    open_pool((rp_config){.workers = 1, .capacity = 1});
    submit_two();
    finish();
}

SCENARIO(submit, batch_keeps_its_order_when_abandoned, SMALL, ANY_MACHINE)
{
    ring_knobs.spare_slots = 3;
    open_pool((rp_config){.workers = 1, .capacity = 4});
    submit_one();
    CHECK(submit_batch(3, RP_NO_WAIT) == RP_OK);
    finish();
}

SCENARIO(submit, two_jobs_that_wait_for_each_other_both_run, SMALL, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 2, .capacity = 2});
    CHECK(submit(wait_for_the_other_takers) == RP_OK && submit(wait_for_the_other_takers) == RP_OK);
    finish();
}

SCENARIO(submit, wake_is_passed_along_three_workers, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    open_pool((rp_config){.workers = 3, .capacity = 1 + vary(3)});
    for (int i = 0; i < 3; i++)
        CHECK(submit(wait_for_the_other_takers) == RP_OK);
    finish();
}

static void try_batch(void)
{
    int result = submit_batch(2, RP_NO_WAIT);
    CHECK(result == RP_OK || result == RP_EFULL);
}

SCENARIO(submit, exactly_capacity_is_accepted_under_a_race, SMALL, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 1 + pick(3)});
    set_racing(false);
    occupy_workers(1);
    set_racing(true);
    unsigned other = spawn(try_batch);
    try_one();
    try_one();
    join(other);
    set_racing(false);
    CHECK(oracle.accepted == 1 + oracle.capacity);
    open_gate();
    finish();
}

SCENARIO(submit, abandoned_ticket_does_not_make_it_full, SMALL, WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 2});
    unsigned other = spawn(try_one);
    try_one();
    tally_await(&oracle.ended, 1);
    try_one();
    join(other);
    finish();
}

SCENARIO(submit, full_ring_that_is_closed_says_closed, SMALL, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 1});
    occupy_workers(1);
    submit_one();
    CHECK(try_submit(NULL) == RP_EFULL);
    rp_pool_close(oracle.pool);
    CHECK(try_submit(NULL) == RP_ECLOSED && submit(NULL) == RP_ECLOSED);
    open_gate();
    finish();
}

static void submit_three_in_turn(void)
{
    for (int i = 0; i < 3; i++) {
        submit_one();
        tally_await(&oracle.ended, oracle.accepted);
    }
}

/* The tail that a submitter has read may be far behind the head when it reads that. */
SCENARIO(submit, ring_that_moves_on_meanwhile_is_not_full, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 2});
    set_racing(false);
    submit_two();
    tally_await(&oracle.ended, 2);
    set_racing(true);
    unsigned other = spawn(submit_three_in_turn);
    CHECK(try_submit(NULL) == RP_OK);
    join(other);
    finish();
}

/* Less than half the capacity comes free, and no other job ends until the submitter has had it. */
SCENARIO(submit, blocked_submitter_gets_a_lone_free_slot, SMALL, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 3});
    CHECK(submit(wait_at_gate) == RP_OK);
    CHECK(submit_batch(3, RP_FOREVER) == RP_OK);
    open_gate();
    finish();
}

SCENARIO(submit, several_blocked_submitters_all_get_in, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    ring_knobs.spare_slots = 3;
    open_pool((rp_config){.workers = 1, .capacity = 1});
    unsigned first = spawn(submit_one), second = spawn(submit_one);
    submit_one();
    join(first);
    join(second);
    finish();
}

SCENARIO(submit, hand_off_admits_one_job_for_each_worker, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1 + vary(2), .handoff = true});
    unsigned other = spawn(submit_one);
    submit_one();
    try_one();
    join(other);
    finish();
}

static int submit_children(rp_ctx *ctx, void *arg)
{
    (void)ctx;
    (void)arg;
    for (int i = 0; i < 2; i++) {
        int result = submit(NULL);
        CHECK(result == RP_OK || result == RP_EDEADLK);
    }
    return 0;
}

SCENARIO(submit, jobs_that_submit_never_all_block, MEDIUM, ONE_CPU | WEAK)
{
    ring_knobs.spare_slots = 3;
    open_pool((rp_config){.workers = 2, .capacity = 1});
    CHECK(submit(submit_children) == RP_OK && submit(submit_children) == RP_OK);
    finish();
}

SCENARIO(submit, blocked_job_notices_the_last_other_worker_leave, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 2, .capacity = 1});
    CHECK(submit(submit_children) == RP_OK);
    tally_await(&oracle.started, 1);
    CHECK(rp_pool_resize(oracle.pool, 1) == RP_OK);
    finish();
}

static void submit_every_way(void)
{
    for (int i = 0; i < 5; i++) {
        unsigned way = vary(5);
        if (way == 0)
            try_one();
        else if (way == 1)
            try_batch();
        else if (way == 2)
            CHECK(submit_batch(2, RP_FOREVER) == RP_OK);
        else if (way == 3)
            submit_batch(1, rp_in_ms(1 + vary(3)));
        else
            submit_one();
    }
}

SCENARIO(submit, crowd_runs_several_laps, RANDOM_ONLY, ANY_MACHINE)
{
    ring_knobs.spare_slots = 6; /* three submitters, each with a batch of two */
    open_pool((rp_config){.workers = 1 + vary(3),
                          .capacity = 1 + vary(4),
                          .capacity_counts_running = vary(4) == 1,
                          .timing = vary(4) == 1});
    unsigned first = spawn(submit_every_way), second = spawn(submit_every_way);
    submit_every_way();
    join(first);
    join(second);
    finish();
}
