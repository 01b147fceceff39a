/* ringpool with one feature in use, chosen by --variant. Callbacks are empty, to time only the library. */
#include "ringpool_common.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    BATCH = 64,
    MANY_KEYS = 1024, /* as many as the default capacity, so most jobs find their key free */
    FEW_KEYS = 8,     /* most jobs wait behind another */
};

/* An argument of 48 bytes. */
struct request {
    void *arg;
    uint64_t fields[5];
};

static const char job_name[] = "resize-image";

static rp_pool *pool;
static rp_group *group;
static rp_token *token;
static void (*submit)(void *arg);
static _Thread_local void *batch[BATCH];
static _Thread_local size_t batched;

static void done(void *arg, const rp_outcome *outcome)
{
    (void)arg;
    check(outcome->result);
}

static void observe(void *user, const rp_event *event)
{
    (void)user;
    check(event->result);
}

static void submit_plain(void *arg)
{
    check(rp_submit(pool, run_job, arg));
}

void contender_flush(void)
{
    if (batched)
        check(rp_submit_batch(pool, run_job, batch, batched, RP_FOREVER, NULL));
    batched = 0;
}

static void submit_batched(void *arg)
{
    batch[batched++] = arg;
    if (batched == BATCH)
        contender_flush();
}

static void submit_with_done(void *arg)
{
    check(rp_submit_job(pool, &(rp_job){.fn = run_job, .arg = arg, .done = done}, RP_FOREVER));
}

static int run_request(rp_ctx *ctx, void *request)
{
    return run_job(ctx, ((struct request *)request)->arg);
}

static void submit_by_value(void *arg)
{
    struct request request = {.arg = arg};
    rp_job job = {.fn = run_request, .arg = &request, .arg_size = sizeof request};
    check(rp_submit_job(pool, &job, RP_FOREVER));
}

static int run_and_free_request(rp_ctx *ctx, void *request)
{
    int result = run_request(ctx, request);
    free(request);
    return result;
}

static void submit_allocated(void *arg)
{
    struct request *request = malloc(sizeof *request);
    if (!request)
        bench_fail("out of memory");
    *request = (struct request){.arg = arg};
    check(rp_submit(pool, run_and_free_request, request));
}

static void submit_with_token(void *arg)
{
    check(rp_submit_job(pool, &(rp_job){.fn = run_job, .arg = arg, .token = token}, RP_FOREVER));
}

static void submit_in_group(void *arg)
{
    check(rp_submit_job(pool, &(rp_job){.fn = run_job, .arg = arg, .group = group}, RP_FOREVER));
}

static void submit_named(void *arg)
{
    check(rp_submit_named(pool, job_name, arg));
}

/* Every submitter cycles through the same keys. */
static void submit_keyed(void *arg, uint64_t keys)
{
    uint64_t key = (uintptr_t)arg % keys;
    rp_job job = {.fn = run_job, .arg = arg, .key_bytes = &key, .key_len = sizeof key};
    check(rp_submit_job(pool, &job, RP_FOREVER));
}

static void submit_many_keys(void *arg)
{
    submit_keyed(arg, MANY_KEYS);
}

static void submit_few_keys(void *arg)
{
    submit_keyed(arg, FEW_KEYS);
}

static const struct feature {
    const char *name;
    void (*submit)(void *arg);
    rp_config config;
    rp_definition definition;
    const char *since; /* the first release that has it; an older baseline would ignore its field */
} features[] = {
    {.name = "batch", .submit = submit_batched},
    {.name = "done", .submit = submit_with_done},
    {.name = "arg", .submit = submit_by_value, .since = "0.2.0"},
    {.name = "malloc", .submit = submit_allocated},
    {.name = "group", .submit = submit_in_group},
    {.name = "token", .submit = submit_with_token},
    {.name = "named", .submit = submit_named, .definition = {.fn = run_job}},
    {.name = "named-done", .submit = submit_named, .definition = {.fn = run_job, .done = done}},
    {.name = "keyed", .submit = submit_many_keys},
    {.name = "few-keys", .submit = submit_few_keys},
    {.name = "observer", .submit = submit_plain, .config = {.observer = observe}},
    {.name = "timing", .submit = submit_plain, .config = {.timing = true}},
};

static const struct feature *find_feature(const char *name)
{
    for (size_t i = 0; i < sizeof features / sizeof features[0]; i++)
        if (strcmp(name, features[i].name) == 0)
            return &features[i];
    bench_fail("unknown variant: %s", name);
}

void contender_start(unsigned workers, size_t capacity, const char *variant)
{
    const struct feature *feature = find_feature(variant);
    if (feature->since && strverscmp(rp_version(), feature->since) < 0)
        bench_skip("needs ringpool %s", feature->since);
    rp_config config = feature->config;
    config.workers = workers;
    config.capacity = capacity;
    check(rp_pool_create(&pool, &config));
    if (feature->definition.fn)
        check(rp_register(pool, job_name, &feature->definition));
    if (feature->submit == submit_in_group)
        check(rp_group_create(&group, NULL, 0));
    if (feature->submit == submit_with_token)
        check(rp_token_create(&token, NULL, RP_FOREVER));
    submit = feature->submit;
}

void contender_submit(void *arg)
{
    submit(arg);
}

void contender_stop(void)
{
    rp_pool_destroy(pool);
    rp_group_release(group);
    rp_token_release(token);
}
