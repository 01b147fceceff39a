/*
 * How many requests a pool answers in time, as more come than it can serve. Requests arrive at random, and
 * whether or not earlier ones have been answered. One that finds no room is refused, and one that could no
 * longer be answered in time is dropped before it starts. go/main.go mirrors this: change them together.
 */
#include "pools.h"

#include <math.h>

#define JOB_NS (10 * MS)
#define BUDGET_NS (100 * MS)
#define START_WITHIN_NS (80 * MS) /* which leaves time for a job that is slow to wake */
#define TARGET_NS (20 * MS)
#define WARM_UP_NS (12 * TARGET_NS) /* a bound is promised to have adjusted after about ten targets */
#define MEASURE_NS (400 * MS)

enum {
    WORKERS = 4,
    FIXED_BOUND = (int)(WORKERS * START_WITHIN_NS / JOB_NS), /* as docs/sizing.md says to choose one */
    MOST_SAMPLES = (int)(WORKERS * (MEASURE_NS / JOB_NS + 1))
};

static int64_t measures_from, waits_ns[MOST_SAMPLES];
static _Atomic int64_t answers, answers_in_time;

static bool is_measured(int64_t time)
{
    return time >= measures_from && time < measures_from + MEASURE_NS;
}

static int answer(rp_ctx *ctx, void *arg)
{
    int64_t arrived = *(int64_t *)arg, started = now_ns();
    sleep_until(started + JOB_NS);
    int64_t ended = now_ns();
    if (is_measured(ended)) {
        waits_ns[answers++] = started - arrived;
        answers_in_time += ended - arrived <= BUDGET_NS;
    }
    return do_nothing(ctx, arg);
}

static void measure(rp_config config, double load)
{
    title("%g times the load", load);
    rp_pool *pool = make_pool(config);
    /* The most possible is what ideal workers answer that refuse nothing, and whose answers are never late.
     */
    int64_t due = now_ns(), most_possible = 0, ideal_free_at[WORKERS] = {0};
    measures_from = due + WARM_UP_NS;
    answers = answers_in_time = 0;
    for (uint64_t number = 1; due < measures_from + MEASURE_NS; number++) {
        sleep_until(due);
        rp_job job = {.fn = answer, .arg = &due, .arg_size = sizeof due, .start_by = {due + START_WITHIN_NS}};
        int result = rp_submit_job(pool, &job, RP_NO_WAIT);
        require(result == RP_OK || result == RP_EFULL || result == RP_ETIMEDOUT,
                "only load refuses a request");
        int64_t *free_at = &ideal_free_at[number % WORKERS];
        *free_at = (*free_at > due ? *free_at : due) + JOB_NS;
        most_possible += is_measured(*free_at);
        due -= (int64_t)(log((double)(mix(number) >> 11 | 1) / 0x1p53) * JOB_NS / WORKERS / load);
    }
    sleep_until(measures_from + MEASURE_NS);
    abandon_pool(pool);
    report("goodput", 100.0 * (double)answers_in_time / (double)most_possible, "%");
    report_percentiles("wait", waits_ns, (size_t)answers);
}

static void measure_loads(rp_config config)
{
    static const double loads[] = {0.5, 0.9, 1.2, 2, 5, 10};
    for (size_t i = 0; i < sizeof loads / sizeof *loads; i++)
        measure(config, loads[i]);
}

CASE(target_wait)
{
    measure_loads((rp_config){.workers = WORKERS, .target_wait_ns = TARGET_NS});
}

CASE(fixed_bound)
{
    measure_loads((rp_config){.workers = WORKERS, .capacity = FIXED_BOUND});
}
