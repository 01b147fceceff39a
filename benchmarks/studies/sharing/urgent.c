/* How long an urgent job waits behind a steady backlog of bulk jobs. */
#include "priority.h"
#include "study.h"

#define BULK_NS (100 * US)
#define INTERVAL_NS \
    (1037 * US) /* no multiple of a bulk job, so that urgent ones arrive at every phase of it */

enum {
    WORKERS = 2,
    BULK_JOBS = 10000,
    SAMPLES = 400
};

static atomic_bool over;
static _Atomic int64_t bulk_ended, urgent_ended;

/* Each bulk job puts another in its place, so the backlog keeps its length. */
void run_bulk(void)
{
    if (over) {
        bulk_ended++;
        return;
    }
    spin_ns(BULK_NS);
    priority_submit_bulk();
}

void run_urgent(void *sample)
{
    int64_t *time = sample;
    *time = now_ns() - *time;
    urgent_ended++;
}

CASE(urgent)
{
    static int64_t samples[SAMPLES];
    title("an urgent job behind 10,000 of 100 µs");
    priority_start(WORKERS, (size_t)2 * BULK_JOBS);
    for (int i = 0; i < BULK_JOBS; i++)
        priority_submit_bulk();
    for (int i = 0; i < SAMPLES; i++) {
        sleep_ns(INTERVAL_NS);
        samples[i] = now_ns();
        priority_submit_urgent(&samples[i]);
    }
    await_count(&urgent_ended, SAMPLES);
    over = true;
    await_count(&bulk_ended, BULK_JOBS);
    priority_stop();
    report_percentiles("wait", samples, SAMPLES);
}
