/*
 * Mixed jobs: four functions in random order, each job with a callback, a copied argument and a group.
 *
 * job.c proves that each job ran once. Beyond that, a callback checks that its job's function has written
 * to the same copy of the request, and adds the request's random number to its thread's sum for the group.
 * As soon as the wait for a group returns, those sums must add up to that of all the group's jobs.
 */
#include "harness.h"

#include <stdalign.h>

static struct {
    alignas(CACHE_PAIR) _Atomic uint64_t by_group[BENCH_GROUPS];
} done_sums[MAX_THREADS];
static atomic_int thread_count;
static _Thread_local _Atomic uint64_t *own_sums;

static uint64_t sums_after_wait[BENCH_GROUPS];

static unsigned function_of(uint64_t random)
{
    return (unsigned)(random % BENCH_FUNCTIONS);
}

static unsigned group_of(uint64_t random)
{
    return (unsigned)(random / BENCH_FUNCTIONS % BENCH_GROUPS);
}

/* Each function leaves another answer, so the compiler cannot make them one. */
static void serve(struct bench_request *request, unsigned function)
{
    request->answer = request->question + function;
    bench_job(request->arg);
}

static void serve_0(struct bench_request *request)
{
    serve(request, 0);
}

static void serve_1(struct bench_request *request)
{
    serve(request, 1);
}

static void serve_2(struct bench_request *request)
{
    serve(request, 2);
}

static void serve_3(struct bench_request *request)
{
    serve(request, 3);
}

const bench_function bench_functions[BENCH_FUNCTIONS] = {serve_0, serve_1, serve_2, serve_3};

void bench_done(const struct bench_request *request)
{
    if (request->answer != ~request->random + function_of(request->random))
        bench_fail("a callback got a request that was damaged, or that its own function had not answered");
    if (!own_sums)
        own_sums = done_sums[claim_thread_index(&thread_count)].by_group;
    /* Relaxed: it is the contender's wait that must make the sum visible. */
    _Atomic uint64_t *sum = &own_sums[group_of(request->random)];
    atomic_store_explicit(sum, atomic_load_explicit(sum, memory_order_relaxed) + request->random,
                          memory_order_relaxed);
}

static uint64_t done_sum(unsigned group)
{
    uint64_t sum = 0;
    for (int i = 0; i < threads_in_use(&thread_count); i++)
        sum += atomic_load_explicit(&done_sums[i].by_group[group], memory_order_relaxed);
    return sum;
}

static void submit_mixed(void *arg)
{
    uint64_t random = mix((uintptr_t)arg);
    struct bench_request request = {.arg = arg, .random = random, .question = ~random};
    contender_submit_mixed(function_of(random), &request, group_of(random));
}

static void wait_for_groups(void)
{
    for (unsigned group = 0; group < BENCH_GROUPS; group++) {
        contender_wait_group(group);
        sums_after_wait[group] = done_sum(group);
    }
}

static void verify_groups(const int64_t *counts, int64_t submitters)
{
    uint64_t expected[BENCH_GROUPS] = {0};
    for (int64_t submitter = 0; submitter < submitters; submitter++) {
        for (int64_t number = 1; number <= counts[submitter]; number++) {
            uint64_t random = mix((uintptr_t)job_arg(submitter, number));
            expected[group_of(random)] += random;
        }
    }
    for (unsigned group = 0; group < BENCH_GROUPS; group++) {
        if (done_sum(group) != expected[group])
            bench_fail("callbacks were lost or repeated in group %u", group);
        if (sums_after_wait[group] != expected[group])
            bench_fail("the wait for group %u returned before its last callback", group);
    }
}

void measure_mixed(const struct run *run)
{
    contender_start_mixed();
    measure_job_kind(run, &(struct job_kind){submit_mixed, wait_for_groups, verify_groups});
}
