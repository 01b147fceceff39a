/* ringpool as a contender, with a way to submit for each kind of job. */
#include "load.h"
#include "ringpool_common.h"

#include <string.h>

enum {
    RANDOM_BITS = 12, /* the top ones of a submit's number, which are the most random */
    KEYS = 4096,
    BUSY_KEY_COUNT = 16,
    ARG_WORDS = 6,   /* 48 bytes */
    MIXED_WORDS = 4, /* 32 bytes */
};

static struct {
    alignas(CACHE_PAIR) rp_pool *pool;
    rp_group *group;
    rp_token *token;
    rp_group *mixed_groups[BENCH_GROUPS];
} shared;

static void ignore_outcome(void *arg, const rp_outcome *outcome)
{
    (void)arg, (void)outcome;
}

/* Gives the job an argument to copy, whose words go up by `step`. */
static void set_argument(rp_job *job, uint64_t *words, int count, uint64_t first, uint64_t step)
{
    for (int i = 0; i < count; i++)
        words[i] = first + (uint64_t)i * step;
    job->arg = words;
    job->arg_size = (size_t)count * sizeof *words;
}

/* The job reads its whole argument, as a real one would, so that those lines have to reach the worker. */
#define DEFINE_JOB(name, count, step)                                                 \
    static int name(rp_ctx *ctx, void *arg)                                           \
    {                                                                                 \
        const uint64_t *words = arg;                                                  \
        for (int i = 1; i < (count); i++)                                             \
            if (words[i] != words[0] + (uint64_t)i * (step))                          \
                bench_fail("a job's argument was damaged, or is another function's"); \
        return run_job(ctx, arg);                                                     \
    }
DEFINE_JOB(run_job_with_copy, ARG_WORDS, 1)
DEFINE_JOB(run_mixed_0, MIXED_WORDS, 0)
DEFINE_JOB(run_mixed_1, MIXED_WORDS, 1)
DEFINE_JOB(run_mixed_2, MIXED_WORDS, 2)
DEFINE_JOB(run_mixed_3, MIXED_WORDS, 3)

void ringpool_start(unsigned workers, size_t capacity, const char *variant)
{
    shared.pool = create_pool((rp_config){.workers = workers, .capacity = capacity},
                              strcmp(variant, "ringpool-unordered") == 0);
    for (int i = 0; load.kind == MIXED && i < BENCH_GROUPS; i++)
        check(rp_group_create(&shared.mixed_groups[i], NULL, 0));
    if (load.kind == GROUP)
        check(rp_group_create(&shared.group, NULL, 0));
    if (load.kind == TOKEN)
        check(rp_token_create(&shared.token, NULL, RP_FOREVER));
    if (load.kind == NAMED)
        check(rp_register(shared.pool, "job", &(rp_definition){.fn = run_job, .done = ignore_outcome}));
}

rp_pool *ringpool_pool(void)
{
    return shared.pool;
}

static int submit_with_options(uint64_t random)
{
    static const rp_job_fn mixed_jobs[BENCH_FUNCTIONS] = {run_mixed_0, run_mixed_1, run_mixed_2, run_mixed_3};
    uint64_t choice = random >> (64 - RANDOM_BITS), key, words[ARG_WORDS];
    rp_job job = {.fn = run_job, .group = shared.group, .token = shared.token};
    if (load.kind == DONE) {
        job.done = ignore_outcome;
    } else if (load.kind == KEYED || load.kind == BUSY_KEYS) {
        key = load.kind == KEYED ? choice % KEYS : choice % BUSY_KEY_COUNT;
        job.key_bytes = &key;
        job.key_len = sizeof key;
    } else if (load.kind == ARG) {
        job.fn = run_job_with_copy;
        set_argument(&job, words, ARG_WORDS, random, 1);
    } else if (load.kind == MIXED) {
        job.fn = mixed_jobs[choice % BENCH_FUNCTIONS];
        job.done = ignore_outcome;
        job.group = shared.mixed_groups[choice / BENCH_FUNCTIONS % BENCH_GROUPS];
        set_argument(&job, words, MIXED_WORDS, random, choice % BENCH_FUNCTIONS);
    }
    return rp_submit_job(shared.pool, &job, RP_FOREVER);
}

void ringpool_submit(void *arg)
{
    static void *const batch[BATCH_JOBS];
    if (load.kind == PLAIN || load.kind == CHAIN)
        check(rp_submit(shared.pool, run_job, arg));
    else if (load.kind == BATCH)
        check(rp_submit_batch(shared.pool, run_job, batch, BATCH_JOBS, RP_FOREVER, NULL));
    else if (load.kind == NAMED)
        check(rp_submit_named(shared.pool, "job", arg));
    else
        check(submit_with_options((uintptr_t)arg));
}
