/* Ordered groups: jobs run in parallel and end one at a time, in the order accepted. */
#include "kinds.h"
#include "scenes.h"

#include <sched.h>
#include <unistd.h>

KINDS_SUITE(ordered);

static rp_group *group;

/* Plain memory, so ThreadSanitizer checks that each `done` sees the one before. */
static unsigned turn;

static void end_in_turn(void *number, const rp_outcome *outcome)
{
    (void)outcome;
    EXPECT_EQ(AS_NUMBER(number), turn++);
}

static void probe_ends_in_turn(void *probe, const rp_outcome *outcome)
{
    end_in_turn(AS_ARG((struct probe *)probe - probes), outcome);
    probe_done(probe, outcome);
}

#define IN_TURN(job, index) .fn = (job), .arg = &probes[index], .done = probe_ends_in_turn, .group = group
#define NUMBERED(job, number) .fn = (job), .arg = AS_ARG(number), .done = end_in_turn, .group = group

/* Makes the group, and holds its first job, probes[0], on a worker. */
static void hold_the_first(rp_job_fn fn, unsigned flags)
{
    group = new_group(NULL, RP_ORDERED | flags);
    turn = 0;
    EXPECT_OK(SUBMIT(IN_TURN(fn, 0)));
    AWAIT_START(0);
}

static void await_turn_waiters(unsigned count)
{
    tally_await(&ran, count + 1);
    AWAIT(stats().active == 1 && stats().queued == count);
    await_quiet_workers(); /* A job takes its slot again a moment after it stops being active. */
    EXPECT_EQ(stats().completed, 0);
}

static void release_the_first(void)
{
    EXPECT_EQ(tally_count(&probes[0].endings) + tally_count(&probes[1].endings), 0);
    gate_open(&probes[0].go);
    EXPECT_OK(rp_group_wait(group, PATIENTLY));
}

Test(ordered, refuses_a_key_a_period_and_an_unknown_flag)
{
    OPEN_POOL(.workers = 1);
    EXPECT_EQ(rp_group_create(&group, NULL, RP_ORDERED << 1), RP_EINVAL);
    group = new_group(NULL, RP_ORDERED);
    EXPECT_EQ(SUBMIT(.fn = count_job, .group = group, .key = "k"), RP_EINVAL);
    EXPECT_EQ(SUBMIT(.fn = count_job, .group = group, .key_bytes = "k", .key_len = 1), RP_EINVAL);
    EXPECT_EQ(SUBMIT(.fn = count_job, .group = group, .every_ns = 1), RP_EINVAL);
    EXPECT_OK(rp_group_wait(group, RP_NO_WAIT));
}

Test(ordered, takes_a_second_pool_only_once_its_jobs_have_ended)
{
    rp_pool *parent = OPEN_CHILD_OF(1, .name = "child");
    hold_the_first(probe_holds, 0);
    rp_job job = {IN_TURN(probe_succeeds, 1)};
    EXPECT_EQ(rp_submit_job(parent, &job, RP_FOREVER), RP_EINVAL);
    release_the_first();
    EXPECT_OK(rp_submit_job(parent, &job, RP_FOREVER));
    EXPECT_SUCCEEDED(1);
}

static int take_uneven_time(rp_ctx *ctx, void *number)
{
    if (AS_NUMBER(number) % 7 == 0)
        sched_yield();
    return AS_NUMBER(number) % 5 == 4 && rp_ctx_attempt(ctx) == 1 ? JOB_ERROR : 0;
}

Test(ordered, done_writes_in_order_without_a_lock)
{
    group = new_group(NULL, RP_ORDERED);
    for (EACH_KIND_WITH_WORKERS) {
        turn = 0;
        for (unsigned i = 0; i < 1500; i++)
            EXPECT_OK(
                SUBMIT(NUMBERED(take_uneven_time, i), .idempotent = true, .retry = RETRY(.max_attempts = 2)));
        EXPECT_OK(rp_group_wait(group, PATIENTLY));
        EXPECT_EQ(turn, 1500);
        drain();
    }
}

Test(ordered, a_job_that_waits_for_its_turn_holds_a_slot_and_no_worker)
{
    for (unsigned variant = 0; variant < 3; variant++) {
        OPEN_POOL(.workers = 2, .capacity = 4 + (variant == 1), .capacity_counts_running = variant == 1,
                  .unordered = variant == 2);
        hold_the_first(probe_holds, 0);
        for (unsigned i = 1; i <= 4; i++)
            EXPECT_OK(SUBMIT(IN_TURN(probe_succeeds, i)));
        await_turn_waiters(4);
        EXPECT_EQ(rp_pool_running(pool, NULL, 0), 1);
        EXPECT_EQ(TRY_SUBMIT(.fn = count_job), RP_EFULL);
        struct call *submitter = call_start_blocked(submit_job, &(rp_job){IN_TURN(probe_succeeds, 5)});
        release_the_first();
        EXPECT_OK(call_join(submitter));
        EXPECT_SUCCEEDED(5);
    }
}

Test(ordered, a_job_keeps_its_outcome_and_its_name_until_its_turn)
{
    OPEN_POOL(.workers = 2);
    EXPECT_OK(REGISTER("named", .fn = probe_fails, .done = probe_ends_in_turn));
    hold_the_first(probe_holds, 0);
    EXPECT_OK(SUBMIT(.name = "named", .arg = &probes[1], .group = group));
    EXPECT_OK(SUBMIT(IN_TURN(probe_succeeds, 2)));
    await_turn_waiters(2);
    EXPECT_EQ(tally_count(&reports), 0);
    EXPECT_TIMES_OUT(rp_unregister(pool, "named", deadline));
    rp_group_cancel(group);
    EXPECT_EQ(rp_pool_discard(pool, SIZE_MAX), 0);
    release_the_first();
    EXPECT_ENDING(1, RP_END_FAILED, JOB_ERROR, 1);
    EXPECT_STR(probes[1].outcome.name, "named");
    EXPECT_STR(probes[1].outcome.message, "attempt 1");
    EXPECT_SUCCEEDED(2);
    EXPECT_OK(rp_unregister(pool, "named", PATIENTLY));
}

Test(ordered, the_next_job_does_not_end_during_a_slow_done)
{
    group = new_group(NULL, RP_ORDERED);
    OPEN_POOL(.workers = 2);
    EXPECT_OK(SUBMIT(.fn = probe_succeeds, .arg = &probes[0], .done = probe_done_and_hold, .group = group));
    EXPECT_SUCCEEDED(0);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .group = group));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2)));
    EXPECT_SUCCEEDED(2);
    EXPECT_EQ(tally_count(&probes[1].endings), 0);
    gate_open(&probes[0].go);
    EXPECT_SUCCEEDED(1);
}

Test(ordered, a_discarded_job_ends_in_its_turn)
{
    for (unsigned way = 0; way < 4; way++) {
        rp_token *token = new_token(NULL, RP_FOREVER);
        OPEN_POOL(.workers = 1);
        hold_the_first(probe_holds, 0);
        EXPECT_OK(SUBMIT(IN_TURN(probe_succeeds, 1), .token = token, .not_before = FAR));
        EXPECT_OK(SUBMIT(IN_TURN(probe_succeeds, 2), .token = token));
        if (way == 0)
            rp_token_cancel(token);
        else if (way == 1)
            EXPECT_EQ(rp_pool_discard(pool, SIZE_MAX), 2);
        else if (way == 2)
            EXPECT_TIMES_OUT(rp_pool_stop(pool, deadline));
        else
            rp_pool_cancel(pool);
        EXPECT_TIMES_OUT(rp_group_wait(group, deadline));
        await_quiet();
        EXPECT_EQ(stats().queued, 2);
        release_the_first();
        EXPECT_DISCARDED(1, RP_ECANCELED);
        EXPECT_DISCARDED(2, RP_ECANCELED);
        drain();
    }
}

Test(ordered, discarding_a_delayed_first_job_lets_the_rest_end)
{
    group = new_group(NULL, RP_ORDERED);
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(SUBMIT(IN_TURN(probe_succeeds, 0), .not_before = FAR));
    EXPECT_OK(SUBMIT(IN_TURN(probe_succeeds, 1)));
    EXPECT_EQ(run_one(NULL), 1);
    EXPECT_EQ(turn, 0);
    EXPECT_OK(rp_pool_pause(pool, RP_NO_WAIT));
    EXPECT_OK(stop_pool(NULL));
    EXPECT_DISCARDED(0, RP_ECANCELED);
    EXPECT_SUCCEEDED(1);
}

Test(ordered, a_failure_counts_only_when_its_turn_comes)
{
    OPEN_POOL(.workers = 2);
    hold_the_first(probe_holds, RP_CANCEL_ON_FAILURE);
    EXPECT_OK(SUBMIT(IN_TURN(probe_fails, 1)));
    await_turn_waiters(1);
    EXPECT_OK(rp_group_result(group));
    EXPECT_OK(SUBMIT(IN_TURN(probe_sleeps, 2)));
    AWAIT_START(2);
    release_the_first();
    EXPECT_SUCCEEDED(0);
    EXPECT_ENDING(2, RP_END_FAILED, RP_ECANCELED, 1);
    EXPECT_EQ(rp_group_result(group), JOB_ERROR);
}

Test(ordered, the_result_is_that_of_a_serial_loop)
{
    OPEN_POOL(.workers = 2);
    hold_the_first(probe_holds_and_fails, 0);
    EXPECT_OK(SUBMIT(.fn = panic_with, .group = group));
    AWAIT(stats().panics == 1);
    release_the_first();
    EXPECT_EQ(rp_group_result(group), JOB_ERROR);
}

Test(ordered, a_refused_job_leaves_no_gap)
{
    OPEN_POOL(.workers = 1, .capacity = 1);
    hold_the_first(probe_holds, 0);
    EXPECT_EQ(SUBMIT(.name = "unknown", .group = group), RP_ENOENT);
    EXPECT_EQ(SUBMIT(.fn = count_job, .group = group, .expires = PAST), RP_ETIMEDOUT);
    EXPECT_OK(SUBMIT(IN_TURN(probe_succeeds, 1)));
    EXPECT_EQ(TRY_SUBMIT(.fn = count_job, .group = group), RP_EFULL);
    EXPECT_TIMES_OUT(SUBMIT_BY(deadline, .fn = count_job, .group = group));
    release_the_first();
    EXPECT_OK(SUBMIT(IN_TURN(probe_succeeds, 2)));
    EXPECT_SUCCEEDED(2);
}

static void submit_the_next(void *number, const rp_outcome *outcome)
{
    end_in_turn(number, outcome);
    if (AS_NUMBER(number) + 2 < 200)
        EXPECT_OK(SUBMIT(.fn = count_job, .arg = AS_ARG(AS_NUMBER(number) + 2), .done = submit_the_next,
                         .group = group));
    EXPECT_EQ(rp_group_wait(group, RP_FOREVER), RP_EDEADLK);
    EXPECT_EQ(wait_for_pool(NULL), RP_EDEADLK);
}

Test(ordered, done_may_submit_to_the_group_and_may_not_wait_for_it)
{
    group = new_group(NULL, RP_ORDERED);
    OPEN_POOL(.workers = 2, .capacity = 2);
    hold_workers(2);
    for (unsigned i = 0; i < 2; i++)
        EXPECT_OK(SUBMIT(.fn = count_job, .arg = AS_ARG(i), .done = submit_the_next, .group = group));
    drain();
    EXPECT_EQ(turn, 200);
}

Test(ordered, a_long_line_of_waiting_endings_needs_no_stack_and_outlives_the_groups_release)
{
    enum {
        JOBS = 20000
    };
    OPEN_POOL(.workers = 2, .capacity = JOBS, .stack_size = UNDER_TSAN ? 0 : 256 << 10);
    EXPECT_OK(rp_group_create(&group, NULL, RP_ORDERED));
    EXPECT_OK(SUBMIT(IN_TURN(probe_holds, 0)));
    for (unsigned i = 1; i < JOBS; i++)
        EXPECT_OK(SUBMIT(NUMBERED(count_job, i)));
    rp_group_release(group);
    group = NULL;
    await_turn_waiters(JOBS - 1);
    gate_open(&probes[0].go);
    drain();
    EXPECT_EQ(turn, JOBS);
}

enum {
    SUBMITTERS = 3,
    EACH = 500
};

static void end_in_each_threads_order(void *arg, const rp_outcome *outcome)
{
    static unsigned next[SUBMITTERS];
    (void)outcome;
    EXPECT_EQ(AS_NUMBER(arg) % EACH, next[AS_NUMBER(arg) / EACH]++);
    turn++;
}

static void submit_a_share(unsigned index)
{
    for (unsigned i = index * EACH; i < (index + 1) * EACH; i++)
        EXPECT_OK(SUBMIT(.fn = take_uneven_time, .arg = AS_ARG(i), .done = end_in_each_threads_order,
                         .group = group));
}

Test(ordered, submitters_that_race_for_a_small_bound_each_keep_their_order)
{
    group = new_group(NULL, RP_ORDERED);
    OPEN_POOL(.workers = 3, .capacity = 2);
    race(SUBMITTERS, submit_a_share);
    drain();
    EXPECT_EQ(turn, SUBMITTERS * EACH);
}

static void submit_or_interfere(unsigned index)
{
    static unsigned way;
    for (unsigned i = 0; index == 0 && i < EACH; i++) {
        rp_deadline soon = rp_in_ns(i % 50 * (int64_t)20000);
        rp_job job = {NUMBERED(take_uneven_time, stats().submitted), .idempotent = i % 2,
                      .retry = RETRY(.max_attempts = 2, .delay_ns = 1000)};
        if (i % 7 < 2)
            *(i % 7 ? &job.not_before : &job.expires) = soon;
        submit_job(&job);
    }
    for (unsigned i = 0; index == 1 && i < 20; i++) {
        sleep_until_ns(now_ns() + 1);
        rp_pool_discard(pool, 2);
    }
    if (index == 1 && way++ % 3 > 0)
        way % 3 ? rp_group_cancel(group) : (void)stop_pool(NULL);
}

Test(ordered, the_order_survives_delays_retries_expiry_discards_and_stopping)
{
    for (unsigned round = 0; round < 3; round++) {
        for (EACH_KIND_WITH_WORKERS) {
            group = new_group(NULL, RP_ORDERED);
            turn = 0;
            race(2, submit_or_interfere);
            drain();
            EXPECT_EQ(turn, stats().submitted);
        }
    }
}

Test(ordered, a_cancelled_job_keeps_its_room_until_its_turn)
{
    OPEN_POOL(.caller_driven = true, .capacity = 2);
    group = new_group(NULL, RP_ORDERED);
    rp_token *token = new_token(NULL, RP_FOREVER);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .group = group));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .group = group, .token = token, .not_before = FAR));
    rp_token_cancel(token);
    EXPECT_EQ(rp_try_submit(pool, count_job, NULL), RP_EFULL);
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), 1);
    EXPECT_DISCARDED(1, RP_ECANCELED);
}

enum {
    LINES = 20,
    BAD_LINE = 3
};

static unsigned lines_written, lines_ended;

/* The bad line fails once every other has returned. */
static int make_line(rp_ctx *ctx, void *line)
{
    if (AS_NUMBER(line) != BAD_LINE)
        return AS_NUMBER(line) == LINES - 1 ? fail_job(ctx, NULL) : count_job(ctx, NULL);
    tally_await(&ran, LINES - 1);
    return JOB_ERROR;
}

static void write_line(void *line, const rp_outcome *outcome)
{
    EXPECT_EQ(AS_NUMBER(line), lines_ended++);
    if (outcome->end == RP_END_SUCCEEDED) {
        lines_written++;
        return;
    }
    EXPECT_EQ(outcome->end, RP_END_FAILED);
    EXPECT_EQ(outcome->attempts, 1);
    if (lines_written == BAD_LINE)
        EXPECT_EQ(outcome->result, AS_NUMBER(line) == BAD_LINE ? JOB_ERROR : RP_ECANCELED);
}

Test(ordered, output_has_no_gap_after_a_failure_that_cancels_the_group)
{
    for (unsigned i = 0; i < 2 * POOL_KINDS; i++) {
        bool cancels = i % 2;
        group = new_group(NULL, RP_ORDERED | (cancels ? RP_CANCEL_ON_FAILURE : 0));
        OPEN_POOL_AS(i / 2, .workers = 2);
        lines_written = lines_ended = 0;
        for (unsigned line = 0; line < LINES; line++)
            EXPECT_OK(SUBMIT(.fn = make_line, .arg = AS_ARG(line), .done = write_line, .group = group));
        drain();
        EXPECT_EQ(lines_ended, LINES);
        EXPECT_EQ(lines_written, cancels ? BAD_LINE : LINES - 2);
        EXPECT_EQ(stats().succeeded, lines_written);
        EXPECT_EQ(tally_count(&reports), LINES - lines_written);
        EXPECT_EQ(rp_group_result(group), JOB_ERROR);
    }
}

Test(ordered, a_discard_is_such_a_failure_and_a_job_that_never_ran_is_still_discarded)
{
    group = new_group(NULL, RP_ORDERED | RP_CANCEL_ON_FAILURE);
    rp_token *token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .group = group, .token = token, .not_before = FAR));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .group = group));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .group = group));
    EXPECT_EQ(run_one(NULL), 1);
    rp_token_cancel(token);
    destroy_pool();
    EXPECT_DISCARDED(0, RP_ECANCELED);
    EXPECT_ENDING(1, RP_END_FAILED, RP_ECANCELED, 1);
    EXPECT_DISCARDED(2, RP_ECANCELED);
}

enum {
    FINISHED = 100
};

/* Jobs that have run wait for their turns behind a delayed one, which this token cancels. */
static rp_token *finish_behind_a_delay(rp_done_fn done)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    group = new_group(NULL, RP_ORDERED);
    turn = 0;
    EXPECT_OK(SUBMIT(IN_TURN(probe_succeeds, 0), .not_before = FAR, .token = token));
    for (unsigned i = 1; i <= FINISHED; i++)
        EXPECT_OK(SUBMIT(.fn = count_job, .arg = AS_ARG(i), .done = done, .group = group));
    tally_await(&ran, FINISHED);
    return token;
}

Test(ordered, a_pause_holds_back_the_endings_that_a_cancel_lets_through)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 2);
        rp_token *token = finish_behind_a_delay(end_in_turn);
        EXPECT_OK(rp_pool_pause(pool, PATIENTLY));
        rp_token_cancel(token);
        EXPECT_DISCARDED(0, RP_ECANCELED);
        await_quiet();
        EXPECT_EQ(stats().completed, 1);
        rp_pool_resume(pool);
        drain();
        EXPECT_EQ(turn, 1 + FINISHED);
    }
}

Test(ordered, but_not_that_of_a_job_that_was_cancelled_between_its_attempts)
{
    OPEN_POOL(.caller_driven = true);
    group = new_group(NULL, RP_ORDERED);
    rp_token *first = new_token(NULL, RP_FOREVER), *second = new_token(NULL, RP_FOREVER);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .group = group, .token = first, .not_before = FAR));
    EXPECT_OK(SUBMIT(PROBE(probe_fails, 1), .group = group, .token = second, .idempotent = true,
                     .retry = RETRY(.max_attempts = 2, .delay_ns = FAR_NS)));
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), 1);
    EXPECT_OK(rp_pool_pause(pool, PATIENTLY));
    rp_token_cancel(second);
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), 0);
    rp_token_cancel(first);
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), 0);
    EXPECT_EQ(stats().completed, 2);
    EXPECT_ENDING(1, RP_END_FAILED, JOB_ERROR, 1);
}

Test(ordered, a_cancel_of_the_pool_ends_those_that_a_pause_held_back)
{
    OPEN_POOL(.caller_driven = true);
    group = new_group(NULL, RP_ORDERED);
    rp_token *token = new_token(NULL, RP_FOREVER);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .group = group, .token = token, .not_before = FAR));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .group = group));
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), 1);
    EXPECT_OK(rp_pool_pause(pool, PATIENTLY));
    rp_token_cancel(token);
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), 0);
    EXPECT_EQ(stats().completed, 1);
    rp_pool_cancel(pool);
    EXPECT_EQ(stats().completed, 2);
    EXPECT_SUCCEEDED(1);
}

static pid_t stopper;
static unsigned ended_by_stopper;

/* The first on the stopping thread outlasts that call's deadline, and any grace beyond it. */
static void end_slowly(void *number, const rp_outcome *outcome)
{
    end_in_turn(number, outcome);
    if (gettid() == stopper && ended_by_stopper++ == 0)
        sleep_until_ns(now_ns() + 25 * NS_PER_MS);
}

Test(ordered, a_shutdown_or_a_stop_leaves_the_endings_to_others_at_its_deadline)
{
    stopper = gettid();
    for (unsigned stops = 0; stops < 2; stops++) {
        OPEN_POOL(.workers = 2);
        ended_by_stopper = 0;
        finish_behind_a_delay(end_slowly);
        EXPECT_OK(rp_pool_pause(pool, PATIENTLY));
        (stops ? rp_pool_stop : rp_pool_shutdown)(pool, BRIEFLY);
        EXPECT_OK(rp_group_wait(group, PATIENTLY));
        EXPECT_IN(ended_by_stopper, 0, 1);
        EXPECT_EQ(turn, 1 + FINISHED);
    }
}

Test(ordered, the_only_worker_gets_the_room_of_cancelled_jobs_that_nobody_has_taken)
{
    for (unsigned form = 0; form < 2 * POOL_KINDS; form++) {
        OPEN_POOL_AS(form / 2, .workers = 1, .capacity = 3);
        group = new_group(NULL, RP_ORDERED);
        turn = 0;
        FOLLOW_UP(3, pool);
        START_SUBMITTER(pool, 3);
        for (unsigned i = 0; i < 3; i++)
            EXPECT_OK(
                SUBMIT(IN_TURN(probe_succeeds, i), .not_before = form % 2 && i == 1 ? FAR : RP_FOREVER));
        rp_group_cancel(group);
        EXPECT_OK(follow_up_result(3));
        EXPECT_DISCARDED(2, RP_ECANCELED);
    }
}
