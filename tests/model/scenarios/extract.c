/* Taking jobs out of the middle of a pool's ring, while others go in and come out. */
#include "scenarios/oracle.h"
#include "sys/thread.h"

enum {
    GRACE_NS = 8000000 /* as in lane/reaper.c */
};

static rp_token *token;

static void open_with_token(rp_config config)
{
    CHECK(rp_token_create(&token, NULL, RP_FOREVER) == RP_OK);
    open_pool(config);
    set_racing(false);
}

static void submit_cancellable(void)
{
    CHECK(submit_job((rp_job){.token = token}, RP_FOREVER) == RP_OK);
}

static void cancel_and_release(void)
{
    rp_token_cancel(token);
    rp_token_release(token);
}

/* The workers come back just as the service thread locks the head. */
SCENARIO(extract, workers_meet_the_locked_head_and_miss_no_job, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    open_with_token((rp_config){.workers = 1 + vary(2), .capacity = 5, .timing = vary(2)});
    occupy_workers(oracle.takers);
    submit_one();
    CHECK(submit_job((rp_job){.key = pick(2) ? "key" : NULL}, RP_FOREVER) == RP_OK);
    submit_cancellable();
    submit_one();
    cancel_and_release();
    set_racing(true);
    rp_sys_nap(GRACE_NS + 200 * (int64_t)vary(8));
    open_gate();
    submit_one();
    finish();
    CHECK(oracle.discarded == 1);
}

/* The search abandons the victim's ticket, behind a job that no worker takes, and extracts nothing after it.
 */
SCENARIO(extract, ticket_that_a_search_abandons_gives_back_its_room, VAST, ONE_CPU | WEAK | FENCED)
{
    ring_knobs.spare_slots = 4;
    open_with_token((rp_config){.workers = 1, .capacity = 3});
    occupy_workers(1);
    submit_one();
    submit_cancellable();
    set_racing(true);
    unsigned victim = spawn_freezable(submit_one);
    await_rest();
    cancel_and_release();
    tally_await(&oracle.ended, 1);
    thaw(victim);
    join(victim);
    CHECK(try_submit(NULL) == RP_OK);
    CHECK(try_submit(NULL) == RP_EFULL);
    open_gate();
    finish();
}

SCENARIO(extract, dead_job_behind_a_frozen_submitter_leaves, VAST, ONE_CPU | WEAK | FENCED)
{
    ring_knobs.spare_slots = 4;
    open_with_token((rp_config){.workers = 1, .capacity = 4});
    occupy_workers(1);
    submit_one();
    set_racing(true);
    unsigned victim = spawn_freezable(submit_one);
    await_rest();
    for (unsigned left = pick(2); left > 0; left--)
        submit_one();
    submit_cancellable();
    cancel_and_release();
    tally_await(&oracle.ended, 1);
    thaw(victim);
    join(victim);
    while (oracle.accepted < 2 + oracle.capacity) /* The dead job's room is free, and no more than that. */
        CHECK(try_submit(NULL) == RP_OK);
    CHECK(try_submit(NULL) == RP_EFULL);
    open_gate();
    finish();
}

static unsigned late_place;

static void note_place(void *arg, const rp_outcome *outcome)
{
    (void)arg, (void)outcome;
    late_place = oracle.discarded;
}

/* A late job's place among the ring's is a ticket, and those move. A discard goes strictly by age. */
SCENARIO(extract, late_job_keeps_its_place_among_the_jobs_that_move, SMALL, ONE_CPU)
{
    unsigned dead_before = pick(3), dead_after = pick(3);
    open_with_token((rp_config){.workers = 1, .capacity = 9});
    occupy_workers(1);
    oracle.takers++;
    submit_one();
    for (unsigned i = 0; i < dead_before; i++)
        submit_cancellable();
    submit_one();
    CHECK(submit_job((rp_job){.not_before = rp_in_ms(1), .done = note_place}, RP_FOREVER) == RP_OK);
    await_rest();
    submit_two();
    for (unsigned i = 0; i < dead_after; i++)
        submit_cancellable();
    cancel_and_release();
    await_rest();
    CHECK(discard_from(&oracle, 5) == 5 && late_place == dead_before + dead_after + 3);
    open_gate();
    finish();
}

static struct tally may_wait;

static int wait_for_a_child_and_then_at_the_gate(rp_ctx *ctx, void *arg)
{
    rp_group *group;
    tally_await(&may_wait, 1);
    CHECK(rp_group_create(&group, NULL, 0) == RP_OK);
    CHECK(submit_job((rp_job){.group = group}, RP_FOREVER) == RP_OK);
    CHECK(rp_group_wait(group, RP_FOREVER) == RP_OK);
    rp_group_release(group);
    return wait_at_gate(ctx, arg);
}

/* The child leaves between the two steps of a reaping, and the dead job moves up over an abandoned ticket
 * too.
 */
SCENARIO(extract, reaping_follows_a_dead_job_that_a_waiter_has_moved, VAST, ONE_CPU | WEAK)
{
    may_wait = (struct tally){0};
    ring_knobs.spare_slots = 4;
    open_with_token((rp_config){.workers = 1, .capacity = 4});
    CHECK(submit(wait_for_a_child_and_then_at_the_gate) == RP_OK);
    submit_cancellable();
    await_rest();
    cancel_and_release();
    rp_sys_nap(NS_PER_MS);
    set_racing(true);
    unsigned victim = spawn_freezable(submit_one);
    rp_sys_nap(NS_PER_MS);
    tally_add(&may_wait);
    await_rest();
    CHECK(oracle.discarded == 1);
    thaw(victim);
    join(victim);
    submit_one();
    open_gate();
    finish();
}
