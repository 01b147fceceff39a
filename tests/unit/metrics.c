/* The counters, and their Prometheus text. */
#include "fixture.h"

#include <signal.h>

SUITE(metrics);

static char text[1 << 15];

static int panic_job(rp_ctx *ctx, void *arg)
{
    (void)arg;
    rp_ctx_panic(ctx, NULL);
}

/* Leaves a pool whose every figure differs from the others. */
static void open_eventful_pool(const char *name)
{
    OPEN_POOL(.name = name, .workers = 1, .capacity = 19, .retry = RETRY(.max_attempts = 3));
    hold_workers(1);
    for (unsigned i = 0; i < 5; i++)
        EXPECT_OK(submit_plain(NULL));
    EXPECT_EQ(rp_pool_discard(pool, 5), 5);
    EXPECT_OK(SUBMIT(.fn = panic_job, .idempotent = true));
    EXPECT_OK(SUBMIT(.fn = fail_job, .idempotent = true));
    for (unsigned i = 0; i < 7; i++)
        EXPECT_OK(submit_plain(NULL));
    drain();
    hold_workers(1);
    for (unsigned i = 0; i < 19 + 2; i++)
        TRY_SUBMIT(.fn = count_job, .key = "k");
    for (unsigned i = 0; i < 6; i++)
        TRY_SUBMIT(.fn = count_job, .key = "k", .key_mode = RP_KEY_MERGE);
}

Test(metrics, each_counter_counts_its_own_event)
{
    open_eventful_pool("p");
    rp_stats now = stats();
    rp_prometheus(text, sizeof text, &pool, 1);
    const struct {
        const char *metric;
        uint64_t actual, expected;
    } figures[] = {
        {"jobs_submitted_total", now.submitted, 35},
        {"jobs_started_total", now.started, 11},
        {"jobs_completed_total", now.completed, 15},
        {"jobs_succeeded_total", now.succeeded, 8},
        {"jobs_failed_total", now.failed, 7},
        {"jobs_discarded_total", now.discarded, 5},
        {"jobs_panics_total", now.panics, 3},
        {"jobs_retries_total", now.retries, 4},
        {"jobs_rejected_total", now.rejected, 2},
        {"jobs_merged_total", now.merged, 6},
        {"jobs_active", now.active, 1},
        {"jobs_queued", now.queued, 19},
        {"workers", now.workers, 1},
        {"capacity", now.capacity, 19},
        {"limit", now.limit, 19},
    };
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        char line[128];
        const char *metric = figures[i].metric;
        expect_eq((int64_t)figures[i].actual, (int64_t)figures[i].expected, metric, __FILE__, __LINE__);
        snprintf(line, sizeof line, "# HELP ringpool_%s ", metric);
        EXPECT_CONTAINS(text, line);
        snprintf(line, sizeof line, "# TYPE ringpool_%s %s\nringpool_%s{pool=\"p\"} %u\n", metric,
                 strstr(metric, "_total") ? "counter" : "gauge", metric, (unsigned)figures[i].expected);
        EXPECT_CONTAINS(text, line);
    }
    EXPECT_EQ(rp_pool_size(pool), 20);
    EXPECT_STR(strstr(text, "_seconds_bucket"), NULL);
}

enum {
    WORKERS = 3,
    CAPACITY = 100,
    SUBMITTERS = 2
};

static struct tally finished;

static void expect_plausible(const rp_stats *now, const rp_stats *before)
{
    EXPECT_IN(now->active, 0, WORKERS);
    EXPECT_IN(now->queued, 0, CAPACITY);
    EXPECT_IN(rp_pool_size(pool), 0, CAPACITY + WORKERS);
    EXPECT_GE(now->submitted, before->submitted);
    EXPECT_IN(now->started, before->started, now->submitted);
    EXPECT_IN(now->completed, before->completed, now->submitted);
    EXPECT_IN(now->succeeded, before->succeeded, now->completed);
    EXPECT_IN(now->failed, before->failed, now->completed);
    EXPECT_GE(now->rejected, before->rejected);
}

static void load_or_watch(unsigned index)
{
    if (index < SUBMITTERS) {
        for (unsigned i = 0; i < 2000; i++) {
            EXPECT_OK(rp_submit_batch(pool, count_job, (void *[4]){0}, 4, RP_FOREVER, NULL));
            EXPECT_OK(SUBMIT(.fn = fail_job, .key = i % 2 ? "k" : NULL));
            rp_try_submit(pool, fail_job, NULL);
        }
        tally_add(&finished);
        return;
    }
    for (rp_stats before = stats(); tally_count(&finished) < SUBMITTERS;) {
        rp_stats now = stats();
        expect_plausible(&now, &before);
        before = now;
    }
}

Test(metrics, show_nothing_impossible_under_load)
{
    OPEN_POOL(.workers = WORKERS, .capacity = CAPACITY);
    race(SUBMITTERS + 1, load_or_watch);
    drain();
    EXPECT_EQ(stats().submitted + stats().rejected, SUBMITTERS * 2000 * 6);
}

Test(metrics, the_text_is_cut_like_snprintfs)
{
    OPEN_POOL(.workers = 1, .name = "q\"q");
    size_t length = rp_prometheus(text, sizeof text, &pool, 1);
    EXPECT_EQ(strlen(text), length);
    EXPECT_EQ(rp_prometheus(NULL, 0, &pool, 1), length);
    for (size_t size = 1; size <= length + 1; size += size < 200 || size > length - 20 ? 1 : 17) {
        char *cut = malloc(size + 1);
        EXPECT(cut);
        cut[size] = '!';
        EXPECT_EQ(rp_prometheus(cut, size, &pool, 1), length);
        EXPECT(strlen(cut) == size - 1 && memcmp(cut, text, size - 1) == 0 && cut[size] == '!');
        free(cut);
    }
    EXPECT_EQ(rp_prometheus(text, sizeof text, (rp_pool *[]){NULL, pool}, 2), length);
    length = rp_prometheus(text, sizeof text, &pool, 0);
    EXPECT_EQ(strlen(text), length);
    EXPECT_STR(strstr(text, "pool="), NULL);
}

static double value_after(const char *start)
{
    EXPECT_CONTAINS(text, start);
    return strtod(strstr(text, start) + strlen(start), NULL);
}

/* Each of two samples took at least a millisecond and at most `longest` seconds. */
static void expect_histogram(const char *name, double longest)
{
    char start[128];
    snprintf(start, sizeof start, "# TYPE %s histogram\n", name);
    EXPECT_CONTAINS(text, start);
    snprintf(start, sizeof start, "%s_count{pool=\"ringpool\"} ", name);
    EXPECT(value_after(start) == 2);
    snprintf(start, sizeof start, "%s_sum{pool=\"ringpool\"} ", name);
    EXPECT(value_after(start) >= 0.002 && value_after(start) <= 2 * longest);

    double bound = 0, count = 0;
    int skip = snprintf(start, sizeof start, "%s_bucket{pool=\"ringpool\",le=\"", name);
    for (char *at = text; (at = strstr(at, start));) {
        double next_bound = strtod(at + skip, &at), next_count = strtod(at + strlen("\"} "), NULL);
        EXPECT(next_bound > bound && next_count >= count);
        bound = next_bound, count = next_count;
        EXPECT(bound >= 0.001 || count == 0);
        EXPECT(bound < longest || count == 2);
    }
    EXPECT(bound > 1e300);
}

static int take_a_millisecond(rp_ctx *ctx, void *arg)
{
    (void)arg;
    return rp_ctx_sleep(ctx, rp_in_ms(1));
}

Test(metrics, timing_adds_histograms_of_waiting_and_running)
{
    OPEN_POOL(.caller_driven = true, .timing = true);
    int64_t began = now_ns();
    EXPECT_OK(rp_submit(pool, take_a_millisecond, NULL));
    EXPECT_OK(SUBMIT(.fn = take_a_millisecond, .key = "k"));
    sleep_until_ns(rp_in_ms(1).ns);
    EXPECT_EQ(rp_pool_run(pool, 2, RP_NO_WAIT), 2);
    double longest = (double)(now_ns() - began) / 1e9;
    rp_prometheus(text, sizeof text, &pool, 1);
    expect_histogram("ringpool_job_wait_seconds", longest);
    expect_histogram("ringpool_job_run_seconds", longest);
}

Test(metrics, promtool_accepts_several_pools_with_awkward_names)
{
    rp_pool *pools[4];
    static const char *const names[] = {"say \"hi\"\nback\\slash", "caf\xc3\xa9 \xe2\x82\xac %s",
                                        "bad \xff \x80 \xc0\x80 \xed\xa0\x80 \xf4\x90\x80\x80 \xc3"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        EXPECT_OK(rp_pool_create(&pools[i], &(rp_config){.name = names[i], .workers = 1, .timing = i != 1}));
        EXPECT_OK(rp_submit(pools[i], count_job, NULL));
        EXPECT_OK(rp_pool_wait(pools[i], RP_FOREVER));
    }
    open_eventful_pool(NULL);
    pools[3] = pool;
    EXPECT_IN(rp_prometheus(text, sizeof text, pools, COUNT_OF(pools)), 1, sizeof text - 1);
    EXPECT_CONTAINS(text, "ringpool_workers{pool=\"say \\\"hi\\\"\\nback\\\\slash\"} 1\n");
    EXPECT_CONTAINS(text, "ringpool_workers{pool=\"caf\xc3\xa9 \xe2\x82\xac %s\"} 1\n");
    EXPECT_CONTAINS(text, "ringpool_capacity{pool=\"ringpool\"} 19\n");

    EXPECT(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    FILE *promtool = popen("promtool check metrics", "w");
    EXPECT(promtool);
    fputs(text, promtool);
    EXPECT_EQ(pclose(promtool), 0);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        rp_pool_destroy(pools[i]);
}

Test(metrics, a_repeated_name_is_numbered_past_the_names_in_use)
{
    char longest[RP_MAX_NAME_BYTES + 1] = {0};
    memset(longest, 0xFF, RP_MAX_NAME_BYTES);
    /* A byte that is not UTF-8 is shown as its escape, so two different names can give one label. */
    const char *const cases[][2] = {
        {NULL, "ringpool"},  {"db", "db"},           {NULL, "ringpool-2"}, {"db", "db-3"},
        {"db-2", "db-2"},    {"db", "db-5"},         {"db-2", "db-2-2"},   {"db-4", "db-4"},
        {"\xFE", "\\\\xFE"}, {"\\xFE", "\\\\xFE-2"},
    };
    rp_pool *pools[COUNT_OF(cases)];
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        EXPECT_OK(rp_pool_create(
            &pools[i], &(rp_config){.name = cases[i][0], .caller_driven = true, .capacity = i + 1}));
    EXPECT_IN(rp_prometheus(text, sizeof text, pools, COUNT_OF(pools)), 1, sizeof text - 1);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char line[64];
        snprintf(line, sizeof line, "ringpool_capacity{pool=\"%s\"} %zu\n", cases[i][1], i + 1);
        EXPECT_CONTAINS(text, line);
        rp_pool_destroy(pools[i]);
    }

    OPEN_POOL(.name = longest, .caller_driven = true);
    rp_prometheus(text, sizeof text, (rp_pool *[]){pool, pool}, 2);
    EXPECT_EQ(strstr(text, "\"}") - strstr(text, "=\"") - 2, RP_MAX_NAME_BYTES * strlen("\\\\xFF"));
    EXPECT_CONTAINS(text, "\\\\xFF-2\"} 0\n");
}

static void submit_or_watch_size(unsigned index)
{
    for (int i = 0; i < 5000; i++) {
        if (index == 0)
            EXPECT_OK(submit_plain(NULL));
        else
            EXPECT_IN(rp_pool_size(pool), 0, 4);
    }
}

Test(metrics, the_size_stays_within_a_bound_that_counts_running_jobs)
{
    OPEN_POOL(.workers = 2, .capacity = 4, .capacity_counts_running = true);
    race(2, submit_or_watch_size);
}
