/* Jobs per second, from the first submit until the last job has run. */
#include "harness.h"

#include <inttypes.h>
#include <stdalign.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

/* Read by every submitter for every job and written once, so it has its lines to itself. */
static struct {
    alignas(CACHE_PAIR) atomic_bool raised;
} time_up;

static pthread_barrier_t start_line;
static void (*submit)(void *arg);
static int64_t quota;      /* jobs per submitter */
static int64_t *counts;    /* by submitter */
static int64_t *starts_ns; /* by submitter */

static void *submit_jobs(void *index)
{
    const int64_t submitter = (intptr_t)index, most = quota;
    void (*const submit_one)(void *arg) = submit;
    int64_t count = 0;
    pthread_barrier_wait(&start_line);
    starts_ns[submitter] = now_ns();
    do /* relaxed: the flag publishes nothing */
        submit_one(job_arg(submitter, ++count));
    while (count < most && !atomic_load_explicit(&time_up.raised, memory_order_relaxed));
    contender_flush();
    counts[submitter] = count;
    return NULL;
}

static void *keep_time(void *duration_ns)
{
    pthread_barrier_wait(&start_line);
    sleep_until(now_ns() + (intptr_t)duration_ns);
    atomic_store_explicit(&time_up.raised, true, memory_order_relaxed);
    return NULL;
}

void measure_job_kind(const struct run *run, const struct job_kind *kind)
{
    size_t submitters = (size_t)run->submitters;
    pthread_t *threads = bench_allocate(submitters, sizeof *threads);
    counts = bench_allocate(submitters, sizeof *counts);
    starts_ns = bench_allocate(submitters, sizeof *starts_ns);
    quota = (run->jobs + run->submitters - 1) / run->submitters;
    submit = kind->submit;
    job_configure(run, NULL);
    start_pool(run);

    pthread_barrier_init(&start_line, NULL, (unsigned)submitters + 1);
    pthread_t timekeeper = start_thread(keep_time, (void *)(intptr_t)run->duration_ns);
    for (size_t i = 1; i < submitters; i++)
        threads[i] = start_thread(submit_jobs, (void *)i);
    submit_jobs(NULL);

    int64_t total = counts[0], start = starts_ns[0];
    for (size_t i = 1; i < submitters; i++) {
        pthread_join(threads[i], NULL);
        total += counts[i];
        start = starts_ns[i] < start ? starts_ns[i] : start;
    }
    if (kind->wait)
        kind->wait();
    job_await(total);
    int64_t elapsed = now_ns() - start;

    pthread_join(timekeeper, NULL);
    contender_stop();
    job_verify(counts, run->submitters);
    if (kind->verify)
        kind->verify(counts, run->submitters);
    printf("{\"jobs\": %" PRId64 ", \"jobs_per_second\": %.1f}\n", total,
           (double)total * NS_PER_SECOND / (double)elapsed);
    free(threads);
    free(counts);
    free(starts_ns);
}

void measure_throughput(const struct run *run)
{
    measure_job_kind(run, &(struct job_kind){.submit = contender_submit});
}
