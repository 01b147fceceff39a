/* ringpool as a contender, with a way to submit for each kind of job. */
#include "load.h"
#include "ringpool_common.h"

#include <string.h>

enum {
    KEY_BITS = 12, /* 4,096 keys */
    ARG_WORDS = 6, /* 48 bytes */
};

static struct {
    alignas(CACHE_PAIR) rp_pool *pool;
    rp_group *group;
    rp_token *token;
} shared;

static void ignore_outcome(void *arg, const rp_outcome *outcome)
{
    (void)arg, (void)outcome;
}

/* It reads the whole argument, as a real job would, so that those lines have to reach the worker. */
static int run_job_with_copy(rp_ctx *ctx, void *arg)
{
    const uint64_t *words = arg;
    for (int i = 1; i < ARG_WORDS; i++)
        if (words[i] != words[0] + (uint64_t)i)
            bench_fail("a job's argument was damaged");
    return run_job(ctx, arg);
}

void ringpool_start(unsigned workers, size_t capacity, const char *variant)
{
    rp_config config = {
        .workers = workers, .capacity = capacity, .unordered = strcmp(variant, "ringpool-unordered") == 0};
    check(rp_pool_create(&shared.pool, &config));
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
    uint64_t key = random >> (64 - KEY_BITS), words[ARG_WORDS];
    rp_job job = {.fn = run_job, .group = shared.group, .token = shared.token};
    if (load.kind == DONE) {
        job.done = ignore_outcome;
    } else if (load.kind == KEYED) {
        job.key_bytes = &key;
        job.key_len = sizeof key;
    } else if (load.kind == ARG) {
        for (int i = 0; i < ARG_WORDS; i++)
            words[i] = random + (uint64_t)i;
        job.fn = run_job_with_copy;
        job.arg = words;
        job.arg_size = sizeof words;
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
