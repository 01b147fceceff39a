/* Many jobs of one name in one call. */
#include "kinds.h"

KINDS_SUITE(batches);

static size_t sizes[64];
static struct tally calls;

/* Expects the arguments to count up through all the calls. */
static int count_batch(rp_ctx *ctx, void *const *args, int *results, size_t count)
{
    EXPECT(!rp_ctx_suspend(ctx, NULL) && !rp_ctx_group(ctx));
    for (size_t i = 0; i < count; i++)
        results[i] = in_order_job(ctx, args[i]);
    sizes[tally_count(&calls)] = count;
    tally_add(&calls);
    return 0;
}

Test(batches, a_batch_is_the_names_waiting_jobs_whatever_lies_between)
{
    OPEN_POOL(.workers = 1);
    EXPECT_OK(REGISTER("log", .batch = count_batch, .max_batch = 100));
    hold_workers(1);
    for (unsigned i = 0; i < 250; i++) {
        char key[16];
        snprintf(key, sizeof key, "%u", i);
        EXPECT_OK(SUBMIT(.name = "log", .arg = AS_ARG(i), .key = i % 3 ? NULL : key));
        EXPECT_OK(rp_submit(pool, do_nothing, NULL));
    }
    drain();
    EXPECT_EQ(tally_count(&calls), 3);
    EXPECT(sizes[0] == 100 && sizes[1] == 100 && sizes[2] == 50);
    EXPECT_EQ(stats().succeeded, 501);
}

static int fail_the_second(rp_ctx *ctx, void *const *args, int *results, size_t count)
{
    EXPECT(count == 3 && args[2] == &probes[3]);
    for (size_t i = 0; i < count; i++)
        probe_succeeds(ctx, args[i]);
    results[1] = rp_ctx_fail(ctx, JOB_ERROR, "no");
    return 0;
}

Test(batches, each_job_has_its_own_ending)
{
    OPEN_POOL(.caller_driven = true, .timing = true, .capacity_counts_running = true, .capacity = 4);
    EXPECT_OK(REGISTER("log", .batch = fail_the_second, .done = probe_done));
    rp_token *token = new_token(NULL, RP_FOREVER);
    for (unsigned i = 0; i < 4; i++)
        EXPECT_OK(SUBMIT(.name = "log", .arg = &probes[i], .token = i == 2 ? token : NULL));
    rp_token_cancel(token);
    EXPECT_EQ(rp_pool_run(pool, 10, RP_NO_WAIT), 3);
    EXPECT_SUCCEEDED(0);
    EXPECT_ENDING(1, RP_END_FAILED, JOB_ERROR, 1);
    EXPECT_STR(probes[1].message, "no");
    EXPECT_DISCARDED(2, RP_ECANCELED);
    EXPECT_SUCCEEDED(3);
    for (unsigned i = 0; i < 4; i++)
        EXPECT_OK(TRY_SUBMIT(.fn = count_job));
}

Test(batches, they_linger_until_full_or_drained)
{
    OPEN_POOL(.workers = 2);
    EXPECT_OK(REGISTER("log", .batch = count_batch, .max_batch = 4, .linger_ns = FAR_NS));
    for (unsigned i = 0; i < 4; i++)
        EXPECT_OK(rp_submit_named(pool, "log", AS_ARG(i)));
    tally_await(&calls, 1);
    EXPECT_OK(rp_submit_named(pool, "log", AS_ARG(4)));
    await_quiet();
    EXPECT_EQ(tally_count(&calls), 1);
    EXPECT_OK(rp_pool_shutdown(pool, PATIENTLY));
    EXPECT(sizes[0] == 4 && sizes[1] == 1);
}

Test(batches, lingering_ends_with_time_a_full_pool_or_the_name)
{
    OPEN_POOL(.workers = 1, .capacity = 2);
    EXPECT_OK(REGISTER("soon", .batch = count_batch, .linger_ns = NS_PER_MS));
    EXPECT_OK(REGISTER("late", .batch = count_batch, .linger_ns = FAR_NS));
    EXPECT_OK(rp_submit_named(pool, "soon", AS_ARG(0)));
    tally_await(&calls, 1);
    EXPECT_OK(rp_submit_named(pool, "late", AS_ARG(1)));
    EXPECT_OK(rp_submit_named(pool, "late", AS_ARG(2)));
    drain();
    EXPECT_OK(rp_submit_named(pool, "late", AS_ARG(3)));
    EXPECT_OK(rp_unregister(pool, "late", PATIENTLY));
    EXPECT_EQ(tally_count(&ran), 4);
}
