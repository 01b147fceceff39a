/* Periodic jobs: the grid, what starts again with each beat, and the one ending. */
#include "kinds.h"

KINDS_SUITE(periodic);

enum {
    BEATS = 40,    /* a backoff that went on doubling for this long would outlast the watchdog */
    SOON_NS = 1000 /* a period whose next beat is always about due */
};

#define EVERY_HOUR(job, index) PROBE(job, index), .every_ns = FAR_NS

static void await_first_beat(void)
{
    AWAIT(tally_count(&probes[0].runs) == 1 && stats().active == 0);
    await_quiet_workers(); /* The job takes its slot again a moment after it stops being active. */
}

static int beat_until(rp_ctx *ctx, void *last)
{
    EXPECT_EQ(rp_ctx_attempt(ctx), 1);
    return tally_add(&ran) < AS_NUMBER(last) ? 0 : JOB_ERROR;
}

Test(periodic, refuses_a_negative_period_and_a_key)
{
    OPEN_POOL(.workers = 1);
    EXPECT_EQ(SUBMIT(.fn = count_job, .every_ns = -1), RP_EINVAL);
    EXPECT_EQ(SUBMIT(.fn = count_job, .every_ns = 1, .key = "k"), RP_EINVAL);
    EXPECT_EQ(SUBMIT(.fn = count_job, .every_ns = 1, .key_bytes = "k", .key_len = 1), RP_EINVAL);
    EXPECT_EQ(stats().submitted, 0);
}

Test(periodic, is_one_job_that_goes_on_until_a_beat_fails)
{
    for (EACH_KIND_WITH_WORKERS) {
        const rp_outcome *outcome = RUN_JOB(.fn = beat_until, .arg = AS_ARG(BEATS), .every_ns = SOON_NS);
        EXPECT(outcome->end == RP_END_FAILED && outcome->result == JOB_ERROR && outcome->attempts == 1);
        drain();
        EXPECT_EQ(tally_count(&ran), BEATS);
        EXPECT_EQ(tally_count(&reports), 1);
        EXPECT(stats().submitted == 1 && stats().started == 1 && stats().retries == 0);
    }
}

static int check_the_grid(rp_ctx *ctx, void *origin)
{
    EXPECT_GE(now_ns(), *(int64_t *)origin + tally_count(&ran) * NS_PER_MS);
    return beat_until(ctx, AS_ARG(10));
}

Test(periodic, no_beat_comes_before_its_time)
{
    OPEN_POOL(.workers = 2);
    rp_deadline origin = BRIEFLY;
    RUN_JOB(.fn = check_the_grid, .arg = &origin.ns, .not_before = origin, .every_ns = NS_PER_MS);
    EXPECT_EQ(tally_count(&ran), 10);
}

static bool run_one_beat_late(int64_t period)
{
    OPEN_POOL(.caller_driven = true);
    rp_deadline origin = rp_in_ns(period);
    EXPECT_OK(SUBMIT(.fn = count_job, .not_before = origin, .every_ns = period));
    sleep_until_ns(origin.ns + 5 * period / 2);
    int beats = rp_pool_run(pool, 3, RP_NO_WAIT);
    if (now_ns() >= origin.ns + 3 * period)
        return false;
    EXPECT_EQ(beats, 1);
    sleep_until_ns(origin.ns + 3 * period);
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), 1);
    return true;
}

Test(periodic, a_late_beat_skips_those_missed_and_leaves_the_grid_alone)
{
    WIDENING(run_one_beat_late);
}

Test(periodic, the_longest_period_does_not_wrap_around)
{
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(SUBMIT(.fn = count_job, .every_ns = INT64_MAX));
    EXPECT_EQ(rp_pool_run(pool, 2, RP_NO_WAIT), 1);
    EXPECT_TIMES_OUT(rp_pool_run(pool, 1, deadline));
}

/* The count is plain memory, so ThreadSanitizer checks that each beat sees the one before. */
static int count_slowly(rp_ctx *ctx, void *count)
{
    unsigned before = *(unsigned *)count;
    EXPECT_EQ(before, tally_count(&ran));
    EXPECT_OK(rp_ctx_sleep(ctx, rp_in_ns(50 * (int64_t)SOON_NS)));
    EXPECT_EQ((*(unsigned *)count)++, before);
    return beat_until(ctx, AS_ARG(BEATS));
}

Test(periodic, beats_never_overlap_and_share_one_copy_of_the_argument)
{
    unsigned count = 0;
    OPEN_POOL(.workers = 4);
    RUN_JOB(.fn = count_slowly, .arg = &count, .arg_size = sizeof count, .every_ns = 1);
    EXPECT_EQ(tally_count(&ran), BEATS);
    EXPECT_EQ(count, 0);
}

static int fill_the_pool(rp_ctx *ctx, void *last)
{
    EXPECT_EQ(TRY_SUBMIT(.fn = do_nothing, .not_before = FAR), tally_count(&ran) ? RP_EFULL : RP_OK);
    return beat_until(ctx, last);
}

Test(periodic, a_full_pool_cannot_lose_it)
{
    OPEN_POOL(.workers = 1, .capacity = 1);
    EXPECT_OK(SUBMIT(.fn = fill_the_pool, .arg = AS_ARG(BEATS), .every_ns = SOON_NS));
    tally_await(&reports, 1);
    EXPECT_EQ(tally_count(&ran), BEATS);
    rp_pool_cancel(pool);
}

Test(periodic, a_beat_that_is_always_due_starves_no_other_job)
{
    OPEN_POOL(.workers = 1);
    EXPECT_OK(SUBMIT(.fn = count_job, .every_ns = 1));
    tally_await(&ran, 3);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0)));
    EXPECT_SUCCEEDED(0);
}

static struct tally events[RP_EVENT_END + 1];

static void count_event(void *user, const rp_event *event)
{
    (void)user;
    tally_add(&events[event->kind]);
}

static int succeed_at_the_second_attempt(rp_ctx *ctx, void *arg)
{
    unsigned before = tally_add(&ran) - 1;
    (void)arg;
    EXPECT_EQ(rp_ctx_attempt(ctx), before % 2 + 1);
    if (before % 2 == 0)
        return rp_ctx_fail(ctx, JOB_ERROR, "a first attempt");
    return before / 2 + 1 < BEATS ? 0 : JOB_ERROR;
}

Test(periodic, attempts_and_backoff_start_again_with_each_beat)
{
    OPEN_POOL(.workers = 2, .observer = count_event, .retry = RETRY(.max_attempts = 2, .delay_ns = SOON_NS));
    const rp_outcome *outcome =
        RUN_JOB(.fn = succeed_at_the_second_attempt, .every_ns = SOON_NS, .idempotent = true);
    EXPECT_EQ(outcome->attempts, 2);
    EXPECT_STR(outcome->message, NULL);
    EXPECT_EQ(stats().started, 1);
    EXPECT_EQ(stats().retries, BEATS);
    EXPECT_EQ(tally_count(&events[RP_EVENT_START]), 2 * BEATS);
    EXPECT_EQ(tally_count(&events[RP_EVENT_RETRY]), BEATS);
    EXPECT_EQ(tally_count(&events[RP_EVENT_END]), 1);
}

static bool retry_in_a_later_beat(int64_t window)
{
    OPEN_POOL(.caller_driven = true, .retry = RETRY(.max_attempts = 2, .max_elapsed_ns = window));
    EXPECT_OK(SUBMIT(.fn = succeed_at_the_second_attempt, .every_ns = 1, .idempotent = true));
    for (unsigned beat = 1; beat <= 2; beat++) {
        int64_t began = now_ns();
        while (tally_count(&ran) < 2 * beat && tally_count(&reports) == 0)
            rp_pool_run(pool, 1, BRIEFLY);
        if (now_ns() >= began + window)
            return false;
        EXPECT_EQ(tally_count(&ran), 2 * beat);
        sleep_until_ns(now_ns() + window);
    }
    return true;
}

Test(periodic, the_time_allowed_for_retries_starts_again_with_each_beat)
{
    WIDENING(retry_in_a_later_beat);
}

static int outlast_the_timeout(rp_ctx *ctx, void *last_ended)
{
    EXPECT_GE(rp_ctx_deadline(ctx).ns, *(int64_t *)last_ended + NS_PER_MS);
    EXPECT_EQ(rp_ctx_sleep(ctx, RP_FOREVER), RP_ETIMEDOUT);
    EXPECT_GE(now_ns(), rp_ctx_deadline(ctx).ns);
    *(int64_t *)last_ended = now_ns();
    return beat_until(ctx, AS_ARG(3));
}

Test(periodic, the_timeout_starts_again_with_each_beat)
{
    int64_t last_ended = now_ns();
    OPEN_POOL(.workers = 1);
    RUN_JOB(.fn = outlast_the_timeout, .arg = &last_ended, .every_ns = 1, .timeout_ns = NS_PER_MS);
    EXPECT_EQ(tally_count(&ran), 3);
}

Test(periodic, a_panic_ends_it)
{
    OPEN_POOL(.workers = 1);
    EXPECT_EQ(RUN_JOB(.fn = panic_with, .every_ns = 1)->end, RP_END_PANICKED);
    EXPECT_EQ(stats().panics, 1);
}

Test(periodic, between_beats_it_holds_a_slot_and_no_worker_and_waits_wait_for_it)
{
    rp_group *group = new_group(NULL, 0);
    OPEN_POOL(.workers = 1, .capacity = 1);
    EXPECT_OK(SUBMIT(EVERY_HOUR(probe_succeeds, 0), .group = group));
    await_first_beat();
    EXPECT_EQ(stats().queued, 1);
    EXPECT_EQ(TRY_SUBMIT(.fn = count_job), RP_EFULL);
    EXPECT_TIMES_OUT(rp_pool_wait(pool, deadline));
    EXPECT_TIMES_OUT(rp_group_wait(group, deadline));
    rp_group_cancel(group);
    EXPECT_OK(rp_group_wait(group, PATIENTLY));
    EXPECT_OK(rp_group_result(group));
}

enum way_out {
    BY_TOKEN,
    BY_UNREGISTER,
    BY_CLOSE,
    BY_SHUTDOWN,
    BY_STOP,
    BY_CANCEL,
    WAYS_OUT
};

/* Returns the job's token. */
static rp_token *submit_by_name(rp_job_fn fn, rp_deadline not_before, int64_t period)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.workers = 1);
    EXPECT_OK(REGISTER("tick", .fn = fn, .done = probe_done));
    EXPECT_OK(SUBMIT(.name = "tick", .arg = &probes[0], .token = token, .not_before = not_before,
                     .every_ns = period));
    return token;
}

static void end_it(enum way_out way, rp_token *token, rp_deadline deadline)
{
    if (way == BY_TOKEN)
        rp_token_cancel(token);
    else if (way == BY_UNREGISTER)
        rp_unregister(pool, "tick", deadline);
    else if (way == BY_CLOSE)
        rp_pool_close(pool);
    else if (way == BY_SHUTDOWN)
        rp_pool_shutdown(pool, deadline);
    else if (way == BY_STOP)
        rp_pool_stop(pool, deadline);
    else
        rp_pool_cancel(pool);
}

Test(periodic, ended_between_beats_it_has_its_last_outcome)
{
    for (enum way_out way = 0; way < WAYS_OUT; way++) {
        rp_token *token = submit_by_name(probe_succeeds, PAST, FAR_NS);
        await_first_beat();
        end_it(way, token, RP_FOREVER);
        EXPECT_SUCCEEDED(0);
        drain();
        EXPECT(stats().succeeded == 1 && tally_count(&reports) == 0);
    }
}

Test(periodic, ended_before_its_first_beat_it_is_discarded)
{
    for (enum way_out way = 0; way < WAYS_OUT; way++) {
        end_it(way, submit_by_name(probe_succeeds, FAR, 1), RP_FOREVER);
        EXPECT_DISCARDED(0, RP_ECANCELED);
        drain();
    }
}

static int hold_and_succeed(rp_ctx *ctx, void *probe)
{
    probe_holds(ctx, probe);
    return 0;
}

Test(periodic, ended_during_a_beat_it_finishes_that_and_begins_no_other)
{
    for (enum way_out way = 0; way < 2 * WAYS_OUT; way++) {
        rp_token *token = submit_by_name(hold_and_succeed, PAST, way < WAYS_OUT ? 1 : FAR_NS);
        AWAIT_START(0);
        end_it(way % WAYS_OUT, token, RP_NO_WAIT);
        EXPECT_EQ(tally_count(&probes[0].endings), 0);
        gate_open(&probes[0].go);
        EXPECT_SUCCEEDED(0);
    }
}

Test(periodic, a_beat_that_is_due_but_has_no_worker_does_not_begin_once_ended)
{
    for (enum way_out way = 0; way < WAYS_OUT; way++) {
        rp_token *token = new_token(NULL, RP_FOREVER);
        OPEN_POOL(.workers = 1);
        EXPECT_OK(REGISTER("tick", .fn = count_job));
        EXPECT_OK(SUBMIT(.name = "tick", .token = token, .every_ns = 1));
        tally_await(&ran, 1);
        hold_workers(1);
        unsigned beats = tally_count(&ran);
        EXPECT_OK(SUBMIT(.name = "tick", .token = token, .every_ns = 1));
        end_it(way, token, RP_NO_WAIT);
        drain();
        EXPECT_EQ(tally_count(&ran), beats);
        EXPECT_EQ(stats().discarded, 1);
    }
}

Test(periodic, closing_lets_a_beat_finish_its_retries)
{
    OPEN_POOL(.caller_driven = true, .retry = RETRY(.max_attempts = 2, .delay_ns = NS_PER_MS));
    EXPECT_OK(SUBMIT(.fn = succeed_at_the_second_attempt, .every_ns = 1, .idempotent = true));
    EXPECT_EQ(run_one(NULL), 1);
    EXPECT_OK(shut_down_pool(NULL));
    EXPECT_EQ(tally_count(&ran), 2);
    EXPECT_EQ(stats().succeeded, 1);
}

static bool expire_after_one_beat(int64_t window)
{
    OPEN_POOL(.workers = 1);
    int result = SUBMIT(EVERY_HOUR(probe_succeeds, 0), .expires = rp_in_ns(window));
    EXPECT(result == RP_OK || result == RP_ETIMEDOUT);
    drain();
    if (tally_count(&ran) == 0)
        return false;
    EXPECT_SUCCEEDED(0);
    return true;
}

Test(periodic, expiry_ends_it_without_waiting_for_the_next_beat)
{
    WIDENING(expire_after_one_beat);
}

Test(periodic, a_discard_ends_it_with_its_last_outcome)
{
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(SUBMIT(EVERY_HOUR(probe_succeeds, 0)));
    EXPECT_EQ(run_one(NULL), 1);
    EXPECT_EQ(rp_pool_discard(pool, SIZE_MAX), 1);
    EXPECT_SUCCEEDED(0);
}

Test(periodic, unregistering_ends_only_the_jobs_of_that_name)
{
    submit_by_name(probe_succeeds, FAR, 1);
    EXPECT_OK(REGISTER("other", .fn = count_job));
    EXPECT_OK(SUBMIT(.name = "other", .every_ns = SOON_NS));
    EXPECT_OK(rp_unregister(pool, "tick", PATIENTLY));
    EXPECT_EQ(tally_count(&probes[0].endings), 1);
    tally_await(&ran, tally_count(&ran) + 3);
}

Test(periodic, closing_the_parent_ends_it_in_a_child_even_while_paused)
{
    rp_pool *parent = OPEN_CHILD_OF(1, .name = "child");
    EXPECT_OK(SUBMIT(EVERY_HOUR(probe_succeeds, 0)));
    await_first_beat();
    EXPECT_OK(rp_pool_pause(pool, RP_FOREVER));
    rp_pool_close(parent);
    EXPECT_SUCCEEDED(0);
}

Test(periodic, closing_a_caller_driven_pool_ends_it_in_the_next_run)
{
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(SUBMIT(EVERY_HOUR(probe_succeeds, 0)));
    EXPECT_EQ(run_one(NULL), 1);
    int fd = rp_pool_fd(pool);
    EXPECT(!is_readable(fd));
    rp_pool_close(pool);
    await_readable(AS_ARG(fd));
    EXPECT_EQ(tally_count(&probes[0].endings), 0);
    EXPECT(run_one(NULL) <= 0);
    EXPECT_SUCCEEDED(0);
    EXPECT_EQ(run_one(NULL), RP_ECLOSED);
}

Test(periodic, many_at_every_stage_of_their_beat_each_end_once)
{
    enum {
        JOBS = 30
    };
    for (enum way_out way = 0; way < WAYS_OUT; way++) {
        for (EACH_BUFFERED_KIND) {
            rp_token *token = new_token(NULL, RP_FOREVER);
            EXPECT_OK(REGISTER("tick", .fn = count_job));
            for (int64_t i = 0; i < JOBS; i++)
                EXPECT_OK(SUBMIT(.name = "tick", .token = token, .every_ns = INT64_C(1) << (2 * i)));
            tally_await(&ran, JOBS);
            end_it(way, token, RP_FOREVER);
            drain();
            EXPECT_EQ(stats().failed, stats().discarded);
        }
    }
}
