/* The rate of jobs through a pool that is kept supplied. */
#include "load.h"

#include <math.h>
#include <stdio.h>

enum {
    WARM_NS = 600000,     /* enough to start every thread and fill the pool */
    MEASURE_NS = 1000000, /* thousands of jobs, and a few seconds of real time on 64 cores */
    LONG_JOB_NS = 2000,   /* a run of longer jobs lasts three times as long, so that enough of them end */
    CHAINS_PER_WORKER = 8,
};

/* Each worker counts its jobs on lines of its own. All accesses are relaxed: a count is the whole message. */
static struct tally {
    alignas(2 * CACHE_PAIR) _Atomic int64_t jobs;
} tallies[MOST_THREADS];
static atomic_int tally_count;
static _Thread_local struct tally *own_tally __attribute__((tls_model("initial-exec")));

void bench_job(void *arg)
{
    if (load.job_ns)
        sim_work(load.job_ns);
    if (!own_tally)
        own_tally = &tallies[atomic_fetch_add_explicit(&tally_count, 1, memory_order_relaxed)];
    atomic_store_explicit(&own_tally->jobs, atomic_load_explicit(&own_tally->jobs, memory_order_relaxed) + 1,
                          memory_order_relaxed);
    if (load.kind == CHAIN)
        load.contender->submit(arg);
}

static int64_t jobs_run(void)
{
    int64_t total = 0;
    for (int i = 0; i < load.workers; i++)
        total += atomic_load_explicit(&tallies[i].jobs, memory_order_relaxed);
    return total;
}

static void *submit_for_ever(void *seed)
{
    /* This is the generator of Knuth's MMIX. Its high bits are the random ones. */
    for (uint64_t random = (uintptr_t)seed;; random = random * 6364136223846793005U + 1442695040888963407U) {
        if (load.gap_ns)
            sim_work(load.gap_ns * (load.kind == BATCH ? BATCH_JOBS : 1));
        load.contender->submit((void *)(uintptr_t)random);
    }
    return NULL;
}

/* This has a thread of its own, so that the run ends on time even if the workers starve it. */
static void *start_chains(void *unused)
{
    for (int i = 0; i < CHAINS_PER_WORKER * load.workers; i++)
        load.contender->submit(&load);
    return unused;
}

static void start_supply(void)
{
    if (load.kind == CHAIN) {
        if (load.capacity / CHAINS_PER_WORKER <= load.workers)
            bench_fail("chain needs a CAPACITY of at least %d", CHAINS_PER_WORKER * (load.workers + 1));
        start_thread(start_chains, NULL);
    }
    for (int i = 1; i <= load.submitters; i++)
        start_thread(submit_for_ever, (void *)(uintptr_t)i);
}

/* Jobs a nanosecond if the pool cost nothing. */
static double ideal_rate(void)
{
    double taken = load.job_ns ? load.workers / (double)load.job_ns : INFINITY;
    double offered = load.gap_ns && load.submitters ? load.submitters / (double)load.gap_ns : INFINITY;
    return fmin(taken, offered);
}

void measure_jobs(void)
{
    int64_t factor = (int64_t)sim_duration_factor() * (load.job_ns > LONG_JOB_NS ? 3 : 1);
    start_supply();
    sleep_until(now_ns() + WARM_NS * factor);

    int64_t begin = now_ns(), before = jobs_run();
    sim_start_counting();
    sleep_until(begin + MEASURE_NS * factor);
    int64_t end = now_ns(), jobs = jobs_run() - before;
    if (jobs == 0)
        bench_fail("no job ran");

    double rate = (double)jobs / (double)(end - begin);
    printf("%.2f M jobs/s, %.2f of ideal", rate * 1e3, rate / ideal_rate());
    print_counts((double)jobs, "job");
}
