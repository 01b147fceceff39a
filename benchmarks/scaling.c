/* The CPU time that ringpool spends on --jobs delayed jobs, child tokens or names, all alive at once. */
#include "contenders/ringpool_common.h"
#include "harness.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    DUE_WINDOW_NS = 1000000, /* short, so that workers do not spin between jobs and add their own CPU time */
    TOKEN_LIFE_MS = 3600000, /* far beyond the run */
    NAME_BYTES = 32,
};

/* Visits 0 to count - 1 in a scattered order: the stride is a prime above any count that fits in memory. */
static int64_t scatter(int64_t index, int64_t count)
{
    return index * (INT64_C(4294967311) % count) % count;
}

/* Submits jobs that come due in random order, and runs them. */
static void delayed_jobs(const struct run *run)
{
    rp_pool *pool;
    rp_config config = {.workers = (unsigned)run->workers, .capacity = (size_t)run->jobs};
    check(rp_pool_create(&pool, &config));
    int64_t first_due = now_ns() + run->jobs * run->lead_ns;
    for (int64_t number = 1; number <= run->jobs; number++) {
        rp_deadline due = {first_due + (int64_t)(mix((uint64_t)number) % DUE_WINDOW_NS)};
        rp_job job = {.fn = run_job, .arg = job_arg(0, number), .not_before = due};
        check(rp_submit_job(pool, &job, RP_NO_WAIT));
    }
    rp_pool_destroy(pool);
    job_verify(&run->jobs, 1);
}

/* Makes children of one token, releases half in a scattered order, and cancels the rest through it. */
static void child_tokens(const struct run *run)
{
    rp_token *parent, **children = bench_allocate((size_t)run->jobs, sizeof(rp_token *));
    check(rp_token_create(&parent, NULL, RP_FOREVER));
    for (int64_t i = 0; i < run->jobs; i++)
        check(rp_token_create(&children[i], parent, rp_in_ms(TOKEN_LIFE_MS + scatter(i, run->jobs))));
    for (int64_t i = 0; i < run->jobs; i++) {
        if (i == run->jobs / 2)
            rp_token_cancel(parent);
        rp_token *child = children[scatter(i, run->jobs)];
        if (rp_token_status(child) != (i < run->jobs / 2 ? RP_OK : RP_ECANCELED))
            bench_fail("a child token does not have its parent's status");
        rp_token_release(child);
    }
    rp_token_release(parent);
    free(children);
}

static const char *name_of(int64_t index)
{
    static char name[NAME_BYTES];
    snprintf(name, sizeof name, "job-%" PRId64, index);
    return name;
}

/* Registers names, runs one job of each and unregisters them. */
static void names(const struct run *run)
{
    rp_pool *pool;
    check(rp_pool_create(&pool, &(rp_config){.workers = (unsigned)run->workers}));
    for (int64_t i = 0; i < run->jobs; i++)
        check(rp_register(pool, name_of(i), &(rp_definition){.fn = run_job}));
    for (int64_t i = 0; i < run->jobs; i++)
        check(rp_submit_named(pool, name_of(scatter(i, run->jobs)), job_arg(0, i + 1)));
    for (int64_t i = 0; i < run->jobs; i++)
        check(rp_unregister(pool, name_of(i), RP_FOREVER));
    rp_pool_destroy(pool);
    job_verify(&run->jobs, 1);
}

int main(int argc, char **argv)
{
    struct run run = parse_run(argc, argv);
    job_configure(&run, NULL);
    int64_t start = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    if (strcmp(run.variant, "delayed-jobs") == 0)
        delayed_jobs(&run);
    else if (strcmp(run.variant, "child-tokens") == 0)
        child_tokens(&run);
    else if (strcmp(run.variant, "names") == 0)
        names(&run);
    else
        bench_fail("unknown variant: %s", run.variant);
    printf("{\"jobs\": %" PRId64 ", \"cpu_ns\": %" PRId64 "}\n", run.jobs,
           clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start);
    return 0;
}
