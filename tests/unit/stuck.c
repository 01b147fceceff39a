/* Reporting attempts that run for stuck_ns. */
#include "kinds.h"

#include <sys/prctl.h>
#include <unistd.h>

KINDS_SUITE(stuck);

#define STUCK_NS (4 * NS_PER_MS)
#define WATCHED .stuck_ns = STUCK_NS, .stuck = record, .user = &sightings

static struct tally sightings;
static rp_running seen[4];
static int64_t seen_ns[4];

static void record(void *user, const rp_running *job)
{
    char thread[16];
    unsigned index = tally_count(&sightings);
    EXPECT(user == &sightings && index < COUNT_OF(seen));
    EXPECT_OK(prctl(PR_GET_NAME, thread));
    EXPECT_STR(thread, "ringpool-svc");
    seen[index] = *job;
    seen_ns[index] = now_ns();
    tally_add(&sightings);
}

/* Returns once AS_NUMBER(count) attempts have been reported. */
static int stay_until_seen(rp_ctx *ctx, void *count)
{
    (void)ctx;
    tally_await(&sightings, AS_NUMBER(count));
    return 0;
}

Test(stuck, refuses_a_negative_time_and_a_caller_driven_pool)
{
    const rp_config bad[] = {{.stuck_ns = -1}, {.stuck_ns = 1, .caller_driven = true}};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        EXPECT_CONTAINS(rp_config_check(&bad[i]), "stuck_ns");
        EXPECT_EQ(rp_pool_create(&pool, &bad[i]), RP_EINVAL);
    }
}

Test(stuck, an_attempt_is_reported_once_on_the_service_thread_and_not_early)
{
    OPEN_POOL(.workers = 3, WATCHED);
    EXPECT_OK(REGISTER("named", .fn = stay_until_seen));
    for (unsigned i = 0; i < 3; i++) {
        int64_t submitted = now_ns();
        EXPECT_OK(i == 1 ? rp_submit_named(pool, "named", AS_ARG(3))
                         : rp_submit(pool, stay_until_seen, AS_ARG(3)));
        tally_await(&sightings, i + 1);
        EXPECT_IN(seen[i].ran_ns, STUCK_NS * 3 / 4, seen_ns[i] - submitted);
        EXPECT_GE(seen_ns[i] - submitted, STUCK_NS);
        EXPECT(seen[i].fn == stay_until_seen && seen[i].arg == AS_ARG(3) && seen[i].attempt == 1);
        EXPECT_STR(seen[i].name, i == 1 ? "named" : "");
    }
    EXPECT_EQ(1 << seen[0].worker | 1 << seen[1].worker | 1 << seen[2].worker, 7);
    drain();
    EXPECT_EQ(stats().succeeded, 3);
}

static int stick_in_each_attempt(rp_ctx *ctx, void *arg)
{
    (void)arg;
    stay_until_seen(ctx, AS_ARG(tally_add(&ran)));
    return tally_count(&ran) == 2 ? 0 : JOB_ERROR;
}

Test(stuck, each_attempt_of_each_beat_is_reported)
{
    OPEN_POOL(.workers = 1, WATCHED, .retry = RETRY(.max_attempts = 2));
    RUN_JOB(.fn = stick_in_each_attempt, .idempotent = true, .every_ns = 1);
    for (unsigned i = 0; i < 4; i++)
        EXPECT_EQ(seen[i].attempt, 1 + i % 2);
}

Test(stuck, the_watch_sleeps_in_an_idle_pool_and_wakes_for_the_next_job)
{
    for (unsigned i = 1; i <= 4; i++) {
        pid_t service;
        OPEN_POOL(.workers = 1, WATCHED, .unordered = i == 2, .handoff = i == 3, .rate = i == 4 ? 1e9 : 0);
        RUN_JOB(.fn = stay_until_seen, .arg = AS_ARG(1));
        EXPECT_EQ(threads_named("ringpool-svc", &service, 1), 1);
        AWAIT(thread_stays_asleep(service));
        RUN_JOB(.fn = stay_until_seen, .arg = AS_ARG(2));
        sightings = (struct tally){0};
    }
}

static int stick_after_closing(rp_ctx *ctx, void *count)
{
    AWAIT(rp_pool_resize(pool, 1) == RP_ECLOSED);
    return stay_until_seen(ctx, count);
}

Test(stuck, a_job_that_holds_up_destroy_is_reported)
{
    OPEN_POOL(.workers = 1, WATCHED);
    EXPECT_OK(rp_submit(pool, stick_after_closing, AS_ARG(1)));
    EXPECT_OK(rp_submit(pool, stay_until_seen, AS_ARG(2)));
    destroy_pool();
    EXPECT_EQ(tally_count(&sightings), 2);
}

Test(stuck, a_job_on_a_helping_callers_thread_is_reported)
{
    OPEN_POOL(.workers = 1, WATCHED);
    hold_workers(1);
    tally_await(&sightings, 1);
    EXPECT_OK(rp_submit(pool, stay_until_seen, AS_ARG(2)));
    EXPECT_EQ(run_one(NULL), 1);
    EXPECT(seen[1].worker == -1 && seen[1].thread_id == gettid());
}

static int stick_on_two_threads(rp_ctx *ctx, void *count)
{
    return join_apart(ctx, stay_until_seen, stay_until_seen, count);
}

Test(stuck, a_child_reports_only_its_own_jobs_and_a_split_one_once)
{
    rp_pool *parent = OPEN_CHILD_OF(4, .name = "child", WATCHED);
    EXPECT_OK(rp_submit(parent, stay_until_seen, AS_ARG(2)));
    EXPECT_OK(rp_submit(pool, stick_on_two_threads, AS_ARG(2)));
    tally_await(&sightings, 1);
    RUN_JOB(.fn = stay_until_seen, .arg = AS_ARG(2));
    EXPECT(seen[0].fn == stick_on_two_threads && seen[1].fn == stay_until_seen);
    EXPECT_EQ(tally_count(&sightings), 2);
}

static void cancel_the_job(void *token, const rp_running *job)
{
    if (job->fn != probe_sleeps)
        return;
    EXPECT_EQ(rp_pool_running(pool, NULL, 0), 1);
    EXPECT_EQ(wait_for_pool(NULL), RP_EDEADLK);
    EXPECT_OK(submit_plain(NULL));
    rp_token_cancel(token);
}

Test(stuck, the_callback_may_look_submit_and_cancel)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.workers = 1, .stuck_ns = 1, .stuck = cancel_the_job, .user = token);
    EXPECT_OK(SUBMIT(PROBE(probe_sleeps, 0), .token = token));
    EXPECT_ENDING(0, RP_END_FAILED, RP_ECANCELED, 1);
    tally_await(&ran, 2);
}

Test(stuck, the_longest_time_does_not_wrap_around)
{
    OPEN_POOL(.workers = 2, .stuck_ns = INT64_MAX, .stuck = record, .user = &sightings);
    hold_workers(1);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .not_before = BRIEFLY));
    EXPECT_SUCCEEDED(0);
    destroy_pool();
    EXPECT_EQ(tally_count(&sightings), 0);
}

static int note_and_stay(rp_ctx *ctx, void *capture)
{
    rp_ctx_note(ctx, "note\n\x1b[2J\xc2\x9bJ\xe2\x80\xa8%n end caf\xc3\xa9");
    count_job(ctx, NULL);
    return await_readable(capture);
}

static bool print_a_stuck_job(int64_t window)
{
    char line[2048] = {0};
    int ends[2], real = dup(STDERR_FILENO);
    EXPECT_OK(pipe(ends));
    OPEN_POOL(.workers = 1, .name = "pool\r%s", .stuck_ns = window);
    EXPECT_OK(REGISTER("name\n%s", .fn = note_and_stay));
    EXPECT_EQ(dup2(ends[1], STDERR_FILENO), STDERR_FILENO);
    RUN_JOB(.name = "name\n%s", .arg = AS_ARG(ends[0]));
    destroy_pool();
    EXPECT_EQ(dup2(real, STDERR_FILENO), STDERR_FILENO);
    ssize_t length = read(ends[0], line, sizeof line - 1);
    EXPECT_EQ(strcspn(line, "\n\r\x1b\x9b\xa8"), length - 1);
    EXPECT_CONTAINS(line, "pool %s");
    EXPECT_CONTAINS(line, "name %s");
    return strstr(line, "%n end caf\xc3\xa9") != NULL;
}

Test(stuck, with_no_callback_it_gets_one_line_in_which_names_and_notes_stay_text)
{
    WIDENING(print_a_stuck_job);
}
