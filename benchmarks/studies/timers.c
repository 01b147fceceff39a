/* Periodic jobs and ordered groups. */
#include "pools.h"

#define PERIOD_NS (100 * MS)
#define GROUP_NS (150 * MS)

enum {
    WORKERS = 2,
    TIMERS = 10000,
    BEATS = 10,
    JOBS_PER_CLOCK_READ = 256,
};

static struct timer {
    int64_t due;
    int beats;
} timers[TIMERS];
static int64_t lateness[TIMERS * BEATS];
static _Atomic int64_t timers_done;

/* A beat is late from the first point of its grid after the beat before, so one that is skipped counts. */
static int beat(rp_ctx *ctx, void *arg)
{
    (void)ctx;
    struct timer *timer = arg;
    int64_t late = now_ns() - timer->due;
    if (timer->beats == BEATS || late < 0) /* The beat before was so late that it stood in for this one. */
        return 0;
    lateness[(timer - timers) * BEATS + timer->beats] = late;
    timer->due += (late / PERIOD_NS + 1) * PERIOD_NS;
    if (++timer->beats == BEATS)
        timers_done++;
    return 0;
}

CASE(periodic)
{
    title("10,000 periodic jobs at 100 ms");
    rp_pool *pool = make_pool((rp_config){.workers = WORKERS, .capacity = TIMERS});
    int64_t first = now_ns() + PERIOD_NS / 2; /* There is time to submit them all before then. */
    for (int i = 0; i < TIMERS; i++) {
        timers[i].due = first + PERIOD_NS * i / TIMERS;
        submit(pool,
               (rp_job){.fn = beat, .arg = &timers[i], .not_before = {timers[i].due}, .every_ns = PERIOD_NS});
    }
    sleep_until(first);
    struct stopwatch start = start_stopwatch();
    sleep_until(first + BEATS * PERIOD_NS);
    struct stopwatch took = read_stopwatch(start);
    await_count(&timers_done, TIMERS);
    rp_pool_close(pool);
    finish_pool(pool, TIMERS);
    report_percentiles("lateness", lateness, (size_t)TIMERS * BEATS);
    report_cpu(took);
}

static uintptr_t next_to_end;

/* An ordered group's jobs end one at a time, so this needs no lock. */
static void check_turn(void *number, const rp_outcome *outcome)
{
    (void)outcome;
    require((uintptr_t)number == next_to_end++, "the jobs end in order");
}

static void ignore_turn(void *number, const rp_outcome *outcome)
{
    (void)number, (void)outcome;
}

static int spin_1us(rp_ctx *ctx, void *arg)
{
    spin_ns(US);
    return do_nothing(ctx, arg);
}

static double group_rate(rp_job_fn fn, bool ordered)
{
    rp_pool *pool = make_pool((rp_config){.workers = WORKERS});
    rp_job job = {
        .fn = fn, .done = ordered ? check_turn : ignore_turn, .group = make_group(ordered ? RP_ORDERED : 0)};
    next_to_end = 0;
    int64_t begin = now_ns(), jobs = 0;
    for (; jobs % JOBS_PER_CLOCK_READ != 0 || now_ns() < begin + GROUP_NS; jobs++) {
        job.arg = (void *)(uintptr_t)jobs;
        submit(pool, job);
    }
    check(rp_group_wait(job.group, PATIENCE));
    int64_t took = now_ns() - begin;
    rp_group_release(job.group);
    finish_pool(pool, jobs);
    return (double)jobs * US / (double)took;
}

static void measure_groups(const char *work, rp_job_fn fn)
{
    title("%s jobs with a done, in one group", work);
    report("in any order", group_rate(fn, false), "M jobs/s");
    report("ordered", group_rate(fn, true), "M jobs/s");
}

CASE(ordered)
{
    measure_groups("empty", do_nothing);
    measure_groups("1 µs", spin_1us);
}
