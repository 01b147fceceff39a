/* Empty C++ callables from one submitter. The harness's job proves that each ran once. */
#include "calls.h"
#include "study.h"

#define WARM_NS (20 * MS) /* starts the contender's threads, and fills its caches */
#define MEASURE_NS (200 * MS)

static int64_t submitted;

/* Returns million jobs a second. */
static double run_for(void (*call)(uintptr_t first), int64_t ns)
{
    int64_t begin = now_ns(), before = submitted;
    for (; now_ns() < begin + ns; submitted += CALL_JOBS)
        call((uintptr_t)job_arg(0, submitted + 1));
    job_await(submitted);
    return (double)(submitted - before) * US / (double)(now_ns() - begin);
}

static void measure(const char *what, void (*call)(uintptr_t first))
{
    title("%s", what);
    run_for(call, WARM_NS);
    double rate = run_for(call, MEASURE_NS);
    job_verify(&submitted, 1);
    report("throughput", rate, "M jobs/s");
}

CASE(callables)
{
    job_configure(&(struct run){.patience_ns = 10 * NS_PER_SECOND}, NULL);
    measure("post, 8 bytes captured", post_small);
    measure("post, 48 bytes captured", post_large);
    measure("submit, with a future", submit_and_get);
}
