/* rp_pool_run, and pools that have no workers but their callers. */
#include "fixture.h"

#include <limits.h>
#include <unistd.h>

SUITE(driven);

Test(driven, refuses_what_does_not_apply)
{
    OPEN_POOL(.caller_driven = true);
    EXPECT_EQ(stats().workers, 0);
    EXPECT_EQ(rp_pool_run(pool, 0, RP_NO_WAIT), RP_EINVAL);
    EXPECT_EQ(rp_pool_run(pool, -1, RP_NO_WAIT), RP_EINVAL);
    EXPECT_EQ(rp_pool_resize(pool, 1), RP_EINVAL);
    OPEN_POOL(.workers = 1);
    EXPECT_EQ(rp_pool_fd(pool), RP_EINVAL);
}

Test(driven, runs_up_to_max_jobs_in_order_and_waits_only_for_the_first)
{
    OPEN_POOL(.caller_driven = true);
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), RP_ETIMEDOUT);
    EXPECT_TIMES_OUT(rp_pool_run(pool, 1, deadline));
    for (unsigned i = 0; i < 5; i++)
        EXPECT_OK(rp_submit(pool, in_order_job, AS_ARG(i)));
    EXPECT_TIMES_OUT(rp_pool_wait(pool, deadline));
    EXPECT_EQ(tally_count(&ran), 0);
    EXPECT_EQ(rp_pool_run(pool, 2, PAST), 2);
    EXPECT_EQ(tally_count(&ran), 2);
    EXPECT_EQ(rp_pool_run(pool, INT_MAX, RP_FOREVER), 3);
    drain();
}

Test(driven, run_says_closed_only_once_no_job_waits)
{
    OPEN_POOL(.caller_driven = true);
    rp_deadline start = BRIEFLY;
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .not_before = start));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .not_before = FAR));
    rp_pool_close(pool);
    EXPECT_EQ(run_one(NULL), 1);
    EXPECT_GE(probes[0].started_ns, start.ns);
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), RP_ETIMEDOUT);
    struct call *runner = call_start_blocked(run_one, NULL);
    EXPECT_EQ(rp_pool_discard(pool, 1), 1);
    EXPECT_EQ(call_join(runner), RP_ECLOSED);
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), RP_ECLOSED);
}

Test(driven, a_blocked_run_wakes_for_a_job_a_delay_a_cancel_and_a_close)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .not_before = FAR, .token = token));
    struct call *runner = call_start_blocked(run_one, NULL);
    EXPECT_OK(submit_plain(NULL));
    EXPECT_EQ(call_join(runner), 1);
    runner = call_start_blocked(run_one, NULL);
    EXPECT_OK(SUBMIT(.fn = count_job, .not_before = BRIEFLY));
    EXPECT_EQ(call_join(runner), 1);
    runner = call_start_blocked(run_one, NULL);
    rp_token_cancel(token);
    EXPECT_EQ(call_join(runner), 0);
    EXPECT_DISCARDED(0, RP_ECANCELED);
    runner = call_start_blocked(run_one, NULL);
    rp_pool_close(pool);
    EXPECT_EQ(call_join(runner), RP_ECLOSED);
}

static _Thread_local bool callbacks_allowed;

static void report_where_allowed(void *user, const rp_outcome *outcome)
{
    (void)user, (void)outcome;
    EXPECT(callbacks_allowed);
    tally_add(&reports);
}

Test(driven, callbacks_wait_for_the_caller_and_discards_do_not_count_as_run)
{
    rp_token *pools_token = new_token(NULL, RP_FOREVER), *token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.caller_driven = true, .report = report_where_allowed, .token = pools_token);
    int fd = rp_pool_fd(pool);
    for (unsigned round = 1; round <= 2; round++) {
        EXPECT_OK(SUBMIT(.fn = count_job, .token = round == 1 ? token : NULL));
        EXPECT_OK(SUBMIT(.fn = count_job, .token = round == 1 ? token : NULL, .not_before = FAR));
        rp_token_cancel(round == 1 ? token : pools_token);
        EXPECT_TIMES_OUT(rp_pool_wait(pool, deadline));
        await_readable(AS_ARG(fd));
        callbacks_allowed = true;
        EXPECT_EQ(rp_pool_run(pool, 10, RP_NO_WAIT), 0);
        callbacks_allowed = false;
        EXPECT_EQ(tally_count(&reports), 2 * round);
    }
    EXPECT_EQ(run_one(NULL), RP_ECLOSED);
}

Test(driven, the_pools_expiry_wakes_a_run_a_submit_and_the_descriptor)
{
    rp_deadline deadline = BRIEFLY;
    OPEN_POOL(.caller_driven = true, .token = new_token(NULL, deadline));
    EXPECT_EQ(run_one(NULL), RP_ECLOSED);
    EXPECT_GE(now_ns(), deadline.ns);
    OPEN_POOL(.caller_driven = true, .token = new_token(NULL, BRIEFLY));
    await_readable(AS_ARG(rp_pool_fd(pool)));
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), RP_ECLOSED);
    OPEN_POOL(.caller_driven = true, .capacity = 1, .token = new_token(NULL, BRIEFLY));
    EXPECT_EQ(rp_submit_batch(pool, count_job, (void *[2]){0}, 2, RP_FOREVER, NULL), RP_ECLOSED);
}

Test(driven, shutdown_and_destroy_run_the_remaining_jobs_and_stop_discards_them)
{
    for (unsigned way = 0; way < 3; way++) {
        OPEN_POOL(.caller_driven = true, .retry = RETRY(.max_attempts = 2, .delay_ns = 1000));
        EXPECT_OK(submit_plain(NULL));
        EXPECT_OK(SUBMIT(.fn = fail_job, .idempotent = true, .not_before = BRIEFLY, .key = "k"));
        EXPECT_OK(SUBMIT(.fn = count_job, .key = "k"));
        if (way == 0)
            destroy_pool();
        else
            EXPECT_OK(way == 1 ? shut_down_pool(NULL) : stop_pool(NULL));
        EXPECT_EQ(tally_count(&ran), way < 2 ? 4 : 0);
        EXPECT_EQ(tally_count(&reports), way < 2 ? 1 : 3);
    }
}

Test(driven, shutdown_cancels_at_its_deadline)
{
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(SUBMIT(PROBE(probe_sleeps, 0)));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .not_before = FAR));
    struct call *runner = call_start(run_one, NULL);
    AWAIT_START(0);
    EXPECT_TIMES_OUT(rp_pool_shutdown(pool, deadline));
    EXPECT_EQ(call_join(runner), 1);
    EXPECT_ENDING(0, RP_END_FAILED, RP_ECANCELED, 1);
    finish_discarding();
    EXPECT_DISCARDED(1, RP_ECANCELED);
}

static int outlast(rp_ctx *ctx, void *deadline)
{
    sleep_until_ns(((rp_deadline *)deadline)->ns);
    return count_job(ctx, NULL);
}

Test(driven, shutdown_starts_no_more_jobs_after_its_deadline)
{
    rp_deadline deadline = BRIEFLY;
    OPEN_POOL(.caller_driven = true);
    for (unsigned i = 0; i < 10; i++)
        EXPECT_OK(rp_submit(pool, outlast, &deadline));
    EXPECT_EQ(rp_pool_shutdown(pool, deadline), RP_ETIMEDOUT);
    finish_discarding();
    EXPECT_IN(tally_count(&ran), 0, 1);
    drain();
}

Test(driven, the_descriptor_is_readable_exactly_while_run_would_not_block)
{
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(submit_plain(NULL));
    int fd = rp_pool_fd(pool);
    EXPECT_EQ(rp_pool_fd(pool), fd);
    EXPECT(is_readable(fd));
    EXPECT_OK(SUBMIT(.fn = count_job, .key = "k"));
    EXPECT_OK(SUBMIT(.fn = count_job, .key = "k"));
    for (unsigned left = 3; left-- > 0;) {
        EXPECT_EQ(run_one(NULL), 1);
        EXPECT_EQ(is_readable(fd), left > 0);
    }
    EXPECT_OK(rp_submit_batch(pool, count_job, (void *[2]){0}, 2, RP_NO_WAIT, NULL));
    EXPECT(is_readable(fd));
    EXPECT_EQ(rp_pool_discard(pool, 2), 2);
    EXPECT(!is_readable(fd));
    rp_pool_close(pool);
    EXPECT(is_readable(fd));
    EXPECT_EQ(run_one(NULL), RP_ECLOSED);
    EXPECT(is_readable(fd));
}

Test(driven, the_descriptor_follows_delays_and_backoff)
{
    OPEN_POOL(.caller_driven = true, .retry = RETRY(.max_attempts = 2, .delay_ns = NS_PER_MS));
    EXPECT_OK(SUBMIT(.fn = count_job, .not_before = FAR));
    int fd = rp_pool_fd(pool);
    EXPECT(!is_readable(fd));
    EXPECT_OK(SUBMIT(PROBE(probe_fails, 0), .not_before = BRIEFLY, .idempotent = true));
    for (unsigned attempt = 1; attempt <= 2; attempt++) {
        await_readable(AS_ARG(fd));
        EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), 1);
    }
    EXPECT_ENDING(0, RP_END_FAILED, JOB_ERROR, 2);
    EXPECT(!is_readable(fd));
    rp_pool_close(pool);
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), RP_ETIMEDOUT);
    EXPECT(!is_readable(fd));
    rp_pool_cancel(pool);
    EXPECT(is_readable(fd));
}

enum {
    JOBS = 1000
};

/* A submitter awaits every few jobs, so no later submit can make up for a missed wake-up. */
static void submit_or_loop(unsigned index)
{
    static struct tally accepted;
    if (index > 0) {
        for (unsigned i = 1; i <= JOBS; i++) {
            EXPECT_OK(index == 1 ? submit_plain(NULL) : SUBMIT(.fn = count_job, .key = "k"));
            unsigned so_far = tally_add(&accepted);
            if (i % 4 == 0)
                tally_await(&ran, so_far);
        }
        return;
    }
    while (tally_count(&ran) < 2 * JOBS) {
        await_readable(AS_ARG(rp_pool_fd(pool)));
        int count = rp_pool_run(pool, 3, RP_NO_WAIT);
        EXPECT(count > 0 || count == RP_ETIMEDOUT);
    }
}

Test(driven, the_descriptor_misses_no_wake_up_under_racing_submitters)
{
    OPEN_POOL(.caller_driven = true, .capacity = 5);
    race(3, submit_or_loop);
    drain();
}

static void run_or_feed(unsigned index)
{
    if (index > 0) {
        EXPECT_EQ(run_one(NULL), 1);
        while (rp_pool_run(pool, 7, RP_FOREVER) != RP_ECLOSED)
            continue;
        return;
    }
    for (unsigned i = 0; i < JOBS; i++)
        EXPECT_OK(rp_submit(pool, meet_job, AS_ARG(3)));
    rp_pool_close(pool);
}

Test(driven, many_threads_may_run_one_pool)
{
    OPEN_POOL(.caller_driven = true, .capacity = 64);
    race(4, run_or_feed);
    drain();
    EXPECT_EQ(tally_count(&ran), JOBS);
}

static int expect_callers_thread(rp_ctx *ctx, void *thread)
{
    EXPECT_EQ(gettid(), AS_NUMBER(thread));
    EXPECT_EQ(rp_ctx_worker(ctx), -1);
    EXPECT(rp_ctx_local(ctx) == NULL);
    return 0;
}

Test(driven, a_caller_may_help_an_ordinary_pool)
{
    OPEN_POOL(.workers = 1);
    hold_workers(1);
    EXPECT_OK(rp_submit(pool, expect_callers_thread, AS_ARG(gettid())));
    EXPECT_EQ(run_one(NULL), 1);
    EXPECT_TIMES_OUT(rp_pool_run(pool, 1, deadline));
    struct call *helper = call_start_blocked(run_one, NULL);
    EXPECT_OK(submit_plain(NULL));
    EXPECT_EQ(call_join(helper), 1);
    drain();
    EXPECT_EQ(stats().succeeded, 3);
}

static int run_nested(rp_ctx *ctx, void *probe)
{
    rp_ctx_fail(ctx, JOB_ERROR, "outer");
    EXPECT_OK(SUBMIT(PROBE(probe_fails, 1)));
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), 1);
    probe_succeeds(ctx, probe);
    return JOB_ERROR;
}

Test(driven, a_job_may_run_others_and_keeps_its_own_context)
{
    OPEN_POOL(.workers = 1);
    EXPECT_OK(SUBMIT(PROBE(run_nested, 0)));
    drain();
    EXPECT_STR(probes[0].outcome.message, "outer");
    EXPECT_STR(probes[1].outcome.message, "attempt 1");
}

static int make_local(void *user, unsigned index, void **local)
{
    (void)index;
    *local = user;
    return 0;
}

static int run_one_deeper(rp_ctx *ctx, void *depth)
{
    if (depth) {
        EXPECT_OK(rp_submit(pool, run_one_deeper, AS_ARG(AS_NUMBER(depth) - 1)));
        EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), 1);
    }
    EXPECT_EQ(rp_ctx_worker(ctx), 0);
    EXPECT(rp_ctx_local(ctx) == probes);
    return count_job(ctx, NULL);
}

Test(driven, jobs_run_inside_a_workers_job_have_its_index_and_local)
{
    OPEN_POOL(.workers = 1, .worker_init = make_local, .user = probes);
    EXPECT_OK(rp_submit(pool, run_one_deeper, AS_ARG(3)));
    drain();
    EXPECT_EQ(tally_count(&ran), 4);
}

Test(driven, run_returns_0_when_it_ends_only_a_cancelled_delay_of_a_cancelled_pool)
{
    rp_token *pools = new_token(NULL, RP_FOREVER), *jobs = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.caller_driven = true, .token = pools);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .token = jobs, .not_before = FAR));
    rp_token_cancel(jobs);
    rp_token_cancel(pools);
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), 0);
    EXPECT_DISCARDED(0, RP_ECANCELED);
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), RP_ECLOSED);
}
