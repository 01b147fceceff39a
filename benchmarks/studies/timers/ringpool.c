/* Periodic jobs, timeouts that are cancelled, and ordered groups. go/main.go mirrors the first two. */
#include "periodic.h"
#include "pools.h"

#define WARM_NS (50 * MS) /* starts the threads, and fills the caches */
#define TIMEOUTS_NS (250 * MS)
#define GROUP_NS (150 * MS)

enum {
    WORKERS = 2,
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
    title(PERIODIC_TITLE);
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

static _Atomic int64_t timeouts_ended;

static void count_timeout(void *arg, const rp_outcome *outcome)
{
    (void)arg;
    require(outcome->result == RP_ECANCELED, "no timeout fires");
    timeouts_ended++;
}

static void arm_and_cancel(rp_pool *pool)
{
    rp_job job = {.fn = do_nothing, .done = count_timeout, .not_before = rp_in_ms(10000)};
    check(rp_token_create(&job.token, NULL, RP_FOREVER));
    check(rp_submit_job(pool, &job, RP_FOREVER));
    rp_token_cancel(job.token);
    rp_token_release(job.token);
}

/* Returns the time that the calls took. */
static int64_t pace_timeouts(rp_pool *pool, int64_t count, int64_t interval_ns)
{
    int64_t in_calls = 0, first = now_ns();
    for (int64_t i = 1, began; i <= count; i++) {
        while ((began = now_ns()) < first + i * interval_ns)
            continue;
        arm_and_cancel(pool);
        in_calls += now_ns() - began;
    }
    return in_calls;
}

/* The caller spins to keep time, so only its time in the calls is counted, with all that of other threads. */
static void measure_timeouts(const char *rate, int64_t interval_ns)
{
    title("arm and cancel a delayed job, %s times a second", rate);
    rp_pool *pool = make_pool((rp_config){.workers = WORKERS});
    timeouts_ended = 0;
    int64_t warm = WARM_NS / interval_ns, count = TIMEOUTS_NS / interval_ns;
    pace_timeouts(pool, warm, interval_ns);
    int64_t elsewhere = clock_ns(CLOCK_THREAD_CPUTIME_ID) - clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    int64_t in_calls = pace_timeouts(pool, count, interval_ns);
    await_count(&timeouts_ended, warm + count);
    elsewhere += clock_ns(CLOCK_PROCESS_CPUTIME_ID) - clock_ns(CLOCK_THREAD_CPUTIME_ID);
    abandon_pool(pool);
    report("time", (double)in_calls / (double)count / US, "µs");
    report("CPU", (double)(in_calls + elsewhere) / (double)count / US, "µs");
}

CASE(timeouts)
{
    measure_timeouts("1,000", MS);
    measure_timeouts("10,000", 100 * US);
    measure_timeouts("100,000", 10 * US);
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
