/* A tag follows a job into whatever that submits. */
#include "later.h"

LATER_SUITE(tags);

#define TAG UINT64_C(0xFEDCBA9876543210)

static rp_pool *other;

static int expect_tag(rp_ctx *ctx, void *tag)
{
    EXPECT(rp_ctx_current() == ctx);
    EXPECT_EQ(rp_ctx_tag(ctx), tag ? *(const uint64_t *)tag : TAG);
    return count_job(ctx, NULL);
}

static int expect_tag_in_range(rp_ctx *ctx, void *tag, size_t begin, size_t end)
{
    for (size_t i = begin; i < end; i++)
        expect_tag(ctx, tag);
    return 0;
}

static void open_other(void)
{
    EXPECT_OK(rp_pool_create(&other, &(rp_config){.workers = 1}));
    EXPECT_OK(rp_register(other, "named", &(rp_definition){.fn = expect_tag}));
}

enum {
    WAYS = 9
};

static int submit_in_every_way(rp_ctx *ctx, void *unused)
{
    static uint64_t own = 5;
    (void)ctx;
    EXPECT_OK(rp_submit(other, expect_tag, NULL));
    EXPECT_OK(rp_try_submit(other, expect_tag, NULL));
    EXPECT_OK(rp_submit_named(other, "named", NULL));
    EXPECT_OK(rp_submit_batch(other, expect_tag, &unused, 1, RP_FOREVER, NULL));
    EXPECT_OK(SUBMIT_TO(other, .fn = expect_tag));
    EXPECT_OK(SUBMIT_TO(other, .fn = expect_tag, .key = "a", .not_before = BRIEFLY));
    EXPECT_OK(SUBMIT_TO(other, .fn = expect_tag, .arg = &own, .tag = own));
    EXPECT_OK(rp_pool_call(other, expect_tag, NULL));
    return rp_parallel_for(other, 1, 1, expect_tag_in_range, NULL);
}

static void expect_ran(unsigned count)
{
    drain();
    EXPECT_OK(rp_pool_wait(other, PATIENTLY));
    EXPECT_EQ(tally_count(&ran), count);
}

Test(tags, a_job_passes_its_own_on_in_every_way_to_any_pool)
{
    open_other();
    for (EACH_POOL(.workers = 2)) {
        EXPECT_OK(SUBMIT(.fn = submit_in_every_way, .tag = TAG));
        expect_ran(WAYS);
    }
    rp_pool_destroy(other);
}

static int split_and_submit(rp_ctx *ctx, void *unused)
{
    EXPECT_OK(join_apart(ctx, expect_tag, expect_tag, unused));
    return join_apart(ctx, submit_in_every_way, submit_in_every_way, unused);
}

static int call_and_split(rp_ctx *ctx, void *unused)
{
    EXPECT_OK(split_and_submit(ctx, unused));
    return rp_pool_call(pool, split_and_submit, unused);
}

Test(tags, parts_have_their_jobs)
{
    open_other();
    OPEN_POOL(.workers = 2);
    EXPECT_OK(SUBMIT(.fn = call_and_split, .tag = TAG));
    expect_ran(2 * (2 + 2 * WAYS));
    rp_pool_destroy(other);
}

static void submit_from_callback(uint64_t tag)
{
    EXPECT(!rp_ctx_current());
    EXPECT_EQ(tag, TAG);
    EXPECT_OK(rp_submit(other, expect_tag, NULL));
}

static void on_outcome(void *unused, const rp_outcome *outcome)
{
    (void)unused;
    submit_from_callback(outcome->tag);
}

static bool on_failure(void *unused, const rp_outcome *attempt)
{
    on_outcome(unused, attempt);
    return true;
}

static void on_event(void *unused, const rp_event *event)
{
    (void)unused;
    submit_from_callback(event->tag);
}

static void on_cancel(void *handle)
{
    submit_from_callback(TAG);
    rp_complete(*(rp_pending **)handle, 0);
}

static int suspend_and_fail(rp_ctx *ctx, void *handle)
{
    *(rp_pending **)handle = rp_ctx_suspend(ctx, on_cancel);
    return JOB_ERROR;
}

Test(tags, every_callback_sees_its_jobs_and_passes_it_on)
{
    open_other();
    for (EACH_POOL(.workers = 2, .report = on_outcome, .observer = on_event)) {
        rp_pending *handle = NULL;
        EXPECT_OK(SUBMIT(.fn = suspend_and_fail, .arg = &handle, .done = on_outcome, .tag = TAG,
                         .idempotent = true,
                         .retry = &(rp_retry){.max_attempts = 2, .should_retry = on_failure}));
        expect_ran(9); /* two starts and on_cancels, should_retry, its event, the end, `report` and `done` */
        EXPECT_OK(SUBMIT(.fn = count_job, .done = on_outcome, .tag = TAG, .not_before = FAR));
        EXPECT_EQ(rp_pool_discard(pool, 1), 1);
        expect_ran(12);
    }
    rp_pool_destroy(other);
}

static void on_stuck(void *unused, const rp_running *job)
{
    (void)unused;
    submit_from_callback(job->tag);
}

Test(tags, a_running_job_shows_its_own_and_the_report_of_a_stuck_one_passes_it_on)
{
    rp_running job;
    open_other();
    OPEN_POOL(.workers = 1, .stuck_ns = NS_PER_MS, .stuck = on_stuck);
    EXPECT_OK(SUBMIT(PROBE(probe_holds, 0), .tag = TAG));
    tally_await(&ran, 2);
    EXPECT(rp_pool_running(pool, &job, 1) == 1 && job.tag == TAG);
    release_probes();
    destroy_pool();
    rp_pool_destroy(other);
}

static uint64_t none;

static int submit_untagged(rp_ctx *ctx, void *unused)
{
    (void)unused;
    expect_tag(ctx, &none);
    return rp_submit(pool, expect_tag, &none);
}

static int run_others_inside(rp_ctx *ctx, void *unused)
{
    EXPECT_EQ(rp_pool_run(pool, 9, RP_NO_WAIT), 2);
    return expect_tag(ctx, unused);
}

Test(tags, a_job_with_none_gets_none_from_those_before_or_around_it)
{
    OPEN_POOL(.caller_driven = true);
    EXPECT(!rp_ctx_current());
    EXPECT_OK(SUBMIT(.fn = expect_tag, .tag = TAG));
    EXPECT_OK(rp_submit(pool, expect_tag, &none));
    EXPECT_OK(SUBMIT(.fn = run_others_inside, .tag = TAG));
    EXPECT_OK(rp_submit(pool, submit_untagged, NULL));
    EXPECT_EQ(rp_pool_run(pool, 9, RP_NO_WAIT), 3);
    EXPECT(!rp_ctx_current());
    EXPECT_OK(rp_pool_call(pool, expect_tag, &none));
    EXPECT_EQ(tally_count(&ran), 6);
}

static int beat_twice(rp_ctx *ctx, void *unused)
{
    expect_tag(ctx, unused);
    return tally_count(&ran) < 3 ? 0 : JOB_ERROR;
}

Test(tags, it_lasts_through_beats_and_a_merge_and_a_move_in_the_ring)
{
    OPEN_POOL(.caller_driven = true);
    rp_token *token = new_token(NULL, RP_FOREVER);
    EXPECT_OK(SUBMIT(.fn = expect_tag, .tag = TAG));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .token = token, .tag = 1));
    EXPECT_OK(SUBMIT(PROBE(do_nothing, 1), .key = "a", .tag = 2));
    EXPECT_EQ(SUBMIT(.fn = count_job, .key = "a", .key_mode = RP_KEY_MERGE, .tag = 3), RP_EALREADY);
    EXPECT_OK(SUBMIT(PROBE(do_nothing, 2), .tag = 4));
    EXPECT_OK(SUBMIT(.fn = beat_twice, .every_ns = 1000, .tag = TAG));
    rp_token_cancel(token);
    while (tally_count(&ran) < 3)
        EXPECT_GE(run_one(NULL), 0);
    EXPECT(probes[0].outcome.tag == 1 && probes[1].outcome.tag == 2 && probes[2].outcome.tag == 4);
}
