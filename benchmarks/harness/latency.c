/* The time from submitting a job to its start, under several ways of pacing one submitter. */
#include "harness.h"

#include <inttypes.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SPIN_NS = 100000,    /* longer than a wake-up takes; after it, the worker probably needs this CPU */
    WARM_UP_PERCENT = 5, /* of samples, dropped: some pools start their threads on first use */
};

/* Both are indexed by job number. */
static int64_t *sent_ns;
static _Atomic int64_t *started_ns;

/* The processor time that the submitter spent only on keeping time, where a workload leaves that out. */
static int64_t pacing_ns;

static void send_job(int64_t number, int64_t time_ns)
{
    contender_submit(job_arg(0, number));
    contender_flush();
    sent_ns[number] = time_ns;
}

/* Each of these sends up to run->jobs jobs and returns how many it sent. */

static int64_t pace_back_to_back(const struct run *run)
{
    int64_t count = 0, end = now_ns() + run->duration_ns;
    do {
        send_job(++count, now_ns());
        /* Relaxed: only the arrival of the time matters. */
        while (!atomic_load_explicit(&started_ns[count], memory_order_relaxed)) {
            int64_t waited = now_ns() - sent_ns[count];
            if (waited > run->patience_ns)
                return count;
            if (waited > SPIN_NS)
                sched_yield();
        }
    } while (count < run->jobs && sent_ns[count] < end);
    return count;
}

static int64_t pace_idle(const struct run *run)
{
    for (int64_t number = 1; number <= run->jobs; number++) {
        sleep_until(now_ns() + run->interval_ns);
        send_job(number, now_ns());
    }
    return run->jobs;
}

/* Poisson arrivals. A job is timed from when it was due, so a pool that holds up its submitter pays. Of the
 * submitter's own time, only what it spends in its submits is the pool's cost. */
static int64_t pace_open_loop(const struct run *run)
{
    pacing_ns = -clock_ns(CLOCK_THREAD_CPUTIME_ID);
    int64_t count = 0, due = now_ns(), end = due + run->duration_ns, began, ended;
    do {
        double uniform = (double)((mix((uint64_t)++count) >> 11) + 1) / 0x1p53;
        due += (int64_t)(-log(uniform) * (double)run->interval_ns);
        while ((began = now_ns()) < due)
            continue;
        send_job(count, due);
        ended = now_ns();
        pacing_ns -= ended - began;
    } while (count < run->jobs && ended < end);
    pacing_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID);
    return count;
}

static int compare_times(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static void measure_latency(const struct run *run, int64_t (*pace)(const struct run *run))
{
    sent_ns = bench_allocate((size_t)run->jobs + 1, sizeof *sent_ns);
    started_ns = bench_allocate((size_t)run->jobs + 1, sizeof *started_ns);
    for (int64_t i = 0; i <= run->jobs; i++) { /* takes the page faults now */
        sent_ns[i] = -1;
        atomic_store_explicit(&started_ns[i], 0, memory_order_relaxed);
    }
    job_configure(run, started_ns);
    start_pool(run);

    int64_t cpu_ns = -clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    int64_t count = pace(run);
    job_await(count);
    cpu_ns += clock_ns(CLOCK_PROCESS_CPUTIME_ID) - (pacing_ns > 0 ? pacing_ns : 0);
    contender_stop();
    job_verify(&count, 1);

    int64_t dropped = count * WARM_UP_PERCENT / 100, kept = count - dropped;
    int64_t *waits = sent_ns + 1 + dropped;
    for (int64_t i = 0; i < kept; i++)
        waits[i] = started_ns[1 + dropped + i] - waits[i];
    qsort(waits, (size_t)kept, sizeof *waits, compare_times);
    printf("{\"jobs\": %" PRId64 ", \"p50_ns\": %" PRId64 ", \"p99_ns\": %" PRId64 ", \"p999_ns\": %" PRId64
           ", \"cpu_ns_per_job\": %" PRId64 "}\n",
           count, waits[kept / 2], waits[kept * 99 / 100], waits[kept * 999 / 1000], cpu_ns / count);
    free(sent_ns);
    free((void *)started_ns);
}

void measure_back_to_back(const struct run *run)
{
    measure_latency(run, pace_back_to_back);
}

void measure_idle(const struct run *run)
{
    measure_latency(run, pace_idle);
}

void measure_open_loop(const struct run *run)
{
    measure_latency(run, pace_open_loop);
}
