/* Submits from jobs: RP_EDEADLK when no room could come until they returned, and only then. */
#include "scenarios/oracle.h"

static unsigned refusals;

static void note(int result)
{
    CHECK(result == RP_OK || result == RP_EDEADLK);
    refusals += result == RP_EDEADLK;
}

static void open_counting(rp_config config)
{
    refusals = 0;
    open_pool(config);
}

static int submit_two_with_the_key(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    for (int i = 0; i < 2; i++)
        note(submit_job((rp_job){.key = "key"}, RP_FOREVER));
    return 0;
}

SCENARIO(deadlock, room_is_all_behind_the_submitters_own_key, MEDIUM, ONE_CPU | WEAK)
{
    bool by_key = pick(2);
    open_counting(
        (rp_config){.workers = 2, .capacity = by_key ? 4 : 1, .key_capacity = by_key, .unordered = vary(2)});
    CHECK(submit_job((rp_job){.fn = submit_two_with_the_key, .key = "key"}, RP_FOREVER) == RP_OK);
    finish();
    CHECK(refusals == 1);
}

/* The job blocks while a plain job holds the room, and the room then goes to a job that needs its key. */
static int submit_two_plain(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    note(submit(NULL));
    note(submit(NULL));
    return 0;
}

SCENARIO(deadlock, another_submitter_closes_the_cycle, MEDIUM, ONE_CPU | WEAK)
{
    open_counting((rp_config){.workers = 2, .capacity = 1, .unordered = vary(2)});
    CHECK(submit_job((rp_job){.fn = submit_two_plain, .key = "key"}, RP_FOREVER) == RP_OK);
    CHECK(submit_job((rp_job){.key = "key"}, RP_FOREVER) == RP_OK);
    SOMETIMES(refusals > 0);
    finish();
}

static int meet_and_submit(rp_ctx *ctx, void *arg)
{
    tally_await(&oracle.started, 2);
    return submit_two_with_the_key(ctx, arg);
}

SCENARIO(deadlock, two_jobs_block_at_once_beside_an_idle_worker, LONG, ONE_CPU | WEAK)
{
    open_counting((rp_config){.workers = 3, .capacity = 1});
    CHECK(submit_job((rp_job){.fn = meet_and_submit, .key = "other"}, RP_FOREVER) == RP_OK);
    CHECK(submit_job((rp_job){.fn = meet_and_submit, .key = "key"}, RP_FOREVER) == RP_OK);
    finish();
    CHECK(refusals > 0);
}

SCENARIO(deadlock, none_is_reported_while_another_worker_can_make_room, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    bool grows = pick(2);
    open_counting(
        (rp_config){.workers = 2 - grows, .max_workers = 2 * grows, .capacity = 1, .unordered = vary(2)});
    CHECK(submit_job((rp_job){.fn = submit_two_plain, .key = "other"}, RP_FOREVER) == RP_OK);
    CHECK(submit_job((rp_job){.key = "key", .not_before = vary(2) ? rp_in_ms(1) : RP_FOREVER}, RP_FOREVER) ==
          RP_OK);
    finish();
    CHECK(refusals == 0);
}

static int submit_and_run(rp_ctx *ctx, void *arg)
{
    (void)arg;
    note(submit(submit_two_plain));
    int result = rp_pool_run(rp_ctx_pool(ctx), 1, RP_NO_WAIT);
    CHECK(result >= 0 || result == RP_ETIMEDOUT);
    return 0;
}

SCENARIO(deadlock, hand_off_job_runs_its_own_submit, MEDIUM, ONE_CPU | WEAK)
{
    open_counting((rp_config){.workers = 2, .handoff = true});
    CHECK(submit(submit_and_run) == RP_OK);
    finish();
    SOMETIMES(refusals > 0);
}

static int fill_the_child(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    note(submit_to(&children[0], NULL));
    note(submit_to(&children[0], NULL));
    return 0;
}

/* Either the job holds the child's only place, or it holds the family's only worker. */
SCENARIO(deadlock, room_needs_the_submitters_place_in_a_family, MEDIUM, ONE_CPU | WEAK)
{
    unsigned workers = 1 + pick(2), in_child = pick(2);
    open_counting((rp_config){.workers = workers, .capacity = 1});
    CHECK(open_child(&children[0], (rp_config){.workers = 1, .capacity = 1}) == RP_OK);
    CHECK(submit_to(in_child ? &children[0] : &oracle, fill_the_child) == RP_OK);
    finish();
    CHECK(refusals == (in_child || workers == 1));
}

static int submit_two_in_order(rp_ctx *ctx, void *arg)
{
    (void)arg;
    for (int i = 0; i < 2; i++)
        note(submit_job((rp_job){.group = rp_ctx_group(ctx)}, RP_FOREVER));
    return 0;
}

/* A job that has run takes its room again while it waits for its turn. */
SCENARIO(deadlock, room_is_all_behind_the_submitters_turn, MEDIUM, ONE_CPU | WEAK)
{
    open_counting((rp_config){.workers = 2, .capacity = 1});
    CHECK(rp_group_create(&oracle.ordered_group, NULL, RP_ORDERED) == RP_OK);
    CHECK(submit_job((rp_job){.fn = submit_two_in_order, .group = oracle.ordered_group}, RP_FOREVER) ==
          RP_OK);
    finish();
    rp_group_release(oracle.ordered_group);
    SOMETIMES(refusals > 0);
}

static int split_and_submit(rp_ctx *ctx, void *arg)
{
    return rp_join(ctx, take_a_step, arg, submit_two_plain, arg);
}

/* If the part is stolen, one worker blocks in it and the other waits for it. */
SCENARIO(deadlock, split_waits_for_a_part_that_blocks, MEDIUM, ONE_CPU | WEAK)
{
    open_counting((rp_config){.workers = 2, .capacity = 1});
    CHECK(submit(split_and_submit) == RP_OK);
    finish();
    SOMETIMES(refusals > 0);
}

static void submit_from_done(void *arg, const rp_outcome *outcome)
{
    (void)outcome;
    submit_two_with_the_key(NULL, arg);
}

SCENARIO(deadlock, callback_still_holds_its_key, MEDIUM, ONE_CPU | WEAK)
{
    open_counting((rp_config){.workers = 1 + pick(2), .capacity = 1});
    CHECK(submit_job((rp_job){.done = submit_from_done, .key = "key"}, RP_FOREVER) == RP_OK);
    finish();
    CHECK(refusals == 1);
}
