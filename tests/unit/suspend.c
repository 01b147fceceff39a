/* A job that suspends holds no worker, and keeps all else until its handle is spent. */
#include "later.h"

#include <unistd.h>

LATER_SUITE(suspend);

/* ---- Spending the handle ---- */

static int keep_handle(rp_ctx *ctx, void *probe)
{
    return suspend_probe(ctx, probe, NULL);
}

Test(suspend, a_completion_ends_the_attempt_with_its_result)
{
    for (EACH_POOL(.workers = 2)) {
        START_SUSPENDED(0);
        EXPECT_OK(rp_submit(pool, keep_handle, &probes[1]));
        EXPECT_NOT_ENDED(0);
        rp_complete(HANDLE(0), JOB_ERROR);
        rp_complete(HANDLE(1), RP_EPANIC);
        EXPECT_ENDING(0, RP_END_FAILED, JOB_ERROR, 1);
        drain();
        EXPECT_EQ(tally_count(&reports), 2);
        EXPECT_EQ(stats().panics, 1);
        EXPECT_EQ(CANCELS(0), 0);
    }
}

static int suspend_and_hold(rp_ctx *ctx, void *probe)
{
    probe_suspends(ctx, probe);
    gate_wait(&((struct probe *)probe)->go);
    return 0;
}

Test(suspend, what_follows_a_spent_handle_waits_for_the_function)
{
    for (EACH_POOL(.workers = 3)) {
        EXPECT_OK(SUBMIT(PROBE(suspend_and_hold, 0)));
        EXPECT_OK(SUBMIT(PROBE(suspend_and_hold, 1)));
        rp_complete(HANDLE(0), JOB_ERROR);
        rp_resume(HANDLE(1), count_job);
        EXPECT_RAN_ONLY(2);
        EXPECT_NOT_ENDED(0);
        release_probes();
        EXPECT_ENDING(0, RP_END_FAILED, JOB_ERROR, 1);
        EXPECT_SUCCEEDED(1);
        EXPECT_EQ(tally_count(&ran), 3);
    }
}

static int expect_first_attempt_on_a_worker(rp_ctx *ctx, void *probe)
{
    EXPECT_EQ(rp_ctx_attempt(ctx), 1);
    EXPECT_EQ(rp_ctx_worker(ctx), 0);
    EXPECT(rp_ctx_current() == ctx && rp_ctx_pool(ctx) == pool && rp_ctx_group(ctx) && rp_ctx_token(ctx));
    EXPECT(rp_ctx_data(ctx) == &ran && rp_ctx_tag(ctx) == 9);
    return probe_suspends_again(ctx, probe);
}

Test(suspend, next_is_part_of_the_same_attempt_and_may_suspend_again)
{
    for (EACH_FIXED_POOL(.workers = 1)) {
        EXPECT_OK(REGISTER("ask", .fn = probe_suspends, .data = &ran, .done = probe_done));
        EXPECT_OK(SUBMIT(.name = "ask", .arg = &probes[0], .group = new_group(NULL, 0),
                         .token = new_token(NULL, RP_FOREVER), .tag = 9));
        for (unsigned number = 1; number <= 3; number++)
            rp_resume(await_handle(0, number), expect_first_attempt_on_a_worker);
        rp_resume(await_handle(0, 4), fail_job);
        EXPECT_ENDING(0, RP_END_FAILED, JOB_ERROR, 1);
        EXPECT_STR(probes[0].outcome.name, "ask");
        drain();
        EXPECT(stats().started == 1 && stats().retries == 0);
    }
}

Test(suspend, spending_waits_for_no_worker_or_room_and_runs_nothing)
{
    for (EACH_FIXED_POOL(.workers = 1, .capacity = 3)) {
        START_SUSPENDED(0);
        START_SUSPENDED(1);
        hold_workers(1);
        EXPECT_OK(submit_plain(NULL));
        EXPECT_EQ(TRY_SUBMIT(.fn = count_job), RP_EFULL);
        rp_complete(HANDLE(0), 0);
        rp_resume(HANDLE(1), count_job);
        EXPECT_NOT_ENDED(0);
        EXPECT_EQ(tally_count(&ran), 2);
        EXPECT_EQ(TRY_SUBMIT(.fn = count_job), RP_EFULL);
        EXPECT(stats().suspended == 2 && stats().active == 3 && stats().queued == 1);
        drain();
        EXPECT_EQ(tally_count(&ran), 4);
    }
}

Test(suspend, a_failed_completion_is_retried)
{
    for (EACH_POOL(.workers = 2)) {
        EXPECT_OK(SUBMIT(PROBE(probe_suspends, 0), .key = "a", .idempotent = true,
                         .retry = RETRY(.max_attempts = 3, .delay_ns = variant % 2 * NS_PER_MS)));
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .key = "a"));
        rp_complete(await_handle(0, 1), JOB_ERROR);
        rp_resume(await_handle(0, 2), fail_job);
        await_handle(0, 3);
        EXPECT_NOT_RUN(1);
        rp_complete(await_handle(0, 3), 0);
        EXPECT_ENDING(0, RP_END_SUCCEEDED, 0, 3);
        EXPECT_SUCCEEDED(1);
        drain();
        EXPECT_EQ(stats().retries, 2);
    }
}

Test(suspend, beats_do_not_overlap_one_that_is_suspended)
{
    for (EACH_POOL(.workers = 2)) {
        EXPECT_OK(SUBMIT(PROBE(probe_suspends_again, 0), .every_ns = 1000));
        for (unsigned beat = 1; beat < 3; beat++)
            rp_complete(await_handle(0, beat), 0);
        await_handle(0, 3);
        await_quiet();
        EXPECT_EQ(tally_count(&suspensions[0].handles), 3);
        rp_pool_close(pool);
        EXPECT_NOT_ENDED(0);
        rp_complete(await_handle(0, 3), 0);
        drain();
        EXPECT(tally_count(&probes[0].endings) == 1 && probes[0].outcome.end == RP_END_SUCCEEDED);
    }
}

static int note_the_time(rp_ctx *ctx, void *probe)
{
    ((struct probe *)probe)->started_ns = now_ns();
    return rp_ctx_status(ctx);
}

Test(suspend, a_timed_resume_is_never_early)
{
    for (EACH_POOL(.workers = 3)) {
        const rp_deadline times[] = {BRIEFLY, PAST, RP_NO_WAIT};
        for (unsigned i = 0; i < COUNT_OF(times); i++) {
            EXPECT_OK(SUBMIT(PROBE(probe_suspends, i)));
            rp_deadline when = i == 0 ? BRIEFLY : times[i];
            rp_resume_at(HANDLE(i), note_the_time, when);
            EXPECT_SUCCEEDED(i);
            EXPECT_GE(probes[i].started_ns, when.ns);
        }
    }
}

Test(suspend, a_timed_resume_comes_once_the_status_changes)
{
    for (EACH_POOL(.workers = 4)) {
        rp_token *token = new_token(NULL, RP_FOREVER);
        rp_group *group = new_group(NULL, 0);
        START_SUSPENDED(0, .token = token);
        START_SUSPENDED(1, .group = group);
        START_SUSPENDED(2);
        EXPECT_OK(SUBMIT(PROBE(probe_suspends, 3), .timeout_ns = 2 * NS_PER_MS));
        for (unsigned i = 0; i < 4; i++)
            rp_resume_at(HANDLE(i), give_status, i % 2 ? FAR : RP_FOREVER);
        EXPECT_ENDING(3, RP_END_FAILED, RP_ETIMEDOUT, 1);
        EXPECT_NOT_ENDED(0);
        rp_token_cancel(token);
        EXPECT_ENDING(0, RP_END_FAILED, RP_ECANCELED, 1);
        rp_group_cancel(group);
        EXPECT_ENDING(1, RP_END_FAILED, RP_ECANCELED, 1);
        EXPECT_NOT_ENDED(2);
        rp_pool_cancel(pool);
        EXPECT_ENDING(2, RP_END_FAILED, RP_ECANCELED, 1);
        EXPECT_EQ(CANCELS(0) + CANCELS(1) + CANCELS(2), 0); /* Their handles had been spent. */
    }
}

static int trace_resumed(rp_ctx *ctx, void *probe)
{
    return trace_job(ctx, AS_ARG('0' + ((struct probe *)probe - probes)));
}

Test(suspend, resumed_jobs_go_in_order_and_take_turns_with_new_ones)
{
    for (EACH_ORDERED_POOL(.workers = 1)) {
        for (unsigned i = 0; i < 8; i++)
            START_SUSPENDED(i);
        hold_workers(1);
        for (unsigned i = 8; i-- > 0;)
            rp_resume(HANDLE(i), trace_resumed);
        submit_copies(pool, 30, trace_job, AS_ARG('n'));
        drain();
        const char *order = trace();
        for (int digit = '1'; digit < '8'; digit++)
            EXPECT(strchr(order, digit) < strchr(order, digit - 1));
        EXPECT_IN(strchr(order, '0') - order, 8, 20);
    }
}

Test(suspend, going_on_needs_no_rate_and_uses_none)
{
    OPEN_POOL(.workers = 2, .rate = HOURLY, .burst = 3);
    START_SUSPENDED(0);
    START_SUSPENDED(1);
    rp_resume(HANDLE(0), do_nothing);
    EXPECT_SUCCEEDED(0);
    for (unsigned i = 2; i < 4; i++)
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, i)));
    EXPECT_SUCCEEDED(2);
    rp_resume(HANDLE(1), probe_suspends_again);
    rp_complete(await_handle(1, 2), 0);
    EXPECT_SUCCEEDED(1);
    EXPECT_NOT_RUN(3);
    EXPECT_EQ(rp_pool_discard(pool, 9), 1);
}

/* ---- A function that fails ---- */

static int suspend_and_fail(rp_ctx *ctx, void *probe)
{
    probe_suspends(ctx, probe);
    return rp_ctx_fail(ctx, JOB_ERROR, "cannot send");
}

static int suspend_and_panic(rp_ctx *ctx, void *probe)
{
    probe_suspends(ctx, probe);
    rp_ctx_panic(ctx, "lost");
}

Test(suspend, a_failure_of_the_function_is_the_outcome_once_the_handle_is_spent)
{
    for (EACH_POOL(.workers = 3)) {
        for (unsigned i = 0; i < 3; i++) {
            EXPECT_OK(SUBMIT(PROBE(i == 0 ? suspend_and_panic : suspend_and_fail, i)));
            AWAIT_CANCEL(i);
        }
        EXPECT_NOT_ENDED(0);
        rp_resume(HANDLE(0), count_job);
        rp_complete(HANDLE(1), 0);
        rp_resume_at(HANDLE(2), count_job, RP_FOREVER);
        EXPECT_ENDING(0, RP_END_PANICKED, RP_EPANIC, 1);
        EXPECT_STR(probes[0].message, "lost");
        for (unsigned i = 1; i < 3; i++) {
            EXPECT_ENDING(i, RP_END_FAILED, JOB_ERROR, 1);
            EXPECT_STR(probes[i].message, "cannot send");
            EXPECT_EQ(CANCELS(i), 1);
        }
        EXPECT_EQ(tally_count(&ran), 3);
    }
}

static int sleep_for_ever_and_fail(rp_ctx *ctx, void *probe)
{
    probe_suspends(ctx, probe);
    rp_resume_at(HANDLE(0), count_job, RP_FOREVER);
    return JOB_ERROR;
}

Test(suspend, a_failure_overrules_a_resume_that_came_first)
{
    for (EACH_POOL(.workers = 1)) {
        EXPECT_OK(SUBMIT(PROBE(sleep_for_ever_and_fail, 0)));
        EXPECT_ENDING(0, RP_END_FAILED, JOB_ERROR, 1);
        EXPECT(tally_count(&ran) == 1 && CANCELS(0) == 0);
    }
}

static int panic_later(rp_ctx *ctx, void *unused)
{
    (void)unused;
    rp_ctx_panic(ctx, "later");
}

Test(suspend, next_may_panic)
{
    for (EACH_POOL(.workers = 1)) {
        START_SUSPENDED(0, .key = "a");
        rp_resume(HANDLE(0), panic_later);
        EXPECT_ENDING(0, RP_END_PANICKED, RP_EPANIC, 1);
        EXPECT_STR(probes[0].message, "later");
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .key = "a"));
        EXPECT_SUCCEEDED(1);
    }
}

/* ---- What it keeps ---- */

Test(suspend, it_keeps_its_key_group_and_name_but_no_worker)
{
    for (EACH_BUFFERED_POOL(.workers = 1)) {
        rp_group *group = new_group(NULL, 0);
        rp_token *token = new_token(NULL, RP_FOREVER);
        EXPECT_OK(REGISTER("ask", .fn = probe_suspends, .done = probe_done));
        EXPECT_OK(SUBMIT(.name = "ask", .arg = &probes[0], .key = "a", .group = group));
        HANDLE(0);
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .key = "a", .key_mode = RP_KEY_MERGE));
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .key = "a", .token = token));
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 3)));
        EXPECT_SUCCEEDED(3);
        rp_token_cancel(token);
        EXPECT_TIMES_OUT(rp_group_wait(group, deadline));
        EXPECT_TIMES_OUT(rp_unregister(pool, "ask", deadline));
        EXPECT_TIMES_OUT(rp_pool_wait(pool, deadline));
        EXPECT_NOT_RUN(1);
        EXPECT_NOT_ENDED(2);
        rp_complete(HANDLE(0), JOB_ERROR);
        EXPECT_OK(rp_unregister(pool, "ask", PATIENTLY));
        EXPECT_OK(rp_group_wait(group, PATIENTLY));
        EXPECT_EQ(rp_group_result(group), JOB_ERROR);
        EXPECT_SUCCEEDED(1);
        EXPECT_DISCARDED(2, RP_ECANCELED);
    }
}

Test(suspend, it_keeps_one_of_a_keys_places)
{
    for (EACH_BUFFERED_POOL(.workers = 1, .key_limit = 2, .key_capacity = 1)) {
        START_SUSPENDED(0, .key = "a");
        START_SUSPENDED(1, .key = "a");
        EXPECT_OK(TRY_SUBMIT(PROBE(probe_succeeds, 2), .key = "a"));
        EXPECT_NOT_RUN(2);
        rp_complete(HANDLE(1), 0);
        EXPECT_SUCCEEDED(2);
        rp_complete(HANDLE(0), 0);
        drain();
    }
}

static void trace_ending(void *probe, const rp_outcome *outcome)
{
    trace_resumed(NULL, probe);
    probe_done(probe, outcome);
}

Test(suspend, it_keeps_its_turn_in_an_ordered_group)
{
    for (EACH_POOL(.workers = 4)) {
        rp_group *group = new_group(NULL, RP_ORDERED);
        for (unsigned i = 0; i < 4; i++)
            EXPECT_OK(SUBMIT(.fn = i % 2 ? probe_succeeds : probe_suspends, .arg = &probes[i], .group = group,
                             .done = trace_ending));
        rp_resume(HANDLE(2), fail_job);
        EXPECT_RAN_ONLY(5);
        rp_complete(HANDLE(0), 0);
        drain();
        EXPECT_STR(trace(), "0123");
        EXPECT_ENDING(2, RP_END_FAILED, JOB_ERROR, 1);
    }
}

struct countdown {
    struct countdown *self;
    unsigned left;
};

static int count_down(rp_ctx *ctx, void *arg)
{
    struct countdown *countdown = arg;
    countdown->self = countdown->self ? countdown->self : countdown;
    EXPECT(countdown->self == countdown);
    if (--countdown->left > 0)
        rp_resume_at(rp_ctx_suspend(ctx, NULL), count_down, rp_in_ns(countdown->left % 2 * INT64_C(1000)));
    return count_job(ctx, NULL);
}

Test(suspend, a_copied_argument_stays_where_it_is)
{
    static const size_t sizes[] = {sizeof(struct countdown), 64, 65, RP_MAX_ARG_BYTES};
    static struct countdown countdown[RP_MAX_ARG_BYTES / sizeof(struct countdown)] = {{.left = 10}};
    for (EACH_POOL(.workers = 2)) {
        for (unsigned i = 0; i < 16; i++)
            EXPECT_OK(SUBMIT(.fn = count_down, .arg = countdown, .arg_size = sizes[i % 4],
                             .key = i < 8 ? NULL : "a"));
        drain();
        EXPECT_EQ(tally_count(&ran), 160);
        EXPECT_EQ(stats().started, 16);
    }
}

Test(suspend, it_keeps_its_place_under_a_limit)
{
    rp_pool *parent = OPEN_CHILD_OF(4, .workers = 2);
    START_SUSPENDED(0);
    START_SUSPENDED(1);
    EXPECT_OK(SUBMIT(PROBE(probe_suspends, 2)));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 3)));
    EXPECT_OK(SUBMIT_TO(parent, PROBE(probe_succeeds, 4)));
    EXPECT_SUCCEEDED(4);
    rp_resume(HANDLE(0), probe_suspends_again);
    await_handle(0, 2);
    EXPECT_NOT_RUN(2);
    rp_complete(await_handle(0, 2), 0);
    HANDLE(2);
    EXPECT_OK(rp_pool_resize(pool, 1));
    rp_complete(HANDLE(1), 0);
    EXPECT_SUCCEEDED(1);
    EXPECT_NOT_RUN(3);
    EXPECT_OK(rp_pool_resize(pool, 2));
    EXPECT_SUCCEEDED(3);
    rp_complete(HANDLE(2), 0);
    drain();
}

static struct gauge in_flight;

static int land(rp_ctx *ctx, void *unused)
{
    atomic_fetch_sub(&in_flight.now, 1);
    return count_job(ctx, unused);
}

static int take_off(rp_ctx *ctx, void *number)
{
    EXPECT(atomic_fetch_add(&in_flight.now, 1) < stats().workers);
    rp_resume_at(rp_ctx_suspend(ctx, NULL), land, rp_in_ns(AS_NUMBER(number) % 3 * INT64_C(20000)));
    return 0;
}

Test(suspend, a_limit_holds_under_load)
{
    for (unsigned limit = 1; limit <= 16; limit *= 4) {
        OPEN_CHILD_OF(3, .workers = limit, .capacity = 32);
        for (unsigned i = 0; i < 1000; i++)
            EXPECT_OK(rp_submit(pool, take_off, AS_ARG(i)));
        drain();
        EXPECT_EQ(tally_count(&ran), 1000);
    }
}

Test(suspend, it_counts_as_active_and_against_the_bound)
{
    for (EACH_POOL(.workers = 2, .capacity = variant == VARIANT_HANDOFF ? 0 : 2)) {
        START_SUSPENDED(0);
        START_SUSPENDED(1);
        EXPECT_EQ(TRY_SUBMIT(.fn = count_job), RP_EFULL);
        EXPECT(stats().active == 2 && stats().queued == 0 && rp_pool_size(pool) == 2);
        char text[8192];
        EXPECT(rp_prometheus(text, sizeof text, &pool, 1) < sizeof text);
        EXPECT_CONTAINS(text, "ringpool_jobs_suspended{pool=\"ringpool\"} 2\n");
        EXPECT_EQ(rp_pool_discard(pool, 9), 0);
        struct call *blocked = call_start_blocked(submit_plain, NULL);
        rp_complete(HANDLE(0), 0);
        EXPECT_OK(call_join(blocked));
        rp_complete(HANDLE(1), 0);
        drain();
        EXPECT_EQ(stats().suspended, 0);
    }
}

Test(suspend, it_re_enters_a_full_pool)
{
    for (EACH_FIXED_POOL(.workers = 1, .capacity = 1)) {
        EXPECT_OK(SUBMIT(PROBE(suspend_and_hold, 0)));
        HANDLE(0);
        EXPECT_OK(TRY_SUBMIT(PROBE(probe_suspends, 1)));
        gate_open(&probes[0].go);
        AWAIT(stats().suspended == 2);
        rp_complete(HANDLE(0), 0);
        EXPECT_SUCCEEDED(0);
        EXPECT_EQ(TRY_SUBMIT(.fn = count_job), RP_EFULL);
        rp_complete(HANDLE(1), 0);
        drain();
    }
}

/* ---- Stopping ---- */

static int close_and_wait(void *unused)
{
    rp_pool_close(pool);
    return wait_for_pool(unused);
}

static int cancel_and_wait(void *unused)
{
    rp_pool_cancel(pool);
    return wait_for_pool(unused);
}

Test(suspend, every_way_of_stopping_waits_for_it_and_lets_it_go_on)
{
    int (*const stops[])(void *) = {close_and_wait, shut_down_pool, stop_pool, cancel_and_wait};
    for (size_t i = 0; i < COUNT_OF(stops); i++) {
        for (EACH_POOL(.workers = 2)) {
            START_SUSPENDED(0);
            struct call *stopper = call_start_blocked(stops[i], NULL);
            rp_resume(HANDLE(0), probe_suspends_again);
            await_handle(0, 2);
            EXPECT_NOT_ENDED(0);
            EXPECT(!gate_is_open(&stopper->returned));
            rp_resume(await_handle(0, 2), give_status);
            EXPECT_OK(call_join(stopper));
            EXPECT_EQ(probes[0].outcome.result, stops[i] == cancel_and_wait ? RP_ECANCELED : RP_OK);
        }
    }
}

static int follow_up(rp_ctx *ctx, void *unused)
{
    (void)ctx;
    return submit_plain(unused);
}

Test(suspend, the_handle_may_be_spent_during_a_destroy_and_next_may_follow_up)
{
    for (unsigned is_driven = 0; is_driven < 2; is_driven++) {
        OPEN_POOL(.workers = !is_driven, .caller_driven = is_driven);
        EXPECT_OK(SUBMIT(PROBE(probe_suspends, is_driven)));
        struct call *destroyer = call_start_blocked(destroy_the_pool, NULL);
        rp_resume(HANDLE(is_driven), follow_up);
        EXPECT_OK(call_join(destroyer));
        pool = NULL;
        EXPECT_SUCCEEDED(is_driven);
        EXPECT_EQ(tally_count(&ran), 2);
    }
}

Test(suspend, a_shutdowns_deadline_cancels_it)
{
    for (EACH_POOL(.workers = 1)) {
        START_SUSPENDED(0);
        EXPECT_TIMES_OUT(rp_pool_shutdown(pool, deadline));
        AWAIT_CANCEL(0);
        rp_complete(HANDLE(0), RP_ECANCELED);
        EXPECT_OK(rp_pool_shutdown(pool, PATIENTLY));
        EXPECT_ENDING(0, RP_END_FAILED, RP_ECANCELED, 1);
    }
}

static void resume_pool(void)
{
    rp_pool_resume(pool);
}

static void shut_pool_down(void)
{
    EXPECT_OK(shut_down_pool(NULL));
}

static void stop_the_pool(void)
{
    EXPECT_OK(stop_pool(NULL));
}

static void cancel_pool(void)
{
    rp_pool_cancel(pool);
}

Test(suspend, a_pause_does_not_wait_for_it_and_holds_back_what_follows)
{
    void (*const ends[])(void) = {resume_pool, shut_pool_down, stop_the_pool, cancel_pool};
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        for (EACH_POOL(.workers = 2)) {
            START_SUSPENDED(0);
            START_SUSPENDED(1);
            EXPECT_OK(rp_pool_pause(pool, PATIENTLY));
            rp_complete(HANDLE(0), 0);
            rp_resume(HANDLE(1), count_job);
            EXPECT_NOT_ENDED(0);
            EXPECT_EQ(tally_count(&ran), 2);
            ends[i]();
            EXPECT_SUCCEEDED(0);
            EXPECT_SUCCEEDED(1);
        }
    }
}

Test(suspend, a_parents_pause_stop_and_cancel_cover_it)
{
    rp_pool *parent = OPEN_CHILD_OF(2, .workers = 1);
    START_SUSPENDED(0);
    EXPECT_OK(rp_pool_pause(parent, PATIENTLY));
    rp_resume(HANDLE(0), probe_suspends_again);
    await_quiet();
    EXPECT_EQ(tally_count(&suspensions[0].handles), 1);
    EXPECT_TIMES_OUT(rp_pool_stop(parent, deadline));
    await_handle(0, 2);
    rp_pool_cancel(parent);
    AWAIT_CANCEL(0);
    rp_complete(await_handle(0, 2), 0);
    EXPECT_OK(rp_pool_stop(parent, PATIENTLY));
    EXPECT_SUCCEEDED(0);
}

/* ---- Being seen ---- */

static int note_and_suspend(rp_ctx *ctx, void *probe)
{
    rp_ctx_note(ctx, "asking");
    return probe_suspends(ctx, probe);
}

static int hold_probe(rp_ctx *ctx, void *probe)
{
    count_job(ctx, NULL);
    gate_wait(&((struct probe *)probe)->go);
    return 0;
}

Test(suspend, it_is_listed_once_and_keeps_its_note_and_its_age)
{
    for (EACH_POOL(.workers = 2)) {
        rp_running job, later;
        EXPECT_OK(REGISTER("ask", .fn = note_and_suspend));
        start_suspended((rp_job){.name = "ask", .arg = &probes[0], .tag = 77});
        EXPECT_EQ(rp_pool_running(pool, &job, 1), 1);
        int64_t seen_at = now_ns();
        EXPECT(job.suspended && job.worker == -1 && job.thread_id == 0 && job.attempt == 1 && job.tag == 77);
        EXPECT(job.fn == note_and_suspend && job.arg == &probes[0]);
        EXPECT_STR(job.name, "ask");
        EXPECT_STR(job.note, "asking");
        sleep_until_ns(seen_at + NS_PER_MS);
        rp_resume(HANDLE(0), hold_probe);
        tally_await(&ran, 2);
        EXPECT_EQ(rp_pool_running(pool, &later, 1), 1);
        EXPECT(!later.suspended && later.thread_id > 0 && later.tag == 77 && stats().suspended == 0);
        EXPECT_GE(later.ran_ns, job.ran_ns + NS_PER_MS);
        EXPECT_STR(later.note, "asking");
        release_probes();
    }
}

static struct tally stuck_reports;
static rp_running last_stuck;

static void keep_stuck(void *unused, const rp_running *job)
{
    (void)unused;
    last_stuck = *job;
    tally_add(&stuck_reports);
}

static bool is_reported_once(int64_t window_ns)
{
    stuck_reports = (struct tally){0};
    open_variant(VARIANT_CHILD, VARIANT_COUNT,
                 (rp_config){.workers = 1, .stuck_ns = window_ns, .stuck = keep_stuck});
    start_suspended((rp_job){PROBE(note_and_suspend, 0)});
    bool fits = tally_count(&stuck_reports) == 0 && now_ns() < probes[0].started_ns + window_ns / 2;
    tally_await(&stuck_reports, 1);
    EXPECT(!fits ||
           (last_stuck.suspended && last_stuck.worker == -1 && strcmp(last_stuck.note, "asking") == 0));
    EXPECT_GE(last_stuck.ran_ns, window_ns);
    rp_resume(HANDLE(0), hold_probe);
    sleep_until_ns(now_ns() + 2 * window_ns);
    release_probes();
    destroy_pool();
    EXPECT_EQ(tally_count(&stuck_reports), 1);
    return fits;
}

Test(suspend, it_is_reported_as_stuck_once_for_the_whole_attempt)
{
    WIDENING(is_reported_once);
}

static rp_event events[4];
static struct tally event_count;

static void keep_event(void *unused, const rp_event *event)
{
    (void)unused;
    EXPECT(tally_count(&event_count) < COUNT_OF(events));
    events[tally_count(&event_count)] = *event;
    tally_add(&event_count);
}

Test(suspend, its_run_time_includes_the_time_suspended)
{
    OPEN_POOL(.workers = 1, .observer = keep_event);
    START_SUSPENDED(0);
    sleep_until_ns(now_ns() + 3 * NS_PER_MS);
    rp_resume(HANDLE(0), do_nothing);
    drain();
    EXPECT(tally_count(&event_count) == 2 && events[0].kind == RP_EVENT_START &&
           events[1].kind == RP_EVENT_END);
    EXPECT_GE(events[1].ran_ns, 3 * NS_PER_MS);
    EXPECT_EQ(events[1].waited_ns, events[0].waited_ns);
}

static int first_fd;

static int watch_and_suspend(rp_ctx *ctx, void *probe)
{
    first_fd = rp_ctx_fd(ctx);
    return probe_suspends(ctx, probe);
}

static int expect_the_same_fd(rp_ctx *ctx, void *unused)
{
    EXPECT_EQ(rp_ctx_fd(ctx), first_fd);
    return give_status(ctx, unused);
}

Test(suspend, its_descriptor_lasts_for_the_whole_attempt)
{
    OPEN_POOL(.workers = 2);
    rp_token *token = new_token(NULL, RP_FOREVER);
    start_suspended((rp_job){PROBE(watch_and_suspend, 0), .token = token});
    EXPECT(!is_readable(first_fd));
    rp_token_cancel(token);
    EXPECT(is_readable(first_fd));
    rp_resume(HANDLE(0), expect_the_same_fd);
    EXPECT_ENDING(0, RP_END_FAILED, RP_ECANCELED, 1);
    EXPECT_EQ(dup(first_fd), -1);
}

/* ---- Where it cannot ---- */

static int expect_no_handle(rp_ctx *ctx, void *unused)
{
    EXPECT(!rp_ctx_suspend(ctx, NULL));
    return count_job(ctx, unused);
}

static int expect_none_for_the_job(rp_ctx *ctx, void *jobs_ctx)
{
    EXPECT(!rp_ctx_suspend(jobs_ctx, NULL));
    return expect_no_handle(ctx, NULL);
}

static int join_deeper(rp_ctx *ctx, void *jobs_ctx)
{
    return rp_join(ctx, expect_none_for_the_job, jobs_ctx, expect_none_for_the_job, jobs_ctx);
}

static int expect_none_in_range(rp_ctx *ctx, void *jobs_ctx, size_t begin, size_t end)
{
    for (size_t i = begin; i < end; i++)
        expect_none_for_the_job(ctx, jobs_ctx);
    return 0;
}

static int try_everywhere_then_suspend(rp_ctx *ctx, void *probe)
{
    EXPECT(!rp_ctx_suspend(NULL, NULL));
    EXPECT_OK(rp_join(ctx, join_deeper, ctx, join_deeper, ctx));
    EXPECT_OK(join_apart(ctx, expect_none_for_the_job, expect_none_for_the_job, ctx));
    EXPECT_OK(rp_parallel_for(pool, 1, 1, expect_none_in_range, ctx));
    EXPECT_OK(rp_parallel_for(pool, 8, 1, expect_none_in_range, ctx));
    EXPECT_OK(rp_pool_call(pool, expect_none_for_the_job, ctx));
    probe_suspends(ctx, probe);
    return rp_join(ctx, count_job, NULL, count_job, NULL);
}

Test(suspend, there_is_no_handle_in_a_part_a_split_or_a_call)
{
    OPEN_POOL(.workers = 2);
    EXPECT_OK(rp_pool_call(pool, expect_no_handle, NULL));
    start_suspended((rp_job){PROBE(try_everywhere_then_suspend, 0)});
    rp_complete(HANDLE(0), 0);
    EXPECT_SUCCEEDED(0);
    EXPECT_EQ(tally_count(&ran), 1 + 4 + 2 + 1 + 8 + 1 + 1 + 2);
}

static void spend_in_the_child(void)
{
    rp_complete(HANDLE(0), JOB_ERROR);
    rp_resume(NULL, count_job);
    EXPECT_EQ(tally_count(&probes[0].endings), 0);
}

Test(suspend, a_forked_child_leaves_an_inherited_handle_alone)
{
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(SUBMIT(PROBE(probe_suspends, 0)));
    EXPECT_EQ(run_one(NULL), 1);
    expect_in_fork(spend_in_the_child);
    rp_complete(HANDLE(0), 0);
    EXPECT_EQ(run_one(NULL), 1);
    EXPECT_SUCCEEDED(0);
}

/* ---- Caller-driven pools ---- */

Test(suspend, only_a_run_goes_on_with_it_and_the_pool_stays_open_for_it)
{
    OPEN_POOL(.caller_driven = true);
    rp_token *token = new_token(NULL, RP_FOREVER);
    int fd = rp_pool_fd(pool);
    EXPECT_OK(SUBMIT(PROBE(probe_suspends, 0), .token = token));
    rp_pool_close(pool);
    EXPECT_EQ(rp_pool_run(pool, 5, RP_NO_WAIT), 1);
    EXPECT_EQ(rp_pool_run(pool, 5, RP_NO_WAIT), RP_ETIMEDOUT);
    EXPECT(!is_readable(fd));
    rp_resume_at(HANDLE(0), probe_suspends_again, BRIEFLY);
    await_readable(AS_ARG(fd));
    await_quiet();
    EXPECT_EQ(tally_count(&suspensions[0].handles), 1);
    EXPECT_EQ(rp_pool_run(pool, 5, RP_NO_WAIT), 1);
    rp_token_cancel(token);
    await_readable(AS_ARG(fd));
    await_quiet();
    EXPECT_EQ(CANCELS(0), 0);
    EXPECT_EQ(rp_pool_run(pool, 5, RP_NO_WAIT), 0);
    EXPECT_EQ(CANCELS(0), 1);
    EXPECT_EQ(rp_pool_run(pool, 5, RP_NO_WAIT), RP_ETIMEDOUT);
    rp_complete(await_handle(0, 2), 0);
    EXPECT(is_readable(fd));
    EXPECT_NOT_ENDED(0);
    EXPECT_EQ(rp_pool_run(pool, 5, RP_NO_WAIT), 1);
    EXPECT_SUCCEEDED(0);
    EXPECT_EQ(rp_pool_run(pool, 5, RP_NO_WAIT), RP_ECLOSED);
}

static rp_deadline stop_by;

static int outlast_the_stop(rp_ctx *ctx, void *unused)
{
    count_job(ctx, unused);
    sleep_until_ns(stop_by.ns);
    return rp_ctx_status(ctx);
}

static bool goes_on_inside_a_stop(int64_t window_ns)
{
    OPEN_POOL(.caller_driven = true);
    memset(suspensions, 0, sizeof suspensions);
    EXPECT_OK(SUBMIT(PROBE(probe_suspends, 0)));
    EXPECT_EQ(run_one(NULL), 1);
    rp_resume(HANDLE(0), outlast_the_stop);
    rp_pool_stop(pool, stop_by = rp_in_ns(window_ns));
    bool fits = tally_count(&ran) == 2;
    EXPECT_OK(rp_pool_stop(pool, PATIENTLY));
    EXPECT_SUCCEEDED(0);
    return fits;
}

Test(suspend, a_stop_that_goes_on_with_it_does_not_cancel_it_at_the_deadline)
{
    WIDENING(goes_on_inside_a_stop);
}
