/* Batches against other workers and a cancel, and lingering against a close, an unregister and a full pool.
 */
#include "scenarios/tracked.h"
#include "sys/thread.h"

static unsigned calls;
static rp_token *token;

static int run_all(rp_ctx *ctx, void *const *args, int *results, size_t count)
{
    calls++;
    for (size_t i = 0; i < count; i++) {
        CHECK(((const struct tracked *)args[i])->runs == 0);
        results[i] = run_tracked(ctx, args[i]);
    }
    return 0;
}

static void open_with_name(rp_config config, size_t max_batch, int64_t linger_ns)
{
    calls = 0;
    open_tracked(config);
    rp_definition definition = {.batch = run_all, .max_batch = max_batch, .linger_ns = linger_ns};
    CHECK(rp_register(pool, "log", &definition) == RP_OK);
}

static int submit_named(unsigned index, const char *key)
{
    return track(index, (rp_job){.name = "log", .key = key});
}

static void submit_unless_refused(void)
{
    int result = submit_named(1, vary(2) ? "key" : NULL);
    CHECK(result == RP_OK || result == RP_ECLOSED || result == RP_ENOENT);
}

static int follow_the_first(rp_ctx *ctx, void *job)
{
    CHECK(has_ended(&tracked[0]));
    return run_tracked(ctx, job);
}

SCENARIO(batch, workers_gather_while_jobs_come, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    unsigned shape = vary(3);
    open_with_name(
        (rp_config){
            .workers = 2, .capacity = 4, .unordered = shape == 1, .capacity_counts_running = shape == 2},
        2, vary(2) * NS_PER_MS);
    unsigned submitter = spawn(submit_unless_refused);
    CHECK(submit_named(0, "key") == RP_OK &&
          track(2, (rp_job){.fn = follow_the_first, .key = "key"}) == RP_OK);
    CHECK(submit_named(3, NULL) == RP_OK);
    join(submitter);
    finish_tracked();
    SOMETIMES(calls == 2);
}

SCENARIO(batch, full_one_is_not_split, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    open_with_name((rp_config){.workers = 2, .capacity = 4, .unordered = vary(2)}, 2, NEVER);
    unsigned submitter = spawn(submit_unless_refused);
    CHECK(submit_named(0, NULL) == RP_OK);
    join(submitter);
    finish_tracked();
    CHECK(calls == 1);
}

SCENARIO(batch, close_races_the_lingering, MEDIUM, ONE_CPU | WEAK)
{
    bool is_driven = pick(2);
    open_with_name((rp_config){.workers = !is_driven, .caller_driven = is_driven, .capacity = 4}, 4, NEVER);
    CHECK(vary(2) || submit_named(0, "key") == RP_OK);
    unsigned submitter = spawn(submit_unless_refused);
    rp_pool_close(pool);
    if (is_driven)
        run_to_the_close();
    join(submitter);
    SOMETIMES(tracked[1].is_accepted);
    finish_tracked();
}

SCENARIO(batch, unregister_races_the_lingering, MEDIUM, ONE_CPU | WEAK)
{
    open_with_name((rp_config){.workers = 1, .capacity = 4}, 4, NEVER);
    CHECK(!pick(2) || submit_named(0, "key") == RP_OK);
    unsigned submitter = spawn(submit_unless_refused);
    CHECK(rp_unregister(pool, "log", RP_FOREVER) == RP_OK);
    unsigned endings = tracked[1].ended.count;
    join(submitter);
    CHECK(endings == tracked[1].is_accepted);
    SOMETIMES(tracked[1].is_accepted);
    finish_tracked();
}

SCENARIO(batch, caller_and_service_thread_both_see_the_time_come, SMALL, ONE_CPU | WEAK)
{
    open_with_name((rp_config){.caller_driven = true, .capacity = 4}, 4, NS_PER_MS);
    CHECK(rp_register(pool, "slow", &(rp_definition){.batch = run_all, .linger_ns = NS_PER_S}) == RP_OK);
    CHECK(track(1, (rp_job){.name = "slow"}) == RP_OK && submit_named(0, NULL) == RP_OK);
    rp_sys_nap(NS_PER_MS);
    CHECK(rp_pool_run(pool, 1, RP_NO_WAIT) == 1 && rp_pool_run(pool, 1, RP_FOREVER) == 1);
    finish_tracked();
}

SCENARIO(batch, two_submitters_fill_the_pool, MEDIUM, ONE_CPU | WEAK)
{
    open_with_name((rp_config){.workers = 1 + vary(2), .capacity = 2, .unordered = vary(2)}, 4, NEVER);
    unsigned submitter = spawn(submit_unless_refused);
    CHECK(submit_named(0, NULL) == RP_OK);
    join(submitter);
    await_rest();
    CHECK(calls > 0); /* The second may linger, if the first has made room by then. */
    rp_pool_close(pool);
    finish_tracked();
}

/* Only the job that lingers can give its room back. */
SCENARIO(batch, blocked_submitter_ends_the_lingering, MEDIUM, ONE_CPU | WEAK)
{
    open_with_name((rp_config){.workers = 2, .capacity = 2, .capacity_counts_running = true}, 4, NEVER);
    CHECK(submit_named(0, NULL) == RP_OK);
    hold_a_worker((rp_job){0});
    CHECK(track(1, (rp_job){0}) == RP_OK);
    release_tracked();
    finish_tracked();
}

/* No worker would come for a job that the stop missed. */
SCENARIO(batch, stop_of_a_paused_pool_races_the_end_of_the_lingering, MEDIUM, ONE_CPU | WEAK)
{
    open_with_name((rp_config){.workers = 1, .capacity = 4}, 2, pick(2) ? NEVER : 1000);
    CHECK(rp_pool_pause(pool, RP_FOREVER) == RP_OK && submit_named(0, NULL) == RP_OK);
    unsigned submitter = spawn(submit_unless_refused);
    CHECK(rp_pool_stop(pool, RP_FOREVER) == RP_OK);
    join(submitter);
    finish_tracked();
    CHECK(calls == 0);
}

/* Only the thread that cancels this pool can end its job, so it must find that wherever it is. */
SCENARIO(batch, cancel_of_a_callers_pool_races_the_end_of_the_lingering, SMALL, ONE_CPU | WEAK)
{
    open_with_name((rp_config){.caller_driven = true, .capacity = 4}, 2, NS_PER_MS);
    CHECK(submit_named(0, NULL) == RP_OK);
    rp_sys_nap(NS_PER_MS);
    rp_pool_cancel(pool);
    CHECK(has_ended(&tracked[0]) && calls == 0);
    finish_tracked();
}

SCENARIO(batch, cancel_or_discard_races_the_gathering, MEDIUM, ONE_CPU | WEAK)
{
    open_with_name(
        (rp_config){.workers = 1, .capacity = 4, .capacity_counts_running = vary(2), .rate = vary(2) * 1e3},
        3, vary(2) * NS_PER_MS);
    CHECK(rp_token_create(&token, NULL, RP_FOREVER) == RP_OK);
    hold_a_worker((rp_job){0});
    const char *key = vary(2) ? "key" : NULL;
    unsigned cancellable = vary(2);
    for (unsigned i = 0; i < 3; i++)
        CHECK(track(i, (rp_job){.name = "log",
                                .token = i == cancellable ? token : NULL,
                                .key = i > 0 ? key : NULL}) == RP_OK);
    release_tracked();
    bool cancels = pick(2);
    size_t discarded = cancels ? 0 : rp_pool_discard(pool, 1);
    if (cancels)
        rp_token_cancel(token);
    finish_tracked();
    rp_token_release(token);
    unsigned runs = tracked[0].runs + tracked[1].runs + tracked[2].runs;
    CHECK(runs == (cancels ? 2 + tracked[cancellable].runs : 3 - discarded));
    SOMETIMES(cancels && runs == 2);
    SOMETIMES(cancels && runs == 3);
}

SCENARIO(batch, cancel_races_the_lingering, MEDIUM, ONE_CPU | WEAK)
{
    open_with_name((rp_config){.workers = 1, .capacity = 4}, 4, NEVER);
    CHECK(rp_token_create(&token, NULL, RP_FOREVER) == RP_OK);
    CHECK(track(0, (rp_job){.key = "key"}) == RP_OK);
    CHECK(track(1, (rp_job){.name = "log", .token = token, .key = "key"}) == RP_OK);
    rp_token_cancel(token);
    finish_tracked();
    rp_token_release(token);
    CHECK(calls == 0);
}
