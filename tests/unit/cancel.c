/* Jobs that are delayed, or cancelled before they start, and cancels that race a start, a finish or a
 * backoff. */
#include "fixture.h"

SUITE(cancel);

Test(cancel, a_dead_token_group_or_expiry_refuses_the_job)
{
    rp_token *cancelled = new_token(NULL, RP_FOREVER), *expired = new_token(NULL, PAST);
    rp_token_cancel(cancelled);
    OPEN_POOL(.workers = 1);
    EXPECT_EQ(SUBMIT(.fn = count_job, .token = cancelled), RP_ECANCELED);
    EXPECT_EQ(SUBMIT(.fn = count_job, .token = expired), RP_ETIMEDOUT);
    EXPECT_EQ(SUBMIT(.fn = count_job, .group = new_group(cancelled, 0)), RP_ECANCELED);
    EXPECT_EQ(SUBMIT(.fn = count_job, .group = new_group(expired, 0)), RP_ETIMEDOUT);
    EXPECT_EQ(SUBMIT(.fn = count_job, .expires = PAST), RP_ETIMEDOUT);
    EXPECT_EQ(stats().submitted + stats().rejected + tally_count(&reports), 0);
}

Test(cancel, ends_a_wait_for_admission)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    rp_group *group = new_group(NULL, 0);
    rp_job by_token = {.fn = count_job, .token = new_token(token, RP_FOREVER)};
    rp_job by_group = {.fn = count_job, .group = group, .key = "k"};
    OPEN_POOL(.caller_driven = true, .capacity = 1);
    EXPECT_OK(submit_plain(NULL));
    struct call *first = call_start_blocked(submit_job, &by_token);
    struct call *second = call_start_blocked(submit_job, &by_group);
    rp_token_cancel(token);
    EXPECT_EQ(call_join(first), RP_ECANCELED);
    EXPECT(!gate_is_open(&second->returned));
    rp_group_cancel(group);
    EXPECT_EQ(call_join(second), RP_ECANCELED);
    EXPECT_OK(rp_group_wait(group, RP_NO_WAIT));

    EXPECT_TIMES_OUT(SUBMIT(.fn = count_job, .expires = deadline));
    EXPECT_TIMES_OUT(SUBMIT_BY(FAR, .fn = count_job, .token = new_token(NULL, deadline)));
    EXPECT_TIMES_OUT(SUBMIT(.fn = count_job, .group = new_group(new_token(NULL, deadline), 0)));
    EXPECT_EQ(stats().submitted, 1);
}

Test(cancel, a_job_cancelled_while_it_waits_never_starts)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.workers = 1);
    EXPECT_OK(SUBMIT(PROBE(probe_holds, 0), .key = "k"));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .token = token));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .group = new_group(token, 0), .key = "k"));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 3), .key = "k"));
    rp_token_cancel(token);
    gate_open(&probes[0].go);
    EXPECT_DISCARDED(1, RP_ECANCELED);
    EXPECT_DISCARDED(2, RP_ECANCELED);
    EXPECT_SUCCEEDED(3);
}

static bool expire_while_waiting(int64_t window_ns)
{
    OPEN_POOL(.workers = 1);
    hold_workers(1);
    rp_deadline deadline = rp_in_ns(window_ns);
    rp_token *token = new_token(NULL, deadline);
    if (SUBMIT(PROBE(probe_succeeds, 0), .expires = deadline) != RP_OK ||
        SUBMIT(PROBE(probe_succeeds, 1), .expires = deadline, .not_before = FAR) != RP_OK ||
        SUBMIT(PROBE(probe_succeeds, 2), .token = token, .not_before = FAR) != RP_OK)
        return false;
    /* Those in a delay end on time, with no worker. */
    EXPECT_DISCARDED(1, RP_ETIMEDOUT);
    EXPECT_GE(now_ns(), deadline.ns);
    EXPECT_DISCARDED(2, RP_ETIMEDOUT);
    release_workers();
    EXPECT_DISCARDED(0, RP_ETIMEDOUT);
    return true;
}

Test(cancel, a_job_that_expires_while_it_waits_never_starts)
{
    WIDENING(expire_while_waiting);
}

Test(cancel, a_delayed_job_gives_up_its_slot_though_the_worker_is_stuck)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.workers = 1, .capacity = 1);
    hold_workers(1);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .token = token, .not_before = FAR));
    struct call *blocked = call_start_blocked(submit_plain, NULL);
    rp_token_cancel(token);
    EXPECT_OK(call_join(blocked));
    EXPECT_DISCARDED(0, RP_ECANCELED);
}

Test(cancel, a_slow_callback_of_a_cancelled_delay_holds_up_no_other_delay)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.workers = 2);
    EXPECT_OK(SUBMIT(.fn = count_job, .arg = &probes[0], .done = probe_done_and_hold, .token = token,
                     .not_before = FAR));
    rp_token_cancel(token);
    EXPECT_DISCARDED(0, RP_ECANCELED);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .not_before = BRIEFLY));
    EXPECT_SUCCEEDED(1);
    gate_open(&probes[0].go);
}

Test(cancel, a_delay_never_ends_early_and_occupies_no_worker)
{
    OPEN_POOL(.workers = 1);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .not_before = rp_in_ms(INT64_MAX)));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .not_before = PAST));
    EXPECT_SUCCEEDED(1);
    EXPECT_TIMES_OUT(rp_pool_wait(pool, deadline));
    rp_deadline start = BRIEFLY;
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .not_before = start));
    EXPECT_SUCCEEDED(2);
    EXPECT_GE(probes[2].started_ns, start.ns);
    EXPECT_OK(rp_pool_stop(pool, PATIENTLY));
    EXPECT_DISCARDED(0, RP_ECANCELED);
}

enum {
    TIMERS = 500,
    STRIDE = 137 /* shares no factor with TIMERS, so it shuffles them */
};

static unsigned places[2 * TIMERS];

static int note_place(rp_ctx *ctx, void *place)
{
    (void)ctx;
    places[tally_add(&ran) - 1] = AS_NUMBER(place);
    return 0;
}

/* Every odd one is cancelled, which takes timers from the middle of the order. */
static bool start_in_order_of_time(int64_t window_ns)
{
    OPEN_POOL(.workers = 1);
    rp_group *odd = new_group(NULL, 0);
    int64_t first = now_ns() + window_ns;
    for (unsigned i = 0; i < 2 * TIMERS; i++) {
        unsigned place = i / 2 * STRIDE % TIMERS;
        EXPECT_OK(SUBMIT(.fn = note_place, .arg = AS_ARG(place), .group = i % 2 ? odd : NULL,
                         .not_before = {first + (int64_t)place * 2000 + i % 2}));
    }
    rp_group_cancel(odd);
    bool in_time = now_ns() < first;
    drain();
    return in_time;
}

Test(cancel, delayed_jobs_start_in_order_of_time)
{
    WIDENING(start_in_order_of_time);
    EXPECT_EQ(tally_count(&ran), TIMERS);
    for (unsigned i = 0; i < TIMERS; i++)
        EXPECT_EQ(places[i], i);
}

static bool cancel_after_the_delay(int64_t window_ns)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.caller_driven = true);
    rp_deadline due = rp_in_ns(window_ns);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .not_before = due));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .not_before = due, .token = token));
    if (now_ns() >= due.ns)
        return false;
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .not_before = FAR));
    EXPECT_EQ(rp_pool_run(pool, 1, PATIENTLY), 1);
    EXPECT_SUCCEEDED(0);
    rp_token_cancel(token);
    EXPECT_EQ(rp_pool_run(pool, 1, PATIENTLY), 0);
    EXPECT_DISCARDED(1, RP_ECANCELED);
    EXPECT_EQ(rp_pool_discard(pool, SIZE_MAX), 1);
    EXPECT_DISCARDED(2, RP_ECANCELED);
    return true;
}

Test(cancel, a_job_cancelled_after_its_delay_ends_once_and_leaves_other_timers_alone)
{
    WIDENING(cancel_after_the_delay);
}

enum {
    RACES = 300,
    LANES = 2
};

static rp_job_fn racing_job;
static int64_t backoff_ns;

/* The cancel follows the submit, or the start, by a distance that differs each time. */
static void race_cancels(unsigned lane)
{
    for (unsigned i = 0; i < RACES; i++) {
        struct probe probe = {0};
        rp_token *token;
        EXPECT_OK(rp_token_create(&token, NULL, RP_FOREVER));
        EXPECT_OK(SUBMIT(.fn = racing_job, .arg = &probe, .done = probe_done, .token = token,
                         .idempotent = true, .key = lane ? "k" : NULL,
                         .retry = RETRY(.max_attempts = 1000, .delay_ns = backoff_ns)));
        if (i % 3 == 0)
            tally_await(&probe.runs, 1);
        for (int64_t until = now_ns() + (int64_t)(i % 50) * 400; now_ns() < until;)
            continue;
        rp_token_cancel(token);
        unsigned runs_at_cancel = tally_count(&probe.runs);
        rp_token_release(token);

        tally_await(&probe.endings, 1);
        unsigned runs = tally_count(&probe.runs);
        EXPECT_IN(runs, runs_at_cancel, runs_at_cancel + 1);
        if (runs == 0)
            expect_ending(&probe, RP_END_DISCARDED, RP_ECANCELED, 0, __FILE__, __LINE__);
        else if (racing_job == probe_succeeds)
            expect_ending(&probe, RP_END_SUCCEEDED, 0, 1, __FILE__, __LINE__);
        else if (racing_job == probe_sleeps)
            expect_ending(&probe, RP_END_FAILED, RP_ECANCELED, 1, __FILE__, __LINE__);
        else
            expect_ending(&probe, RP_END_FAILED, JOB_ERROR, runs, __FILE__, __LINE__);
    }
}

static void race_cancels_against(rp_job_fn job, int64_t delay_ns)
{
    racing_job = job;
    backoff_ns = delay_ns;
    OPEN_POOL(.workers = LANES);
    race(LANES, race_cancels);
    drain();
    EXPECT_EQ(stats().completed, LANES * RACES);
}

Test(cancel, racing_a_start_is_never_missed)
{
    race_cancels_against(probe_sleeps, 0);
}

Test(cancel, racing_a_finish_leaves_one_ending)
{
    race_cancels_against(probe_succeeds, 0);
}

Test(cancel, racing_the_entry_into_backoff_is_never_missed)
{
    race_cancels_against(probe_fails, FAR_NS);
}

Test(cancel, racing_the_end_of_backoff_keeps_the_last_outcome)
{
    race_cancels_against(probe_fails, 1000);
}
