/* The parts of the harness that a peer does not need. contenders/go mirrors them: change both together. */
#ifndef BENCH_HARNESS_H
#define BENCH_HARNESS_H

#include "contender.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

#define NS_PER_SECOND INT64_C(1000000000)

/* Two cache lines, because Intel processors fetch them in pairs. */
#define CACHE_PAIR 128

/* The command line of a run. docs/benchmarking.md describes each field. */
struct run {
    const char *workload, *variant;
    int64_t submitters, workers, capacity;
    int64_t steps, blocks, jobs;
    int64_t duration_ns, interval_ns, patience_ns;
    int64_t lead_ns; /* scaling: the time allowed for each submit before any delayed job is due */
};

/* support.c */
struct run parse_run(int argc, char **argv);
int64_t clock_ns(clockid_t clock);
void sleep_until(int64_t monotonic_ns);
pthread_t start_thread(void *(*fn)(void *), void *arg);
int64_t anonymous_bytes(void); /* the memory that the process has touched, apart from files */

static inline int64_t now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

/* The finaliser of Steele, Lea and Flood's SplitMix64: a bijection in which every bit affects every other. */
static inline uint64_t mix(uint64_t x)
{
    x = (x ^ (x >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ (x >> 27)) * UINT64_C(0x94d049bb133111eb);
    return x ^ (x >> 31);
}

/* A job's argument: its submitter above its number, which counts from 1. */
#define JOB_NUMBER_BITS 40
static inline void *job_arg(int64_t submitter, int64_t number)
{
    return (void *)(uintptr_t)(submitter << JOB_NUMBER_BITS | number);
}

/* job.c */

enum {
    MAX_THREADS = 8192 /* that may run jobs: twice the most workers that ringpool allows */
};

/* Gives each caller an index of its own, below MAX_THREADS; and says how many of those have been given. */
int claim_thread_index(atomic_int *count);
int threads_in_use(atomic_int *count);

/* Chooses the work. If `start_times` is not NULL, job n of submitter 0 stores its start time at index n. */
void job_configure(const struct run *run, _Atomic int64_t *start_times);

/* Returns once `total` jobs have run. Fails the run if none does for as long as its patience. */
void job_await(int64_t total);

/* Fails the run unless exactly jobs 1 to counts[s] of each submitter s have run, once each. */
void job_verify(const int64_t *counts, int64_t submitters);

/* throughput.c: submits jobs of one kind as fast as it can, verifies them and prints their rate. */
struct job_kind {
    void (*submit)(void *arg);
    void (*wait)(void);                                        /* optional; timed, after the last submit */
    void (*verify)(const int64_t *counts, int64_t submitters); /* optional; after job_verify() */
};
void measure_job_kind(const struct run *run, const struct job_kind *kind);

/* The workloads. Each prints one JSON object of figures. */
void measure_job(const struct run *run);
void measure_throughput(const struct run *run);
void measure_mixed(const struct run *run);
void measure_memory(const struct run *run);
void measure_back_to_back(const struct run *run);
void measure_idle(const struct run *run);
void measure_open_loop(const struct run *run);

/* main.c: starts the contender and lets its workers settle. */
void start_pool(const struct run *run);

#endif
