/* A job with `after` against its groups' last jobs, a new job, a cancel and a discard; and a subscription. */
#include "scenarios/tracked.h"

#include <ringpool/latch.h>

#include <stdlib.h>

enum {
    DEPENDENT = 2
};

static rp_group *groups[2];
static rp_token *token;

static void create_groups(void)
{
    for (unsigned i = 0; i < 2; i++)
        CHECK(rp_group_create(&groups[i], NULL, 0) == RP_OK);
    CHECK(rp_token_create(&token, NULL, RP_FOREVER) == RP_OK);
}

static void release_groups(void)
{
    rp_group_release(groups[0]);
    rp_group_release(groups[1]);
    rp_token_release(token);
}

static void open_with_groups(unsigned workers)
{
    create_groups();
    open_tracked((rp_config){.workers = workers, .capacity = 4, .unordered = vary(2)});
}

static int follow_first(rp_ctx *ctx, void *job)
{
    CHECK(has_ended(&tracked[0]));
    return run_tracked(ctx, job);
}

static int follow_both(rp_ctx *ctx, void *job)
{
    CHECK(has_ended(&tracked[1]));
    return follow_first(ctx, job);
}

static rp_job dependent(rp_job_fn fn, size_t count)
{
    return (rp_job){.fn = fn,
                    .after = groups,
                    .after_count = count,
                    .key = vary(2) ? "key" : NULL,
                    .not_before = vary(3) == 2 ? rp_in_ms(1) : (rp_deadline){0}};
}

SCENARIO(after, submit_races_the_groups_last_jobs, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    bool is_one_group = pick(2), fails = pick(2);
    open_with_groups(2);
    CHECK(track(0, (rp_job){.group = groups[0], .key = vary(2) ? "key" : NULL}) == RP_OK);
    CHECK(track(1, (rp_job){.fn = fails ? fail_tracked : run_tracked, .group = groups[!is_one_group]}) ==
          RP_OK);
    CHECK(track(DEPENDENT, dependent(follow_both, 2)) == RP_OK);
    release_groups();
    finish_tracked();
    CHECK(tracked[DEPENDENT].result == (fails ? RP_ECANCELED : 0));
}

static void join_the_group(void)
{
    CHECK(track(1, (rp_job){.group = groups[0]}) == RP_OK);
}

SCENARIO(after, new_job_races_the_last_ones_ending, MEDIUM, ONE_CPU | WEAK)
{
    open_with_groups(1 + vary(2));
    CHECK(track(0, (rp_job){.group = groups[0]}) == RP_OK);
    unsigned joiner = spawn(join_the_group);
    CHECK(track(DEPENDENT, dependent(follow_first, 1)) == RP_OK);
    join(joiner);
    release_groups();
    finish_tracked();
}

static int add_to_the_group(rp_ctx *ctx, void *job)
{
    CHECK(track(1, (rp_job){.group = groups[0]}) == RP_OK);
    return run_tracked(ctx, job);
}

SCENARIO(after, job_that_the_last_one_adds_is_waited_for, MEDIUM, ONE_CPU | WEAK)
{
    open_with_groups(2);
    CHECK(track(0, (rp_job){.fn = add_to_the_group, .group = groups[0]}) == RP_OK);
    CHECK(track(DEPENDENT, dependent(follow_both, 1)) == RP_OK);
    finish_tracked();
    release_groups();
}

static void cancel_token(void)
{
    rp_token_cancel(token);
}

static void cancel_pool(void)
{
    rp_pool_cancel(pool);
}

SCENARIO(after, cancel_races_the_submit_while_the_group_goes_on, MEDIUM, ONE_CPU | WEAK)
{
    open_with_groups(1);
    hold_a_worker((rp_job){.group = groups[0]});
    unsigned canceller = spawn(pick(2) ? cancel_token : cancel_pool);
    /* Four edges get memory from malloc, so the explorer sees one that is used after the job has gone. */
    rp_group *twice[] = {groups[0], groups[1], groups[0], groups[1]};
    rp_job job = dependent(NULL, vary(2) ? 4 : 2);
    job.after = twice;
    job.token = token;
    bool is_accepted = track(DEPENDENT, job) == RP_OK;
    SOMETIMES(is_accepted);
    tally_await(&tracked[DEPENDENT].ended, is_accepted);
    release_tracked();
    join(canceller);
    finish_tracked();
    release_groups();
    CHECK(tracked[DEPENDENT].runs == 0);
}

SCENARIO(after, cancel_or_discard_races_the_groups_end, MEDIUM, ONE_CPU | WEAK)
{
    open_with_groups(1 + vary(2));
    hold_a_worker((rp_job){.group = groups[0], .key = vary(2) ? "key" : NULL});
    rp_job job = dependent(NULL, 2);
    job.token = token;
    CHECK(track(DEPENDENT, job) == RP_OK);
    release_tracked();
    unsigned how = pick(3);
    size_t discarded = how == 0 ? rp_pool_discard(pool, 1) : 0;
    if (how == 1)
        rp_token_cancel(token);
    CHECK(how != 2 || rp_pool_stop(pool, RP_FOREVER) == RP_OK);
    release_groups();
    finish_tracked();
    CHECK(how != 0 || tracked[DEPENDENT].runs == !discarded);
    SOMETIMES(discarded == 1);
    SOMETIMES(tracked[DEPENDENT].runs == 1);
}

/* The job is on its way from its groups to its key's line, which the reaper looks through later. */
SCENARIO(after, cancel_races_the_joining_of_a_held_key, LONG, ONE_CPU | WEAK)
{
    open_with_groups(2);
    set_racing(false);
    hold_a_worker((rp_job){.key = "key"});
    set_racing(true);
    CHECK(track(0, (rp_job){.group = groups[0]}) == RP_OK);
    rp_job job = {.after = groups, .after_count = 1, .key = "key", .token = token};
    CHECK(track(DEPENDENT, job) == RP_OK);
    rp_token_cancel(token);
    await_rest();
    for (unsigned i = 0; i < 4; i++) /* Its room is free, though its callbacks must wait. */
        CHECK(rp_submit_job(pool, &(rp_job){.fn = run_tracked, .arg = &tracked[3], .not_before = {NEVER}},
                            RP_NO_WAIT) == RP_OK);
    CHECK(rp_pool_discard(pool, 4) == 4);
    release_tracked();
    release_groups();
    finish_tracked();
}

/* The other pool's worker releases the job, and is still telling this pool when the job has ended. */
SCENARIO(after, other_pools_job_races_a_destroy, MEDIUM, ONE_CPU | WEAK)
{
    rp_pool *other;
    bool is_driven = pick(2);
    create_groups();
    CHECK(rp_pool_create(&other, &(rp_config){.workers = 1, .capacity = 1}) == RP_OK);
    open_tracked((rp_config){.workers = !is_driven, .caller_driven = is_driven, .capacity = 1});
    CHECK(track_in(other, 0, (rp_job){.group = groups[0]}) == RP_OK);
    CHECK(track(DEPENDENT, dependent(follow_first, 1)) == RP_OK);
    release_groups();
    destroy_tracked();
    CHECK(has_ended(&tracked[DEPENDENT]) && tracked[DEPENDENT].runs == 1);
    rp_pool_destroy(other);
}

static int wait_for_the_second_group(rp_ctx *ctx, void *job)
{
    run_tracked(ctx, job);
    return rp_group_wait(groups[1], RP_FOREVER);
}

SCENARIO(after, dependent_closes_a_cycle_with_a_wait, LONG, ONE_CPU | WEAK)
{
    open_with_groups(3);
    hold_a_worker((rp_job){.group = groups[1]});
    CHECK(track(0, (rp_job){.fn = wait_for_the_second_group, .group = groups[0]}) == RP_OK);
    CHECK(track(DEPENDENT, (rp_job){.after = groups, .after_count = 1, .group = groups[1]}) == RP_OK);
    release_tracked();
    finish_tracked();
    release_groups();
    CHECK(tracked[0].result == RP_EDEADLK && tracked[DEPENDENT].result == RP_ECANCELED);
}

static unsigned idle_calls, idle_calls_at_once, subscriber;

static void note_idle(rp_subscription *subscription)
{
    CHECK(has_ended(&tracked[0]));
    idle_calls++;
    idle_calls_at_once += this_thread() == subscriber;
    free(subscription); /* So the explorer sees it if the library reads on. */
}

SCENARIO(after, subscription_races_the_groups_last_ending, MEDIUM, ONE_CPU | WEAK)
{
    unsigned count = 1 + pick(2);
    idle_calls = idle_calls_at_once = 0;
    subscriber = this_thread();
    open_with_groups(1);
    CHECK(track(0, (rp_job){.group = groups[0], .key = vary(2) ? "key" : NULL}) == RP_OK);
    for (unsigned i = 0; i < count; i++) {
        rp_subscription *subscription = malloc(sizeof *subscription);
        CHECK(subscription);
        subscription->on_idle = note_idle;
        rp_group_subscribe(groups[0], subscription);
    }
    release_groups();
    finish_tracked();
    CHECK(idle_calls == count);
    SOMETIMES(idle_calls_at_once == 0);
    SOMETIMES(idle_calls_at_once == count);
}
