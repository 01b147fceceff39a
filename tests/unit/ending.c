/* How a job ends: its outcome, the order of what follows, panics, the observer and the line on stderr. */
#include "fixture.h"

#include <sys/mman.h>
#include <unistd.h>

SUITE(ending);

static int return_arg(rp_ctx *ctx, void *arg)
{
    (void)ctx;
    return (int)AS_NUMBER(arg);
}

static int panic_job(rp_ctx *ctx, void *probe)
{
    char message[] = "boom";
    if (probe)
        probe_fails(ctx, probe);
    rp_ctx_panic(ctx, message);
}

static int return_panic(rp_ctx *ctx, void *probe)
{
    probe_succeeds(ctx, probe);
    return rp_ctx_fail(ctx, RP_EPANIC, "caught");
}

Test(ending, an_outcome_carries_the_result_the_name_and_the_message)
{
    OPEN_POOL(.workers = 1);
    EXPECT_OK(REGISTER("named", .fn = probe_fails, .done = probe_done));
    EXPECT_OK(rp_submit_named(pool, "named", &probes[0]));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1)));
    EXPECT_ENDING(0, RP_END_FAILED, JOB_ERROR, 1);
    EXPECT_STR(probes[0].outcome.name, "named");
    EXPECT_STR(probes[0].outcome.message, "attempt 1");
    EXPECT_SUCCEEDED(1);
    EXPECT_STR(probes[1].outcome.name, NULL);
    EXPECT_STR(probes[1].outcome.message, NULL);
    EXPECT_EQ(tally_count(&reports), 1);
}

static void report_to_probe(void *user, const rp_outcome *outcome)
{
    EXPECT(user == probes);
    probe_done(outcome->arg, outcome);
}

static int fail_silently(rp_ctx *ctx, void *probe)
{
    probe_succeeds(ctx, probe);
    return rp_ctx_fail(ctx, 7, NULL);
}

Test(ending, report_sees_each_plain_job_that_did_not_succeed)
{
    OPEN_POOL(.workers = 1, .report = report_to_probe, .user = probes);
    hold_workers(1);
    rp_job_fn jobs[] = {probe_succeeds, probe_fails, fail_silently, panic_job, return_panic, probe_succeeds};
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        EXPECT_OK(rp_submit(pool, jobs[i], &probes[i]));
    EXPECT_EQ(rp_pool_discard(pool, 1), 1);
    drain();
    EXPECT_DISCARDED(0, RP_ECANCELED);
    EXPECT_ENDING(1, RP_END_FAILED, JOB_ERROR, 1);
    EXPECT_ENDING(2, RP_END_FAILED, 7, 1);
    EXPECT_STR(probes[2].outcome.message, NULL);
    EXPECT_ENDING(3, RP_END_PANICKED, RP_EPANIC, 1);
    EXPECT_STR(probes[3].outcome.message, "boom");
    EXPECT_ENDING(4, RP_END_PANICKED, RP_EPANIC, 1);
    EXPECT_STR(probes[4].outcome.message, "caught");
    EXPECT_EQ(tally_count(&probes[5].endings), 0);
    EXPECT_EQ(stats().panics, 2);
}

static int recover(rp_ctx *ctx, void *arg)
{
    (void)arg;
    rp_ctx_fail(ctx, JOB_ERROR, "replaced");
    rp_ctx_fail(ctx, JOB_ERROR, "stale");
    return 0;
}

Test(ending, a_message_does_not_reach_the_next_job)
{
    OPEN_POOL(.workers = 1, .report = report_to_probe, .user = probes);
    EXPECT_OK(rp_submit(pool, recover, NULL));
    EXPECT_OK(rp_submit(pool, fail_job, &probes[0]));
    drain();
    EXPECT_EQ(probes[0].outcome.result, JOB_ERROR);
    EXPECT_STR(probes[0].outcome.message, NULL);
}

Test(ending, a_thread_carries_on_after_any_number_of_panics)
{
    for (unsigned workers = 0; workers <= 1; workers++) {
        OPEN_POOL(.workers = workers, .caller_driven = !workers);
        for (unsigned i = 0; i < 200; i++) {
            EXPECT_OK(i % 2 ? rp_submit(pool, panic_job, NULL) : SUBMIT(.fn = panic_job, .key = "k"));
            EXPECT_OK(rp_submit(pool, in_order_job, AS_ARG(i)));
        }
        if (!workers)
            EXPECT_EQ(rp_pool_run(pool, 1000, RP_NO_WAIT), 400);
        drain();
        EXPECT_EQ(tally_count(&ran), 200);
        EXPECT_EQ(tally_count(&reports), 200);
        EXPECT_EQ(stats().panics, 200);
    }
}

static struct tally steps;
static rp_group *group;

static void report_after_the_slot_is_free(void *user, const rp_outcome *outcome)
{
    (void)user, (void)outcome;
    EXPECT_EQ(tally_add(&steps), 1);
    EXPECT_OK(TRY_SUBMIT(PROBE(probe_succeeds, 1), .key = "k"));
}

static void hold_in_done(void *arg, const rp_outcome *outcome)
{
    (void)arg, (void)outcome;
    EXPECT_EQ(tally_add(&steps), 2);
    gate_wait(&probes[0].go);
}

Test(ending, goes_slot_report_done_key_counters_waits)
{
    group = new_group(NULL, 0);
    OPEN_POOL(.workers = 2, .capacity = 1, .capacity_counts_running = true,
              .report = report_after_the_slot_is_free);
    EXPECT_OK(SUBMIT(.fn = fail_job, .done = hold_in_done, .key = "k", .group = group));
    tally_await(&steps, 2);
    EXPECT_TIMES_OUT(rp_group_wait(group, deadline));
    EXPECT_EQ(rp_pool_wait(pool, RP_NO_WAIT), RP_ETIMEDOUT);
    EXPECT_EQ(stats().completed, 0);
    EXPECT_EQ(tally_count(&probes[1].runs), 0);
    gate_open(&probes[0].go);
    EXPECT_OK(rp_group_wait(group, RP_FOREVER));
    EXPECT_EQ(stats().failed, 1);
    EXPECT_SUCCEEDED(1);
}

static void use_the_library(void *arg, const rp_outcome *outcome)
{
    (void)outcome;
    rp_token_cancel(arg);
    stats();
    EXPECT_OK(REGISTER("temporary", .fn = count_job));
    EXPECT_OK(rp_unregister(pool, "temporary", RP_FOREVER));
    EXPECT_OK(SUBMIT(.fn = count_job, .key = "k", .not_before = rp_in_ns(1000), .group = group));
}

Test(ending, callbacks_hold_no_lock_and_may_submit)
{
    group = new_group(NULL, 0);
    OPEN_POOL(.workers = 1);
    for (unsigned how = 0; how < 3; how++) {
        rp_token *token = new_token(NULL, RP_FOREVER);
        EXPECT_OK(SUBMIT(.fn = return_arg, .arg = token, .done = use_the_library, .key = "k", .token = token,
                         .group = group, .not_before = how ? FAR : RP_FOREVER));
        if (how == 1)
            rp_token_cancel(token);
        if (how == 2)
            EXPECT_EQ(rp_pool_discard(pool, 1), 1);
        EXPECT_OK(rp_group_wait(group, PATIENTLY));
        EXPECT_EQ(tally_count(&ran), how + 1);
    }
}

static pid_t forbidden_thread;

static void report_elsewhere(void *user, const rp_outcome *outcome)
{
    (void)user, (void)outcome;
    EXPECT(gettid() != forbidden_thread);
    tally_add(&reports);
}

Test(ending, callbacks_never_run_inside_a_submit_a_close_or_a_token_or_group_cancel)
{
    rp_token *token = new_token(NULL, RP_FOREVER), *pools_token = new_token(NULL, RP_FOREVER);
    group = new_group(NULL, 0);
    forbidden_thread = gettid();
    OPEN_POOL(.workers = 1, .report = report_elsewhere, .token = pools_token);
    EXPECT_OK(SUBMIT(.fn = count_job, .not_before = FAR, .token = token, .key = "k"));
    EXPECT_OK(SUBMIT(.fn = count_job, .not_before = FAR, .group = group));
    EXPECT_OK(SUBMIT(.fn = count_job, .not_before = FAR));
    rp_token_cancel(token);
    rp_group_cancel(group);
    EXPECT_OK(SUBMIT(.fn = fail_job, .key = "k"));
    rp_pool_close(pool);
    rp_token_cancel(pools_token);
    drain();
    EXPECT_EQ(tally_count(&reports), 4);
}

static rp_event events[8];
static unsigned event_count;
static const char *observed_name;

static void record_event(void *user, const rp_event *event)
{
    EXPECT(user == events && event_count < COUNT_OF(events));
    EXPECT_EQ(tally_count(&reports) + tally_count(&probes[0].endings), 0);
    EXPECT(event->arg == &probes[0]);
    EXPECT_STR(event->name, observed_name);
    events[event_count++] = *event;
}

static void expect_event(unsigned index, rp_event_kind kind, unsigned attempt, int result)
{
    EXPECT_EQ(events[index].kind, kind);
    EXPECT_EQ(events[index].attempt, attempt);
    EXPECT_EQ(events[index].result, result);
}

static int fail_slowly(rp_ctx *ctx, void *probe)
{
    EXPECT_OK(rp_ctx_sleep(ctx, rp_in_ms(1)));
    return probe_fails(ctx, probe);
}

Test(ending, the_observer_sees_each_attempt_and_one_end)
{
    observed_name = "named";
    OPEN_POOL(.workers = 2, .observer = record_event, .user = events,
              .retry = RETRY(.max_attempts = 2, .delay_ns = NS_PER_MS));
    EXPECT_OK(REGISTER("named", .fn = fail_slowly, .done = probe_done, .idempotent = true));
    int64_t began = now_ns();
    EXPECT_OK(rp_submit_named(pool, "named", &probes[0]));
    drain();
    int64_t elapsed = now_ns() - began;
    EXPECT_EQ(event_count, 4);
    expect_event(0, RP_EVENT_START, 1, 0);
    expect_event(1, RP_EVENT_RETRY, 1, JOB_ERROR);
    expect_event(2, RP_EVENT_START, 2, 0);
    expect_event(3, RP_EVENT_END, 2, JOB_ERROR);
    for (unsigned i = 0; i < 4; i++) {
        EXPECT_IN(events[i].waited_ns, i < 2 ? 0 : NS_PER_MS, elapsed);
        EXPECT_IN(events[i].ran_ns, i % 2 ? NS_PER_MS : 0, i % 2 ? elapsed : 0);
    }
}

Test(ending, the_observer_sees_plain_jobs_and_how_long_they_waited)
{
    OPEN_POOL(.caller_driven = true, .observer = record_event, .user = events);
    int64_t began = now_ns();
    EXPECT_OK(rp_submit(pool, count_job, &probes[0]));
    EXPECT_OK(rp_submit_batch(pool, count_job, (void *[]){probes, probes}, 2, RP_NO_WAIT, NULL));
    sleep_until_ns(rp_in_ms(1).ns);
    EXPECT_EQ(rp_pool_run(pool, 2, RP_NO_WAIT), 2);
    EXPECT_EQ(rp_pool_discard(pool, 1), 1);
    EXPECT_EQ(event_count, 5);
    for (unsigned i = 0; i < 4; i++) {
        expect_event(i, i % 2 ? RP_EVENT_END : RP_EVENT_START, 1, 0);
        EXPECT_IN(events[i].waited_ns, NS_PER_MS, now_ns() - began);
    }
    expect_event(4, RP_EVENT_END, 0, RP_ECANCELED);
}

/* What a pool with no `report` prints while the scenario runs and the pool is destroyed. */
static const char *printed_by(void (*scenario)(void))
{
    static char text[8192];
    int capture = memfd_create("stderr", 0), real = dup(STDERR_FILENO);
    EXPECT_EQ(dup2(capture, STDERR_FILENO), STDERR_FILENO);
    EXPECT_OK(rp_pool_create(&pool, &(rp_config){.workers = 1, .name = "mail"}));
    scenario();
    destroy_pool();
    EXPECT_EQ(dup2(real, STDERR_FILENO), STDERR_FILENO);
    ssize_t length = pread(capture, text, sizeof text - 1, 0);
    EXPECT(length >= 0);
    text[length] = '\0';
    return text;
}

static unsigned lines_in(const char *text)
{
    unsigned count = 0;
    for (; *text; text++)
        count += *text == '\n';
    return count;
}

static void fail_unseen(void)
{
    EXPECT_OK(REGISTER("send", .fn = probe_fails, .idempotent = true));
    EXPECT_OK(SUBMIT(.name = "send", .arg = &probes[0], .retry = RETRY(.max_attempts = 3)));
    EXPECT_OK(rp_submit(pool, return_arg, AS_ARG(12345)));
    EXPECT_OK(rp_submit(pool, panic_job, NULL));
}

Test(ending, a_failure_that_nobody_would_see_gets_one_line)
{
    const char *text = printed_by(fail_unseen);
    EXPECT_EQ(lines_in(text), 3);
    static const char *const parts[] = {"mail", "send", "attempt 3", "12345", "boom"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        EXPECT_CONTAINS(text, parts[i]);
}

static int fail_with(rp_ctx *ctx, void *message)
{
    return rp_ctx_fail(ctx, JOB_ERROR, message);
}

static void fail_with_awkward_text(void)
{
    static char huge[5000];
    memset(huge, '\n', sizeof huge - 1);
    EXPECT_OK(REGISTER("two\nlines", .fn = fail_with));
    EXPECT_OK(rp_submit_named(pool, "two\nlines", "red \033[31m\r\n\177text"));
    EXPECT_OK(rp_submit(pool, fail_with, huge));
}

Test(ending, that_line_stays_one_line_of_plain_text)
{
    const char *text = printed_by(fail_with_awkward_text);
    EXPECT_EQ(lines_in(text), 2);
    EXPECT_STR(strpbrk(text, "\033\r\177"), NULL);
}

static void end_in_sight(void)
{
    hold_workers(1);
    EXPECT_OK(submit_plain(NULL));
    EXPECT_EQ(rp_pool_discard(pool, 1), 1);
    EXPECT_OK(submit_plain(NULL));
    EXPECT_OK(SUBMIT(PROBE(panic_job, 0)));
    EXPECT_OK(SUBMIT(.fn = fail_job, .group = new_group(NULL, 0)));
    EXPECT_EQ(SUBMIT(.name = "unknown"), RP_ENOENT);
}

Test(ending, nothing_else_is_printed)
{
    EXPECT_STR(printed_by(end_in_sight), "");
}
