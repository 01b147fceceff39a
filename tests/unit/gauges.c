/* The gauges for threads, pauses and stuck jobs, the wait histogram, and the manual's alert rules. */
#include "kinds.h"

#include <signal.h>

KINDS_SUITE(gauges);

static char text[1 << 15];

/* The value of the first series of this metric. */
static double scrape(const char *metric)
{
    char start[128];
    EXPECT_IN(rp_prometheus(text, sizeof text, &pool, 1), 1, sizeof text - 1);
    snprintf(start, sizeof start, "\nringpool_%s{", metric);
    EXPECT_CONTAINS(text, start);
    return strtod(strstr(strstr(text, start), "\"} ") + 3, NULL);
}

/* A microsecond less, since the text may be rounded. */
static int64_t scrape_ns(const char *metric)
{
    return (int64_t)(scrape(metric) * 1e9) - 1000;
}

Test(gauges, threads_counts_living_workers_and_paused_follows_the_pause)
{
    OPEN_POOL(.workers = 1, .max_workers = 2, .idle_ns = FAR_NS);
    EXPECT(scrape("threads") == 1 && scrape("paused") == 0);
    hold_workers(2);
    AWAIT(scrape("threads") == 2);
    EXPECT(scrape("workers") == 1);
    EXPECT_EQ(rp_pool_pause(pool, RP_NO_WAIT), RP_ETIMEDOUT);
    EXPECT(scrape("paused") == 1);
    release_workers();
    EXPECT_OK(shut_down_pool(NULL));
    EXPECT(scrape("threads") == 0 && scrape("paused") == 0);
    OPEN_CHILD_OF(1, .workers = 1);
    EXPECT(scrape("threads") == 0);
}

Test(gauges, the_longest_running_job_ages_between_scrapes_and_is_zero_at_rest)
{
    OPEN_POOL(.workers = 2);
    EXPECT(scrape("job_longest_running_seconds") == 0);
    int64_t submitted = now_ns();
    hold_workers(1);
    scrape("job_longest_running_seconds");
    sleep_until_ns(BRIEFLY.ns);
    hold_workers(1);
    int64_t longest = scrape_ns("job_longest_running_seconds");
    EXPECT_IN(longest, 2 * NS_PER_MS - 2000, now_ns() - submitted);
    drain();
    EXPECT(scrape("job_longest_running_seconds") == 0);
}

#define DELAY_NS (20 * NS_PER_MS)

static int64_t last_waited_ns;

static void keep_waited(void *user, const rp_event *event)
{
    (void)user;
    if (event->kind == RP_EVENT_START)
        last_waited_ns = event->waited_ns;
}

/* The job's last attempt is due DELAY_NS after its submit, or later, and is run 2 ms after that. */
static void expect_only_lateness(rp_job job, unsigned attempts)
{
    OPEN_POOL(.caller_driven = true, .timing = true, .observer = keep_waited);
    int64_t began = now_ns();
    job.not_before = attempts == 1 ? rp_in_ns(DELAY_NS) : job.not_before;
    EXPECT_OK(submit_job(&job));
    if (attempts == 2)
        EXPECT_EQ(run_one(NULL), 1);
    int64_t first_wait = (int64_t)(scrape("job_wait_seconds_sum") * 1e9);
    sleep_until_ns(now_ns() + DELAY_NS + 2 * NS_PER_MS);
    EXPECT_EQ(run_one(NULL), 1);
    int64_t last_wait = scrape_ns("job_wait_seconds_sum") - first_wait;
    EXPECT_IN(last_wait, NS_PER_MS, now_ns() - began - DELAY_NS);
    EXPECT(scrape("job_wait_seconds_count") == attempts);
    EXPECT_GE(last_waited_ns, DELAY_NS);
}

Test(gauges, the_wait_histogram_leaves_out_a_delay_a_backoff_and_a_period)
{
    expect_only_lateness((rp_job){.fn = count_job}, 1);
    expect_only_lateness((rp_job){.fn = count_job, .key = "k"}, 1);
    expect_only_lateness(
        (rp_job){.fn = fail_job, .idempotent = true, .retry = RETRY(.max_attempts = 2, .delay_ns = DELAY_NS)},
        2);
    expect_only_lateness((rp_job){.fn = count_job, .every_ns = DELAY_NS}, 2);
}

Test(gauges, a_job_is_not_due_before_its_submit_or_the_merge_that_hurried_it)
{
    for (unsigned merge = 0; merge < 2; merge++) {
        rp_deadline long_ago = {1};
        OPEN_POOL(.caller_driven = true, .timing = true);
        if (merge)
            EXPECT_OK(SUBMIT(.fn = count_job, .key = "k", .not_before = FAR));
        sleep_until_ns(BRIEFLY.ns);
        int64_t began = now_ns();
        SUBMIT(.fn = count_job, .key = "k", .key_mode = RP_KEY_MERGE_SOONEST, .not_before = long_ago);
        EXPECT_EQ(run_one(NULL), 1);
        int64_t waited = scrape_ns("job_wait_seconds_sum");
        EXPECT_IN(waited, -1000, now_ns() - began);
    }
}

static int note_and_hold(rp_ctx *ctx, void *probe)
{
    rp_ctx_note(ctx, "\"} 1\nforged 1\n\xff");
    return probe_holds(ctx, probe);
}

Test(gauges, promtool_accepts_them_while_a_job_with_an_awkward_name_and_note_runs)
{
    static const char name[] = "\"} 1\nforged 2\n\xff";
    OPEN_POOL(.workers = 1, .name = name, .timing = true);
    EXPECT_OK(REGISTER(name, .fn = note_and_hold));
    EXPECT_OK(rp_submit_named(pool, name, &probes[0]));
    AWAIT_START(0);
    EXPECT_IN(rp_prometheus(text, sizeof text, &pool, 1), 1, sizeof text - 1);
    gate_open(&probes[0].go);
    EXPECT_STR(strstr(text, "\nforged"), NULL);
    EXPECT_CONTAINS(text, "# TYPE ringpool_threads gauge\n");
    EXPECT_CONTAINS(text, "# TYPE ringpool_paused gauge\n");
    EXPECT_CONTAINS(text, "# TYPE ringpool_job_longest_running_seconds gauge\n");
    EXPECT(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    FILE *promtool = popen("promtool check metrics", "w");
    EXPECT(promtool);
    fputs(text, promtool);
    EXPECT_EQ(pclose(promtool), 0);
}

/* No sanitizer has anything to add. */
Test(gauges, the_manuals_alert_rules_name_real_metrics_and_fire_when_they_should,
     .disabled = UNDER_ASAN || UNDER_TSAN)
{
    char metric[128];
    unsigned count = 0;
    OPEN_POOL(.workers = 1);
    EXPECT_OK(setenv("SCRIPT", ALERTS_SCRIPT, 1));
    FILE *script = popen("\"$SCRIPT\"", "r");
    EXPECT(script);
    for (; fscanf(script, " ringpool_%127s", metric) == 1; count++)
        scrape(metric);
    EXPECT_EQ(pclose(script), 0);
    EXPECT_GE(count, 2);
}
