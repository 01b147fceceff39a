/* rp_parallel_for: coverage, grain, when it splits and when it stops. */
#include "kinds.h"

KINDS_SUITE(loop);

enum {
    MOST = 3000
};

/* The visits are plain memory, so ThreadSanitizer checks both edges of the loop. */
struct cover {
    size_t count, grain;
    unsigned char visits[MOST];
};

static int visit(rp_ctx *ctx, void *arg, size_t begin, size_t end)
{
    struct cover *cover = arg;
    EXPECT(rp_ctx_pool(ctx) == pool);
    EXPECT(begin < end && end <= cover->count);
    if (cover->grain) {
        EXPECT_EQ(begin % cover->grain, 0);
        EXPECT(end - begin == cover->grain || (end == cover->count && end - begin < cover->grain));
    }
    for (size_t i = begin; i < end; i++)
        cover->visits[i]++;
    return 0;
}

static int cover_every_shape(rp_ctx *ctx, void *arg)
{
    static const size_t counts[] = {0, 1, 2, 7, 64, 129, MOST}, grains[] = {0, 1, 3, 64, MOST, SIZE_MAX};
    (void)ctx, (void)arg;
    for (size_t shape = 0; shape < COUNT_OF(counts) * COUNT_OF(grains); shape++) {
        struct cover cover = {counts[shape / COUNT_OF(grains)], grains[shape % COUNT_OF(grains)], {0}};
        EXPECT_OK(rp_parallel_for(pool, cover.count, cover.grain, visit, &cover));
        for (size_t i = 0; i < cover.count; i++)
            EXPECT_EQ(cover.visits[i], 1);
    }
    return 0;
}

Test(loop, refuses_null)
{
    OPEN_POOL(.workers = 1);
    EXPECT_EQ(rp_parallel_for(NULL, 1, 0, visit, NULL), RP_EINVAL);
    EXPECT_EQ(rp_parallel_for(pool, 1, 0, NULL, NULL), RP_EINVAL);
}

Test(loop, covers_each_index_once_in_ranges_on_multiples_of_the_grain)
{
    for (EACH_KIND) {
        cover_every_shape(NULL, NULL);
        EXPECT_OK(RUN_JOB(.fn = cover_every_shape)->result);
        EXPECT_EQ(stats().submitted, 1);
    }
}

static int add_length(rp_ctx *ctx, void *total, size_t begin, size_t end)
{
    (void)ctx;
    EXPECT(begin < end);
    size_t before = atomic_fetch_add((atomic_size_t *)total, end - begin);
    EXPECT(before + (end - begin) > before);
    return 0;
}

Test(loop, the_largest_count_does_not_overflow)
{
    static const size_t grains[] = {0, SIZE_MAX / 5, SIZE_MAX / 2 + 1, SIZE_MAX};
    OPEN_POOL(.workers = 2);
    for (size_t i = 0; i < COUNT_OF(grains); i++) {
        atomic_size_t total = 0;
        EXPECT_OK(rp_parallel_for(pool, SIZE_MAX, grains[i], add_length, &total));
        EXPECT(total == SIZE_MAX);
    }
}

static int loop_inside(rp_ctx *ctx, void *total, size_t begin, size_t end)
{
    for (size_t i = begin; i < end; i++)
        EXPECT_OK(rp_parallel_for(rp_ctx_pool(ctx), 50, 1, add_length, total));
    return 0;
}

Test(loop, nests)
{
    for (EACH_KIND) {
        atomic_size_t total = 0;
        EXPECT_OK(rp_parallel_for(pool, 50, 1, loop_inside, &total));
        EXPECT_EQ(total, 50 * 50);
    }
}

static int meet_in_range(rp_ctx *ctx, void *count, size_t begin, size_t end)
{
    EXPECT_EQ(end - begin, 1);
    return meet_job(ctx, count);
}

Test(loop, splits_for_every_idle_worker)
{
    for (EACH_KIND_WITH_WORKERS) {
        await_quiet_workers();
        EXPECT_OK(rp_parallel_for(pool, KIND_WORKERS + 1, 1, meet_in_range, AS_ARG(KIND_WORKERS + 1)));
    }
}

static struct gate helped;

static int free_a_worker_midway(rp_ctx *ctx, void *arg, size_t begin, size_t end)
{
    (void)arg, (void)begin, (void)end;
    if (rp_ctx_worker(ctx) >= 0) {
        gate_open(&helped);
    } else if (tally_add(&ran) == 1) {
        release_workers();
        AWAIT(rp_pool_size(pool) == 0);
        await_quiet_workers();
    } else {
        gate_wait(&helped);
    }
    return 0;
}

Test(loop, splits_for_a_worker_that_idles_only_after_it_began)
{
    OPEN_POOL(.workers = 1);
    hold_workers(1);
    EXPECT_OK(rp_parallel_for(pool, 1000, 1, free_a_worker_midway, NULL));
    EXPECT(gate_is_open(&helped));
}

static int submit_in_a_range(rp_ctx *ctx, void *arg, size_t begin, size_t end)
{
    (void)begin, (void)end;
    if (rp_ctx_worker(ctx) < 0) {
        tally_await(&ran, 1);
    } else if (gate_is_open(&helped)) {
        EXPECT_EQ(tally_count(&ran), 1);
    } else {
        gate_open(&helped);
        EXPECT_OK(submit_plain(arg));
    }
    return 0;
}

Test(loop, a_helper_looks_for_jobs_between_ranges)
{
    OPEN_POOL(.workers = 1);
    await_quiet_workers();
    EXPECT_OK(rp_parallel_for(pool, 1000, 1, submit_in_a_range, NULL));
}

static int fail_at_index(rp_ctx *ctx, void *index, size_t begin, size_t end)
{
    if (AS_NUMBER(index) >= begin && AS_NUMBER(index) < end)
        return rp_ctx_fail(ctx, JOB_ERROR, "bad index");
    return 0;
}

static int fail_in_a_loop(rp_ctx *ctx, void *index)
{
    return rp_parallel_for(rp_ctx_pool(ctx), MOST, 1, fail_at_index, index);
}

Test(loop, returns_a_ranges_failure_with_its_message)
{
    for (EACH_KIND) {
        for (unsigned index = 0; index < MOST; index += MOST / 2 - 1) {
            const rp_outcome *outcome = RUN_JOB(.fn = fail_in_a_loop, .arg = AS_ARG(index));
            EXPECT_EQ(outcome->result, JOB_ERROR);
            EXPECT_STR(outcome->message, "bad index");
        }
    }
}

/* The helper fails while the caller is in its first range, and is asleep again before that returns. */
static int fail_on_the_helper(rp_ctx *ctx, void *panic, size_t begin, size_t end)
{
    (void)begin, (void)end;
    EXPECT_IN(tally_add(&ran), 1, 4);
    if (rp_ctx_worker(ctx) >= 0) {
        gate_open(&probes[0].go);
        return panic ? panic_with(ctx, NULL) : JOB_ERROR;
    }
    gate_wait(&probes[0].go);
    await_quiet_workers();
    return 0;
}

Test(loop, each_thread_starts_at_most_one_range_after_a_failure)
{
    OPEN_POOL(.workers = 1);
    await_quiet_workers();
    EXPECT_EQ(rp_parallel_for(pool, MOST, 1, fail_on_the_helper, NULL), JOB_ERROR);
}

Test(loop, a_panic_on_a_helper_is_the_result_outside_a_job)
{
    OPEN_POOL(.workers = 1);
    await_quiet_workers();
    EXPECT_EQ(rp_parallel_for(pool, 2, 1, fail_on_the_helper, AS_ARG(true)), RP_EPANIC);
    EXPECT_EQ(stats().panics + tally_count(&reports), 0);
}

static int cancel_in_a_range(rp_ctx *ctx, void *late_ranges, size_t begin, size_t end)
{
    (void)begin, (void)end;
    if (rp_ctx_status(ctx) != RP_OK)
        EXPECT_EQ(tally_add((struct tally *)late_ranges + 1 + rp_ctx_worker(ctx)), 1);
    rp_token_cancel(rp_ctx_token(ctx));
    return 0;
}

static int cancel_in_a_loop(rp_ctx *ctx, void *arg)
{
    struct tally late_ranges[1 + 2 * KIND_WORKERS] = {0};
    (void)arg;
    return rp_parallel_for(rp_ctx_pool(ctx), MOST, 1, cancel_in_a_range, late_ranges);
}

Test(loop, each_thread_starts_at_most_one_range_after_cancellation)
{
    for (EACH_KIND) {
        EXPECT_EQ(RUN_JOB(.fn = cancel_in_a_loop, .token = new_token(NULL, FAR))->result, RP_ECANCELED);
    }
}

static int outlast_the_deadline(rp_ctx *ctx, void *arg, size_t begin, size_t end)
{
    (void)begin, (void)end;
    sleep_until_ns(rp_ctx_deadline(ctx).ns);
    return count_job(ctx, arg);
}

static int time_out_in_a_loop(rp_ctx *ctx, void *arg)
{
    return rp_parallel_for(rp_ctx_pool(ctx), MOST, 1, outlast_the_deadline, arg);
}

Test(loop, stops_at_the_jobs_timeout)
{
    OPEN_POOL(.caller_driven = true);
    EXPECT_EQ(RUN_JOB(.fn = time_out_in_a_loop, .timeout_ns = NS_PER_MS)->result, RP_ETIMEDOUT);
    EXPECT_IN(tally_count(&ran), 0, 2);
}

static int expect_token(rp_ctx *ctx, void *token, size_t begin, size_t end)
{
    (void)begin, (void)end;
    EXPECT(rp_ctx_token(ctx) == token);
    return count_job(ctx, NULL);
}

static int panic_in_range(rp_ctx *ctx, void *message, size_t begin, size_t end)
{
    (void)begin, (void)end;
    rp_ctx_panic(ctx, message);
}

static int loop_in_both_pools(rp_ctx *ctx, void *other)
{
    EXPECT_OK(rp_parallel_for(other, 1, 0, expect_token, NULL));
    EXPECT_EQ(rp_parallel_for(other, MOST, 0, panic_in_range, "in a call"), RP_EPANIC);
    rp_pool_close(pool);
    EXPECT_OK(rp_parallel_for(pool, 1, 0, expect_token, rp_ctx_token(ctx)));
    die("the loop returned %d", rp_parallel_for(pool, MOST, 0, panic_in_range, "in the job"));
}

Test(loop, splits_a_job_of_its_own_pool_and_is_a_call_anywhere_else)
{
    rp_pool *parent = OPEN_CHILD_OF(2, .name = "child");
    const rp_outcome *outcome =
        RUN_JOB(.fn = loop_in_both_pools, .arg = parent, .token = new_token(NULL, FAR));
    EXPECT_EQ(outcome->end, RP_END_PANICKED);
    EXPECT_STR(outcome->message, "in the job");
    EXPECT_EQ(rp_parallel_for(pool, 1, 0, expect_token, NULL), RP_ECLOSED);
    EXPECT_EQ(tally_count(&ran), 2);
}

static void loop_in_done(void *arg, const rp_outcome *outcome)
{
    (void)outcome;
    cover_every_shape(NULL, arg);
    EXPECT_EQ(rp_parallel_for(pool, MOST, 0, panic_in_range, NULL), RP_EPANIC);
    tally_add(&ran);
}

Test(loop, works_in_a_callback)
{
    OPEN_POOL(.workers = 2);
    EXPECT_OK(SUBMIT(.fn = do_nothing, .done = loop_in_done));
    EXPECT_OK(SUBMIT(.fn = do_nothing, .done = loop_in_done, .not_before = FAR));
    tally_await(&ran, 1);
    EXPECT_EQ(rp_pool_discard(pool, 1), 1);
    EXPECT_EQ(tally_count(&ran), 2);
}

static struct gate has_help, may_end;

static int nap_in_range(rp_ctx *ctx, void *owner, size_t begin, size_t end)
{
    (void)ctx, (void)begin, (void)end;
    if (!pthread_equal(pthread_self(), *(pthread_t *)owner))
        gate_open(&has_help);
    sleep_until_ns(rp_in_ns(100000).ns);
    return gate_is_open(&may_end) ? JOB_ERROR : 0;
}

static int loop_until_told(void *arg)
{
    pthread_t self = pthread_self();
    (void)arg;
    return rp_parallel_for(pool, SIZE_MAX, 1, nap_in_range, &self);
}

Test(loop, a_helper_gives_its_place_in_a_child_to_a_job)
{
    OPEN_CHILD_OF(2, .workers = 1);
    struct call *looper = call_start(loop_until_told, NULL);
    gate_wait(&has_help);
    EXPECT_OK(rp_submit(pool, count_job, NULL));
    tally_await(&ran, 1);
    gate_open(&may_end);
    EXPECT_EQ(call_join(looper), JOB_ERROR);
}

Test(loop, a_caller_that_helps_keeps_its_deadline)
{
    OPEN_POOL(.caller_driven = true);
    struct call *looper = call_start(loop_until_told, NULL);
    while (!gate_is_open(&has_help))
        EXPECT_TIMES_OUT(rp_pool_run(pool, 1, deadline));
    EXPECT_OK(rp_submit(pool, count_job, NULL));
    EXPECT_EQ(rp_pool_run(pool, 2, RP_FOREVER), 1);
    gate_open(&may_end);
    EXPECT_EQ(call_join(looper), JOB_ERROR);
}
