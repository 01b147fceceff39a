/* Many jobs of one name in one call. */
#include "later.h"

LATER_SUITE(batches);

static struct tally calls;

/* Each job's argument is a letter, and a bar ends each call. */
static int trace_batch(rp_ctx *ctx, void *const *args, int *results, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        EXPECT_EQ(results[i], 0);
        results[i] = trace_job(ctx, args[i]);
    }
    return trace_job(ctx, AS_ARG('|'));
}

#define LOG(letter, ...) EXPECT_OK(SUBMIT(.name = "log", .arg = AS_ARG(letter), __VA_ARGS__))

static void log_letters(const char *letters)
{
    for (; *letters; letters++)
        EXPECT_OK(rp_submit_named(pool, "log", AS_ARG(*letters)));
}

/* Waits for that many letters and bars, and then for every thread to sleep. */
#define EXPECT_TRACE(text) \
    (EXPECT_RAN_ONLY(sizeof(text) - 1), EXPECT_STR(trace(), text), ran = (struct tally){0})

/* ---- What is in a batch ---- */

Test(batches, a_batch_is_the_names_waiting_jobs_whatever_lies_between)
{
    for (EACH_FIXED_POOL(.workers = 1)) {
        EXPECT_OK(REGISTER("log", .batch = trace_batch, .max_batch = 3));
        EXPECT_OK(REGISTER("other", .batch = trace_batch));
        hold_workers(1);
        LOG('a');
        EXPECT_OK(rp_submit(pool, trace_job, AS_ARG('1')));
        LOG('b', .key = "k");
        EXPECT_OK(rp_submit_named(pool, "other", AS_ARG('X')));
        LOG('c', .token = new_token(NULL, FAR), .tag = 1);
        EXPECT_OK(SUBMIT(TRACED('2'), .key = "j"));
        LOG('d', .group = new_group(NULL, RP_ORDERED));
        EXPECT_OK(rp_submit_named(pool, "other", AS_ARG('Y')));
        LOG('e');
        drain();
        EXPECT_STR(trace(), "abc|1XY|2de|");
    }
}

static size_t largest;

static int count_up(rp_ctx *ctx, void *const *args, int *results, size_t count)
{
    for (size_t i = 0; i < count; i++)
        results[i] = in_order_job(ctx, *(void **)args[i]);
    largest = count > largest ? count : largest;
    tally_add(&calls);
    return 0;
}

Test(batches, max_batch_is_64_unless_given)
{
    static const size_t sizes[] = {0, 1, 65, RP_MAX_BATCH};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        size_t size = sizes[i] ? sizes[i] : 64;
        void *copied[10] = {0};
        OPEN_POOL(.workers = 1, .capacity = 3 * (size_t)RP_MAX_BATCH);
        EXPECT_OK(REGISTER("log", .batch = count_up, .max_batch = sizes[i]));
        hold_workers(1);
        for (size_t j = 0; j < 2 * size + 1; j++) {
            copied[0] = AS_ARG(j);
            EXPECT_OK(SUBMIT(.name = "log", .arg = copied, .arg_size = (1 + j % 10) * sizeof(void *)));
        }
        drain();
        EXPECT_EQ(tally_count(&calls), 3 * (i + 1));
        EXPECT_EQ(largest, size);
        largest = 0;
    }
}

Test(batches, a_lone_job_starts_at_once)
{
    for (EACH_POOL(.workers = 2)) {
        EXPECT_OK(REGISTER("log", .batch = trace_batch));
        LOG('a');
        EXPECT_TRACE("a|");
    }
}

Test(batches, jobs_that_are_not_yet_runnable_are_left_for_later)
{
    for (EACH_FIXED_POOL(.workers = 1)) {
        rp_group *group = new_group(NULL, 0);
        EXPECT_OK(REGISTER("log", .batch = trace_batch));
        hold_workers(1);
        LOG('a', .key = "k");
        LOG('b', .key = "k", .group = group);
        LOG('c', AFTER(group));
        LOG('d', .not_before = FAR);
        LOG('e');
        release_workers();
        EXPECT_TRACE("ae|b|c|");
        EXPECT_EQ(rp_pool_discard(pool, 9), 1);
    }
}

Test(batches, they_are_in_the_order_in_which_they_became_runnable)
{
    for (EACH_ORDERED_POOL(.workers = 1)) {
        rp_group *empty = new_group(NULL, 0);
        EXPECT_OK(REGISTER("log", .batch = trace_batch));
        hold_workers(1);
        LOG('a');
        LOG('b');
        LOG('c', AFTER(empty)); /* A worker comes to this one first, as it became runnable late. */
        LOG('d');
        LOG('e', AFTER(empty));
        drain();
        EXPECT_TRACE("abcde|");

        hold_workers(1);
        for (unsigned i = 0; i < 3;
             i++) /* These use up the late jobs' turns, so it comes to the ring's first. */
            EXPECT_OK(SUBMIT(.fn = do_nothing, AFTER(empty)));
        LOG('a', AFTER(empty));
        LOG('b');
        LOG('c', AFTER(empty));
        drain();
        EXPECT_TRACE("abc|");

        start_holder(pool, 0, "k");
        LOG('c', .key = "k");
        LOG('a');
        LOG('b');
        release_probes();
        drain();
        EXPECT_STR(trace(), "abc|");
    }
}

Test(batches, a_key_with_several_places_fills_them_all)
{
    for (EACH_FIXED_POOL(.workers = 1, .key_limit = 4)) {
        EXPECT_OK(REGISTER("log", .batch = trace_batch));
        hold_workers(1);
        for (const char *letter = "abcdef"; *letter; letter++)
            LOG(*letter, .key = "k");
        drain();
        EXPECT_STR(trace(), "abcd|ef|");
    }
}

Test(batches, a_run_takes_no_more_jobs_than_it_was_asked_to)
{
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(REGISTER("log", .batch = trace_batch));
    log_letters("abcde");
    EXPECT_EQ(rp_pool_run(pool, 2, RP_NO_WAIT), 2);
    EXPECT_EQ(rp_pool_run(pool, 9, RP_NO_WAIT), 3);
    EXPECT_STR(trace(), "ab|cde|");
}

/* ---- Results ---- */

static int shared_result;
static bool panics;

/* The second job fails by itself. */
static int fail_the_second(rp_ctx *ctx, void *const *args, int *results, size_t count)
{
    EXPECT_EQ(count, 3);
    for (size_t i = 0; i < count; i++)
        tally_add(&((struct probe *)args[i])->runs);
    results[1] = rp_ctx_fail(ctx, JOB_ERROR, "disk");
    if (panics)
        rp_ctx_panic(ctx, "lost");
    return shared_result;
}

static void run_three_probes(void)
{
    EXPECT_OK(REGISTER("log", .batch = fail_the_second, .done = probe_done));
    hold_workers(1);
    for (unsigned i = 0; i < 3; i++)
        EXPECT_OK(SUBMIT(.name = "log", .arg = &probes[i], .key = i == 2 ? "k" : NULL));
    drain();
}

Test(batches, a_result_is_the_jobs_entry_or_else_the_return_value)
{
    for (shared_result = 0; shared_result < 2; shared_result++) {
        for (EACH_FIXED_POOL(.workers = 1)) {
            run_three_probes();
            for (unsigned i = 0; i < 3; i++) {
                int result = i == 1 ? JOB_ERROR : shared_result;
                EXPECT_ENDING(i, result ? RP_END_FAILED : RP_END_SUCCEEDED, result, 1);
                EXPECT_STR(probes[i].outcome.message, result ? "disk" : NULL);
                EXPECT_STR(probes[i].outcome.name, "log");
            }
            EXPECT_EQ(tally_count(&reports), shared_result ? 3 : 1);
            EXPECT_EQ(stats().failed, shared_result ? 3 : 1);
        }
    }
}

Test(batches, a_panic_is_every_jobs)
{
    shared_result = RP_EPANIC;
    for (unsigned jumps = 0; jumps < 2; jumps++) {
        panics = jumps;
        for (EACH_FIXED_POOL(.workers = 1)) {
            run_three_probes();
            for (unsigned i = 0; i < 3; i++) {
                EXPECT_ENDING(i, RP_END_PANICKED, RP_EPANIC, 1);
                EXPECT_STR(probes[i].outcome.message, jumps ? "lost" : "disk");
            }
            EXPECT_EQ(stats().panics, 3);
            EXPECT_OK(RUN_JOB(.fn = do_nothing, .key = "k")->result);
        }
    }
}

/* ---- What each job keeps ---- */

/* Capital letters fail. */
static int fail_capitals(rp_ctx *ctx, void *const *args, int *results, size_t count)
{
    trace_batch(ctx, args, results, count);
    for (size_t i = 0; i < count; i++)
        results[i] = AS_NUMBER(args[i]) < 'a' ? JOB_ERROR : 0;
    return 0;
}

static void trace_done(void *letter, const rp_outcome *outcome)
{
    trace_job(NULL, outcome->attempts > 0 ? letter : AS_ARG('-'));
}

Test(batches, each_job_keeps_its_retries_its_key_and_its_group)
{
    for (EACH_FIXED_POOL(.workers = 1, .retry = RETRY(.max_attempts = 3))) {
        rp_group *good = new_group(NULL, 0), *bad = new_group(NULL, 0);
        EXPECT_OK(REGISTER("log", .batch = fail_capitals));
        hold_workers(1);
        LOG('A', .idempotent = true, .key = "k", .group = bad);
        LOG('b', .idempotent = true, .group = good);
        LOG('C');
        LOG('D', .idempotent = true, .retry = RETRY(.max_attempts = 2));
        LOG('e', .key = "k", .group = good);
        drain();
        EXPECT_STR(trace(), "AbCD|AD|A|e|");
        EXPECT(rp_group_result(good) == 0 && rp_group_result(bad) == JOB_ERROR);
        EXPECT(stats().started == 6 && stats().retries == 3 && stats().failed == 3);
    }
}

Test(batches, each_job_ends_in_its_own_turn)
{
    for (EACH_FIXED_POOL(.workers = 1)) {
        rp_group *ordered = new_group(NULL, RP_ORDERED | RP_CANCEL_ON_FAILURE);
        EXPECT_OK(REGISTER("log", .batch = fail_capitals, .done = trace_done));
        hold_workers(1);
        LOG('a', .group = ordered);
        EXPECT_OK(SUBMIT(.fn = do_nothing, .arg = AS_ARG('1'), .done = trace_done, .group = ordered));
        LOG('B', .group = ordered);
        LOG('c');
        LOG('d', .group = ordered);
        drain();
        EXPECT_STR(trace(), "aBcd|ac1Bd");
        EXPECT(rp_group_result(ordered) == JOB_ERROR && stats().failed == 2);
    }
}

static void trace_event(void *unused, const rp_event *event)
{
    (void)unused;
    EXPECT(event->tag == AS_NUMBER(event->arg) && event->attempt == 1 && strcmp(event->name, "log") == 0);
    trace_job(NULL, AS_ARG(event->kind == RP_EVENT_START ? '<' : '>'));
    trace_job(NULL, event->arg);
}

Test(batches, each_job_has_its_own_events_and_times)
{
    char text[16384];
    OPEN_POOL(.caller_driven = true, .observer = trace_event, .timing = true);
    EXPECT_OK(REGISTER("log", .batch = trace_batch));
    LOG('a', .tag = 'a');
    LOG('b', .tag = 'b');
    EXPECT_EQ(rp_pool_run(pool, 9, RP_NO_WAIT), 2);
    EXPECT_STR(trace(), "<a<bab|>a>b");
    EXPECT(rp_prometheus(text, sizeof text, &pool, 1) < sizeof text);
    EXPECT_CONTAINS(text, "ringpool_job_wait_seconds_count{pool=\"ringpool\"} 2\n");
    EXPECT_CONTAINS(text, "ringpool_job_run_seconds_count{pool=\"ringpool\"} 2\n");
}

static bool leaves_out_the_dead(int64_t window_ns)
{
    OPEN_POOL(.caller_driven = true, .capacity = 8, .capacity_counts_running = true);
    rp_token *token = new_token(NULL, RP_FOREVER);
    rp_deadline end = rp_in_ns(window_ns);
    EXPECT_OK(REGISTER("log", .batch = trace_batch));
    LOG('x', .token = token);
    LOG('a');
    LOG('y', .token = token, .key = "k");
    bool fits = SUBMIT(.name = "log", .arg = AS_ARG('z'), .expires = end) == RP_OK &&
                SUBMIT(.name = "log", .arg = AS_ARG('z'), .start_by = end) == RP_OK;
    LOG('b');
    rp_token_cancel(token);
    sleep_until_ns(end.ns);
    EXPECT_EQ(rp_pool_run(pool, 9, RP_NO_WAIT), 2);
    EXPECT_STR(trace(), "ab|");
    EXPECT(!fits || stats().discarded == 4);
    submit_copies(pool, 8, do_nothing, NULL);
    return fits;
}

Test(batches, a_job_that_is_cancelled_or_has_expired_is_left_out)
{
    WIDENING(leaves_out_the_dead);
}

static int hold_batch(rp_ctx *ctx, void *const *args, int *results, size_t count)
{
    trace_batch(ctx, args, results, count);
    gate_wait(&probes[0].go);
    return rp_ctx_status(ctx);
}

static rp_group *retrying;

static int fail_or_see_it_end(rp_ctx *ctx, void *const *args, int *results, size_t count)
{
    if (args[0] == &probes[0])
        return probe_fails(ctx, args[0]);
    EXPECT_OK(rp_group_wait(retrying, RP_FOREVER));
    return trace_batch(ctx, args, results, count);
}

static bool ends_a_late_retry_at_once(int64_t window_ns)
{
    OPEN_POOL(.caller_driven = true);
    retrying = new_group(NULL, 0);
    EXPECT_OK(REGISTER("log", .batch = fail_or_see_it_end));
    EXPECT_OK(SUBMIT(.name = "log", .arg = &probes[0], .done = probe_done, .group = retrying,
                     .idempotent = true, .retry = RETRY(.max_attempts = 2, .max_elapsed_ns = window_ns)));
    log_letters("ab");
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), 1);
    bool fits = tally_count(&probes[0].endings) == 0;
    sleep_until_ns(now_ns() + window_ns);
    EXPECT_EQ(rp_pool_run(pool, 9, RP_NO_WAIT), 2);
    EXPECT_ENDING(0, RP_END_FAILED, JOB_ERROR, 1);
    EXPECT_STR(trace(), "ab|");
    return fits;
}

Test(batches, a_retry_that_is_too_late_is_left_out_and_does_not_wait_for_the_call)
{
    WIDENING(ends_a_late_retry_at_once);
}

Test(batches, each_job_uses_one_of_a_rate)
{
    OPEN_POOL(.workers = 1, .rate = HOURLY, .burst = 6);
    rp_token *token = new_token(NULL, RP_FOREVER);
    EXPECT_OK(REGISTER("log", .batch = trace_batch));
    hold_workers(1);
    LOG('a');
    LOG('x', .token = token);
    LOG('b');
    rp_token_cancel(token);
    release_workers();
    EXPECT_TRACE("ab|");
    EXPECT_OK(rp_pool_pause(pool, PATIENTLY));
    log_letters("cdefg");
    rp_pool_resume(pool);
    EXPECT_TRACE("cde|");
    EXPECT_OK(rp_pool_set_rate(pool, 0, 0));
    EXPECT_TRACE("fg|");
}

Test(batches, a_child_with_one_worker_gives_group_commit)
{
    OPEN_CHILD_OF(3, .workers = 1);
    EXPECT_OK(REGISTER("log", .batch = hold_batch));
    LOG('a');
    EXPECT_TRACE("a|");
    log_letters("bcd");
    EXPECT_TRACE("");
    release_probes();
    EXPECT_TRACE("bcd|");
}

Test(batches, it_takes_one_place_and_is_listed_once_and_all_its_jobs_are_active)
{
    rp_running job;
    OPEN_CHILD_OF(3, .workers = 2, .capacity = 4, .capacity_counts_running = true);
    EXPECT_OK(REGISTER("log", .batch = hold_batch, .max_batch = 3, .linger_ns = FAR_NS));
    log_letters("abc");
    EXPECT_TRACE("abc|");
    EXPECT(stats().active == 3 && stats().queued == 0 && stats().started == 3);
    EXPECT(rp_pool_running(pool, &job, 1) == 1 && job.arg == AS_ARG('a') && strcmp(job.name, "log") == 0);
    start_holder(pool, 1, NULL);
    EXPECT_EQ(TRY_SUBMIT(.fn = count_job), RP_EFULL);
    EXPECT_TIMES_OUT(rp_pool_pause(pool, deadline));
    release_probes();
    EXPECT_OK(rp_pool_pause(pool, PATIENTLY));
    submit_copies(pool, 4, do_nothing, NULL);
}

/* ---- The context ---- */

static int expect_no_tag(rp_ctx *ctx, void *unused)
{
    (void)unused;
    EXPECT(rp_ctx_tag(ctx) == 0 && !rp_ctx_group(ctx) && !rp_ctx_token(ctx));
    return count_job(ctx, NULL);
}

static int look_around(rp_ctx *ctx, void *const *args, int *results, size_t count)
{
    EXPECT(count == 1 && rp_ctx_current() == ctx && rp_ctx_pool(ctx) == pool && rp_ctx_data(ctx) == &calls);
    EXPECT(rp_ctx_worker(ctx) >= 0 && rp_ctx_deadline(ctx).ns == RP_FOREVER.ns && !rp_ctx_suspend(ctx, NULL));
    expect_no_tag(ctx, NULL);
    EXPECT_OK(join_apart(ctx, expect_no_tag, expect_no_tag, NULL));
    EXPECT_OK(rp_submit(pool, expect_no_tag, NULL));
    rp_token_cancel(args[0]);
    EXPECT_OK(rp_ctx_status(ctx));
    tally_add(&calls);
    results[0] = poll_for_status(ctx, NULL);
    return 0;
}

Test(batches, the_context_has_the_pools_status_and_nothing_of_a_jobs_and_may_split)
{
    OPEN_POOL(.workers = 2);
    rp_token *token = new_token(NULL, RP_FOREVER);
    rp_group *group = new_group(NULL, 0);
    EXPECT_OK(REGISTER("log", .batch = look_around, .data = &calls));
    EXPECT_OK(SUBMIT(.name = "log", .arg = token, .token = token, .group = group, .tag = 7, .expires = FAR));
    tally_await(&ran, 5);
    rp_pool_cancel(pool);
    drain();
    EXPECT_EQ(rp_group_result(group), RP_ECANCELED);
}

Test(batches, bad_definitions_and_jobs_are_refused)
{
    OPEN_POOL(.workers = 1);
    EXPECT_EQ(REGISTER("log", .fn = count_job, .batch = trace_batch), RP_EINVAL);
    EXPECT_EQ(REGISTER("log", .max_batch = 2), RP_EINVAL);
    EXPECT_EQ(REGISTER("log", .fn = count_job, .max_batch = 2), RP_EINVAL);
    EXPECT_EQ(REGISTER("log", .fn = count_job, .linger_ns = 1), RP_EINVAL);
    EXPECT_EQ(REGISTER("log", .batch = trace_batch, .linger_ns = -1), RP_EINVAL);
    EXPECT_EQ(REGISTER("log", .batch = trace_batch, .max_batch = RP_MAX_BATCH + 1), RP_EINVAL);
    EXPECT_OK(REGISTER("log", .batch = trace_batch, .max_batch = RP_MAX_BATCH, .linger_ns = INT64_MAX));
    EXPECT_EQ(SUBMIT(.name = "log", .timeout_ns = 1), RP_EINVAL);
    EXPECT_EQ(SUBMIT(.name = "log", .every_ns = 1), RP_EINVAL);
    LOG('a');
    EXPECT_TRACE("");
    EXPECT_OK(rp_unregister(pool, "log", PATIENTLY));
    EXPECT_TRACE("a|");
}

/* ---- Lingering ---- */

static void register_lingering(size_t max_batch)
{
    EXPECT_OK(REGISTER("log", .batch = trace_batch, .max_batch = max_batch, .linger_ns = FAR_NS));
}

Test(batches, they_linger_on_no_worker_until_the_batch_is_full)
{
    for (EACH_BUFFERED_POOL(.workers = 1)) {
        register_lingering(3);
        EXPECT_OK(REGISTER("other", .batch = trace_batch, .linger_ns = FAR_NS));
        log_letters("ab");
        EXPECT_OK(rp_submit_named(pool, "other", AS_ARG('X')));
        EXPECT_OK(rp_submit(pool, trace_job, AS_ARG('1')));
        EXPECT_TRACE("1");
        EXPECT_EQ(stats().queued, 3);
        LOG('c', .key = "k");
        EXPECT_TRACE("abc|");
        EXPECT_EQ(rp_pool_discard(pool, 9), 1);
    }
}

Test(batches, workers_that_come_at_once_do_not_split_a_batch_that_has_lingered)
{
    for (EACH_BUFFERED_POOL(.workers = 4)) {
        register_lingering(4);
        for (unsigned round = 1; round <= 100; round++) {
            if (round % 25 == 0)
                await_quiet();
            log_letters("abcd");
            EXPECT_OK(rp_pool_wait(pool, PATIENTLY));
            EXPECT_STR(trace(), "abcd|");
        }
    }
}

static int note_the_time(rp_ctx *ctx, void *const *args, int *results, size_t count)
{
    for (size_t i = 0; i < count; i++)
        results[i] = probe_succeeds(ctx, args[i]);
    return 0;
}

Test(batches, or_until_the_oldest_has_been_runnable_for_that_long)
{
    for (EACH_POOL(.workers = 2)) {
        EXPECT_OK(REGISTER("log", .batch = note_the_time, .linger_ns = 3 * NS_PER_MS, .done = probe_done));
        rp_deadline start = BRIEFLY;
        EXPECT_OK(SUBMIT(.name = "log", .arg = &probes[0], .not_before = start));
        EXPECT_SUCCEEDED(0);
        EXPECT_GE(probes[0].started_ns, start.ns + 3 * NS_PER_MS);
    }
}

Test(batches, later_jobs_do_not_put_the_oldest_off)
{
    OPEN_POOL(.workers = 1, .capacity = RP_MAX_BATCH);
    EXPECT_OK(REGISTER("log", .batch = count_up, .max_batch = RP_MAX_BATCH, .linger_ns = 2 * NS_PER_MS));
    unsigned count = 0;
    for (; tally_count(&calls) == 0; count++) {
        EXPECT_OK(SUBMIT(.name = "log", .arg = &(void *){AS_ARG(count)}, .arg_size = sizeof(void *)));
        sleep_until_ns(now_ns() + NS_PER_MS);
    }
    EXPECT(count < RP_MAX_BATCH);
}

Test(batches, a_drain_a_close_or_an_unregister_ends_the_lingering)
{
    for (unsigned how = 0; how < 3; how++) {
        for (EACH_BUFFERED_POOL(.workers = 1)) {
            register_lingering(9);
            LOG('a', .key = "k");
            LOG('b', .key = "k");
            if (how == 0)
                rp_pool_close(pool);
            else
                EXPECT_OK(how == 1 ? shut_down_pool(NULL) : rp_unregister(pool, "log", PATIENTLY));
            drain();
            EXPECT_STR(trace(), "a|b|");
        }
    }
}

Test(batches, an_unregister_leaves_other_names_lingering)
{
    OPEN_POOL(.workers = 1);
    register_lingering(9);
    EXPECT_OK(REGISTER("other", .batch = trace_batch, .linger_ns = FAR_NS));
    LOG('a');
    EXPECT_OK(rp_submit_named(pool, "other", AS_ARG('X')));
    EXPECT_OK(rp_unregister(pool, "other", PATIENTLY));
    EXPECT_TRACE("X|");
}

Test(batches, a_full_pool_ends_the_lingering)
{
    for (EACH_POOL(.workers = variant == VARIANT_HANDOFF ? 2 : 1,
        .capacity = variant == VARIANT_HANDOFF ? 0 : 2)) {
        register_lingering(9);
        log_letters("ab");
        drain();
        EXPECT_EQ(count_letter(trace(), SIZE_MAX, 'b'), 1);
    }
}

Test(batches, so_does_one_that_other_jobs_fill_once_a_submit_finds_it_so)
{
    for (EACH_FIXED_POOL(.workers = 1, .capacity = 2)) {
        register_lingering(9);
        LOG('a');
        EXPECT_OK(rp_submit(pool, probe_suspends, &probes[0]));
        HANDLE(0);
        AWAIT(stats().suspended == 1);
        EXPECT_OK(rp_submit(pool, do_nothing, NULL));
        rp_complete(HANDLE(0), 0);
        drain();
        EXPECT_STR(trace(), "a|");
    }
}

Test(batches, a_full_key_does_not)
{
    OPEN_POOL(.workers = 1, .key_capacity = 1);
    register_lingering(9);
    LOG('a', .key = "k");
    EXPECT_EQ(TRY_SUBMIT(.name = "log", .key = "k"), RP_EFULL);
    EXPECT_EQ(TRY_SUBMIT(.name = "log", .key = "k", .key_mode = RP_KEY_MERGE), RP_EALREADY);
    EXPECT_TRACE("");
}

Test(batches, a_lingering_job_can_be_cancelled_or_stopped_while_every_worker_is_busy)
{
    for (EACH_FIXED_POOL(.workers = 1)) {
        rp_token *token = new_token(NULL, RP_FOREVER);
        EXPECT_OK(
            REGISTER("log", .batch = note_the_time, .max_batch = 3, .linger_ns = FAR_NS, .done = probe_done));
        hold_workers(1);
        EXPECT_OK(SUBMIT(.name = "log", .arg = &probes[0], .token = token));
        EXPECT_OK(SUBMIT(.name = "log", .arg = &probes[1], .key = "k"));
        rp_token_cancel(token);
        EXPECT_DISCARDED(0, RP_ECANCELED);
        EXPECT_OK(SUBMIT(.name = "log", .arg = &probes[2]));
        release_workers();
        EXPECT_NOT_RUN(1);
        hold_workers(1);
        EXPECT_TIMES_OUT(rp_pool_stop(pool, deadline));
        EXPECT_DISCARDED(1, RP_ECANCELED);
        EXPECT_DISCARDED(2, RP_ECANCELED);
    }
}

Test(batches, a_caller_driven_pools_descriptor_shows_the_end_of_the_lingering)
{
    OPEN_POOL(.caller_driven = true);
    int fd = rp_pool_fd(pool);
    register_lingering(9);
    EXPECT_OK(REGISTER("soon", .batch = trace_batch, .linger_ns = NS_PER_MS));
    LOG('a');
    EXPECT_EQ(rp_pool_run(pool, 9, RP_NO_WAIT), RP_ETIMEDOUT);
    EXPECT(!is_readable(fd));
    EXPECT_OK(rp_submit_named(pool, "soon", AS_ARG('X')));
    await_readable(AS_ARG(fd));
    EXPECT_EQ(rp_pool_run(pool, 9, PATIENTLY), 1);
    rp_pool_close(pool);
    EXPECT_EQ(rp_pool_run(pool, 9, PATIENTLY), 1);
    EXPECT_EQ(rp_pool_run(pool, 9, RP_NO_WAIT), RP_ECLOSED);
    EXPECT_STR(trace(), "X|a|");
}

/* ---- Under load ---- */

enum {
    KEYS = 5
};

static unsigned next_of_key[KEYS];

/* An argument is the job's number. Each fifth shares a key, and each seventh fails once. */
static int check_keys(rp_ctx *ctx, void *const *args, int *results, size_t count)
{
    (void)ctx;
    for (size_t i = 0; i < count; i++) {
        unsigned *job = args[i];
        results[i] = job[0] % 7 == 0 && job[1]++ == 0 ? JOB_ERROR : 0;
        EXPECT_EQ(next_of_key[job[0] % KEYS], job[0] / KEYS);
        next_of_key[job[0] % KEYS] += results[i] == 0;
    }
    return 0;
}

Test(batches, keys_keep_their_order_through_retries_among_other_jobs)
{
    for (EACH_POOL(.workers = 3, .capacity = variant == VARIANT_HANDOFF ? 0 : 32,
        .retry = RETRY(.max_attempts = 2))) {
        memset(next_of_key, 0, sizeof next_of_key);
        EXPECT_OK(REGISTER("log", .batch = check_keys, .max_batch = 3, .idempotent = true,
                           .linger_ns = variant % 2 * INT64_C(10000)));
        for (unsigned i = 0; i < 1000; i++) {
            unsigned job[] = {i, 0}, key = i % KEYS;
            EXPECT_OK(SUBMIT(.name = "log", .arg = job, .arg_size = sizeof job, .key_bytes = &key,
                             .key_len = sizeof key));
            EXPECT_OK(submit_plain(NULL));
        }
        drain();
        EXPECT(stats().succeeded == 2000 && stats().retries == 143);
    }
}
