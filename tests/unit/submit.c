/* Submitting: order, batches, waiting for room, and the refusals with their precedence. */
#include "fixture.h"

SUITE(submit);

enum {
    MANY = 6000, /* several laps of a small pool's ring */
    SUBMITTERS = 4
};

static void *numbers[MANY];

static void *const *from_zero(void)
{
    for (unsigned i = 0; i < MANY; i++)
        numbers[i] = AS_ARG(i);
    return numbers;
}

Test(submit, plain_jobs_from_one_thread_are_taken_in_order)
{
    OPEN_POOL(.workers = 1, .capacity = 300);
    void *const *args = from_zero();
    for (unsigned i = 0; i < MANY; i += 100) {
        EXPECT_OK(rp_submit(pool, in_order_job, args[i]));
        EXPECT_OK(rp_submit_batch(pool, in_order_job, args + i + 1, 99, RP_FOREVER, NULL));
    }
    drain();
    EXPECT_EQ(tally_count(&ran), MANY);
}

/* Not atomic: ThreadSanitizer checks that a submit orders its job, and a job the wait that follows. */
static unsigned char marks[SUBMITTERS][MANY];

static int mark(rp_ctx *ctx, void *arg)
{
    (void)ctx;
    ++*(unsigned char *)arg;
    return 0;
}

static void submit_marks(unsigned index)
{
    for (unsigned i = 0; i < MANY; i += 3) {
        void *args[] = {&marks[index][i], &marks[index][i + 1], &marks[index][i + 2]};
        memset(args[0], 1, 3);
        EXPECT_OK(rp_submit_batch(pool, mark, args, 2, RP_FOREVER, NULL));
        EXPECT_OK(index % 2 ? rp_submit(pool, mark, args[2]) : SUBMIT(.fn = mark, .arg = args[2]));
    }
}

Test(submit, every_job_of_racing_submitters_runs_once)
{
    OPEN_POOL(.workers = 3, .capacity = 200);
    race(SUBMITTERS, submit_marks);
    EXPECT_OK(rp_pool_wait(pool, RP_FOREVER));
    for (unsigned i = 0; i < SUBMITTERS * MANY; i++)
        EXPECT_EQ(marks[i / MANY][i % MANY], 2);
    EXPECT_EQ(stats().succeeded, SUBMITTERS * MANY);
}

static void open_full_pool(void)
{
    OPEN_POOL(.workers = 1, .capacity = 1);
    hold_workers(1);
    EXPECT_OK(rp_try_submit(pool, count_job, NULL));
}

Test(submit, no_room_is_full_without_a_wait_and_a_timeout_with_one)
{
    open_full_pool();
    EXPECT_EQ(rp_try_submit(pool, count_job, NULL), RP_EFULL);
    EXPECT_EQ(TRY_SUBMIT(PROBE(probe_succeeds, 0)), RP_EFULL);
    EXPECT_EQ(rp_submit_batch(pool, count_job, numbers, 5, RP_NO_WAIT, NULL), RP_EFULL);
    EXPECT_EQ(SUBMIT_BY(PAST, PROBE(probe_succeeds, 0)), RP_ETIMEDOUT);
    EXPECT_TIMES_OUT(SUBMIT_BY(deadline, PROBE(probe_succeeds, 0)));
    EXPECT_TIMES_OUT(rp_submit_batch(pool, count_job, numbers, 5, deadline, NULL));
    drain();
    EXPECT_EQ(stats().rejected, 6);
    EXPECT_EQ(tally_count(&ran), 1);
    EXPECT_EQ(tally_count(&probes[0].endings) + tally_count(&reports), 0);
}

Test(submit, tries_once_past_its_deadline_which_bounds_admission_only)
{
    OPEN_POOL(.workers = 1);
    EXPECT_OK(SUBMIT_BY(PAST, PROBE(probe_holds, 0)));
    EXPECT_OK(rp_submit_batch(pool, count_job, numbers, 200, PAST, NULL));
    gate_open(&probes[0].go);
    EXPECT_SUCCEEDED(0);
    tally_await(&ran, 201);
}

Test(submit, a_batch_accepts_the_prefix_that_fits)
{
    size_t accepted;
    OPEN_POOL(.workers = 1, .capacity = 100);
    hold_workers(1);
    EXPECT_OK(rp_submit_batch(pool, in_order_job, from_zero(), 30, RP_NO_WAIT, &accepted));
    EXPECT_EQ(accepted, 30);
    EXPECT_EQ(rp_submit_batch(pool, in_order_job, numbers + 30, 500, BRIEFLY, &accepted), RP_ETIMEDOUT);
    EXPECT_EQ(accepted, 70);
    EXPECT_EQ(rp_submit_batch(pool, in_order_job, numbers, 1, RP_NO_WAIT, &accepted), RP_EFULL);
    EXPECT_EQ(accepted, 0);
    drain();
    EXPECT_EQ(tally_count(&ran), 100);
}

Test(submit, an_empty_batch_needs_no_room)
{
    size_t accepted = 1;
    open_full_pool();
    EXPECT_OK(rp_submit_batch(pool, count_job, NULL, 0, RP_NO_WAIT, &accepted));
    EXPECT_EQ(accepted, 0);
}

static int submit_long_batch(void *accepted)
{
    return rp_submit_batch(pool, in_order_job, from_zero(), 500, RP_FOREVER, accepted);
}

Test(submit, a_batch_may_exceed_the_capacity)
{
    size_t accepted;
    OPEN_POOL(.workers = 1, .capacity = 7);
    EXPECT_OK(submit_long_batch(&accepted));
    EXPECT_EQ(accepted, 500);
    tally_await(&ran, 500);
}

Test(submit, a_batch_cut_short_by_close_says_how_far_it_got)
{
    size_t accepted;
    OPEN_POOL(.workers = 1, .capacity = 7);
    hold_workers(1);
    struct call *batch = call_start_blocked(submit_long_batch, &accepted);
    AWAIT(stats().queued == 7);
    rp_pool_close(pool);
    EXPECT_EQ(call_join(batch), RP_ECLOSED);
    EXPECT_EQ(accepted, 7);
    drain();
    EXPECT_EQ(tally_count(&ran), 7);
}

Test(submit, a_blocked_submitter_gets_one_freed_slot_though_no_other_job_ends)
{
    OPEN_POOL(.workers = 1, .capacity = 64);
    hold_workers(1);
    EXPECT_OK(SUBMIT(PROBE(probe_holds, 0)));
    EXPECT_OK(rp_submit_batch(pool, count_job, numbers, 63, RP_NO_WAIT, NULL));
    struct call *blocked = call_start_blocked(submit_plain, NULL);
    release_workers();
    EXPECT_OK(call_join(blocked));
    gate_open(&probes[0].go);
    drain();
    EXPECT_EQ(stats().rejected, 0);
}

Test(submit, every_blocked_submitter_gets_through)
{
    struct call *blocked[SUBMITTERS];
    rp_job job = {.fn = count_job};
    open_full_pool();
    for (unsigned i = 0; i < SUBMITTERS; i++)
        blocked[i] = call_start_blocked(i % 2 ? submit_plain : submit_job, &job);
    release_workers();
    for (unsigned i = 0; i < SUBMITTERS; i++)
        EXPECT_OK(call_join(blocked[i]));
    tally_await(&ran, SUBMITTERS + 1);
}

static void expect_bad_arguments_refused(void)
{
    static char text[RP_MAX_KEY_BYTES + 2];
    memset(text, 'k', RP_MAX_KEY_BYTES + 1);
    const char *long_name = text + RP_MAX_KEY_BYTES - RP_MAX_NAME_BYTES;
    const rp_job jobs[] = {
        {.arg = text},
        {.fn = count_job, .name = "both"},
        {.name = ""},
        {.name = long_name},
        {.fn = count_job, .key = text},
        {.fn = count_job, .key_bytes = text, .key_len = RP_MAX_KEY_BYTES + 1},
        {.fn = count_job, .key_bytes = text},
        {.fn = count_job, .key_len = 1},
        {.fn = count_job, .key = "both", .key_bytes = text, .key_len = 1},
        {.fn = count_job, .key = "length", .key_len = 1},
        {.fn = count_job, .key_mode = RP_KEY_MERGE},
        {.fn = count_job, .key = "k", .key_mode = (rp_key_mode)3},
        {.fn = count_job, .timeout_ns = -1},
        {.fn = count_job, .retry = &(rp_retry){.max_attempts = 2}},
        {.fn = count_job, .retry = RETRY(.max_attempts = 2, .delay_ns = -1)},
    };
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        if (rp_submit_job(pool, &jobs[i], RP_NO_WAIT) != RP_EINVAL)
            fail_at(__FILE__, __LINE__, "bad job %zu was not refused as invalid", i);

    size_t accepted = 1;
    EXPECT_EQ(rp_submit_job(pool, NULL, RP_FOREVER), RP_EINVAL);
    EXPECT_EQ(rp_submit(pool, NULL, NULL), RP_EINVAL);
    EXPECT_EQ(rp_try_submit(pool, NULL, NULL), RP_EINVAL);
    EXPECT_EQ(rp_submit_batch(pool, count_job, NULL, 1, RP_FOREVER, NULL), RP_EINVAL);
    EXPECT_EQ(rp_submit_batch(pool, NULL, numbers, 1, RP_FOREVER, &accepted), RP_EINVAL);
    EXPECT_EQ(accepted, 0);
    EXPECT_EQ(rp_submit_named(pool, NULL, NULL), RP_EINVAL);
    EXPECT_EQ(rp_submit_named(pool, long_name, NULL), RP_EINVAL);
}

Test(submit, bad_arguments_are_invalid_even_on_a_closed_pool)
{
    OPEN_POOL(.workers = 1);
    expect_bad_arguments_refused();
    rp_pool_close(pool);
    expect_bad_arguments_refused();
    EXPECT_EQ(stats().submitted + stats().rejected, 0);
}

Test(submit, a_null_pool_is_invalid)
{
    EXPECT_EQ(rp_submit(NULL, count_job, NULL), RP_EINVAL);
    EXPECT_EQ(rp_try_submit(NULL, count_job, NULL), RP_EINVAL);
    EXPECT_EQ(rp_submit_batch(NULL, count_job, numbers, 1, RP_FOREVER, NULL), RP_EINVAL);
    EXPECT_EQ(rp_submit_job(NULL, &(rp_job){.fn = count_job}, RP_FOREVER), RP_EINVAL);
    EXPECT_EQ(rp_submit_named(NULL, "name", NULL), RP_EINVAL);
}

Test(submit, refusals_have_an_order_of_precedence)
{
    OPEN_POOL(.workers = 1, .capacity = 1);
    EXPECT_OK(REGISTER("known", .fn = count_job));
    hold_workers(1);
    EXPECT_OK(SUBMIT(.fn = count_job, .key = "k"));

    /* Each step adds a reason that outranks all those before. */
    rp_job job = {.name = "known", .arg = &probes[0], .done = probe_done, .key = "k"};
    EXPECT_EQ(rp_submit_job(pool, &job, RP_NO_WAIT), RP_EFULL);
    job.key_mode = RP_KEY_MERGE;
    EXPECT_EQ(rp_submit_job(pool, &job, RP_NO_WAIT), RP_EALREADY);
    job.token = new_token(NULL, RP_FOREVER);
    rp_token_cancel(job.token);
    EXPECT_EQ(rp_submit_job(pool, &job, RP_NO_WAIT), RP_ECANCELED);
    job.name = "unknown";
    EXPECT_EQ(rp_submit_job(pool, &job, RP_NO_WAIT), RP_ENOENT);
    rp_pool_close(pool);
    EXPECT_EQ(rp_submit_job(pool, &job, RP_NO_WAIT), RP_ECLOSED);
    job.timeout_ns = -1;
    EXPECT_EQ(rp_submit_job(pool, &job, RP_NO_WAIT), RP_EINVAL);

    drain();
    EXPECT_EQ(stats().submitted, 2);
    EXPECT_EQ(stats().rejected, 1);
    EXPECT_EQ(stats().merged, 1);
    EXPECT_EQ(tally_count(&probes[0].endings) + tally_count(&reports), 0);
    EXPECT_OK(rp_unregister(pool, "known", RP_NO_WAIT));
}

static int fan_out(rp_ctx *ctx, void *depth)
{
    for (unsigned i = 0; depth && i < 2; i++)
        EXPECT_OK(rp_submit(rp_ctx_pool(ctx), fan_out, AS_ARG(AS_NUMBER(depth) - 1)));
    return count_job(ctx, NULL);
}

Test(submit, a_wait_covers_the_children_of_jobs)
{
    OPEN_POOL(.workers = 3);
    for (unsigned round = 1; round <= 20; round++) {
        EXPECT_OK(rp_submit(pool, fan_out, AS_ARG(7)));
        EXPECT_OK(rp_pool_wait(pool, RP_FOREVER));
        EXPECT_EQ(tally_count(&ran), round * 255);
    }
}
