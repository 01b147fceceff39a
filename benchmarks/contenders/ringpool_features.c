/* ringpool with one feature in use, chosen by --variant. Callbacks are empty, to time only the library.
 * With "unordered+" before the feature's name, the pool is unordered. */
#include "harness.h"
#include "ringpool_common.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    BATCH = 64,
    MANY_KEYS = 1024, /* as many as the default capacity, so most jobs find their key free */
    FEW_KEYS = 8,     /* most jobs wait behind another */
    CHILDREN = 4,
    EXPIRY_MS = 3600000, /* longer than any run, so that no job expires */
};

/* An argument of 48 bytes. */
struct request {
    void *arg;
    uint64_t fields[5];
};

static const char job_name[] = "resize-image";

static rp_pool *pool;
static rp_pool *children[CHILDREN];
static rp_deadline first_expiry;
static rp_group *group;
static rp_token *token;
static rp_queue *handles; /* of suspended jobs, on their way to the thread that completes them */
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

#ifndef BENCH_RELEASE_0_1

static void submit_by_value(void *arg)
{
    struct request request = {.arg = arg};
    rp_job job = {.fn = run_request, .arg = &request, .arg_size = sizeof request};
    check(rp_submit_job(pool, &job, RP_FOREVER));
}

static void create_children(size_t capacity)
{
    for (int i = 0; i < CHILDREN; i++)
        children[i] = create_pool((rp_config){.parent = pool, .capacity = capacity}, false);
}

static void submit_to_child(void *arg)
{
    check(rp_submit(children[(uintptr_t)arg % CHILDREN], run_job, arg));
}

#endif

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

/* No two jobs have the same expiry, and each submitter's rise. A real caller would read the clock for each,
 * which would cost about as much as the job. */
static void submit_with_expiry(void *arg)
{
    int64_t submitter = (intptr_t)arg >> JOB_NUMBER_BITS,
            number = (intptr_t)arg - (submitter << JOB_NUMBER_BITS);
    rp_deadline expires = {first_expiry.ns + number * MAX_THREADS + submitter};
    check(rp_submit_job(pool, &(rp_job){.fn = run_job, .arg = arg, .expires = expires}, RP_FOREVER));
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

static void submit_keyed(void *arg, uint64_t key)
{
    rp_job job = {.fn = run_job, .arg = arg, .key_bytes = &key, .key_len = sizeof key};
    check(rp_submit_job(pool, &job, RP_FOREVER));
}

/* Every submitter cycles through the same keys. */
static void submit_many_keys(void *arg)
{
    submit_keyed(arg, (uintptr_t)arg % MANY_KEYS);
}

static void submit_few_keys(void *arg)
{
    submit_keyed(arg, (uintptr_t)arg % FEW_KEYS);
}

static void submit_4096_keys(void *arg)
{
    submit_keyed(arg, mix((uintptr_t)arg) % 4096);
}

static void submit_16_keys(void *arg)
{
    submit_keyed(arg, mix((uintptr_t)arg) % 16);
}

#ifdef RINGPOOL_PENDING_H /* Tags and batch functions came with it. */

static void submit_tagged(void *arg)
{
    check(rp_submit_job(pool, &(rp_job){.fn = run_job, .arg = arg, .tag = (uintptr_t)arg}, RP_FOREVER));
}

static int run_batch(rp_ctx *ctx, void *const *args, int *results, size_t count)
{
    for (size_t i = 0; i < count; i++)
        results[i] = run_job(ctx, args[i]);
    return 0;
}

static int suspend(rp_ctx *ctx, void *arg)
{
    (void)arg;
    rp_pending *job = rp_ctx_suspend(ctx, NULL);
    return job ? rp_queue_write(handles, (void *)&job, RP_FOREVER) : RP_ENOMEM;
}

/* The job counts as run only once it has ended. */
static void count_when_done(void *arg, const rp_outcome *outcome)
{
    check(outcome->result);
    bench_job(arg);
}

static void submit_suspending(void *arg)
{
    check(rp_submit_job(pool, &(rp_job){.fn = suspend, .arg = arg, .done = count_when_done}, RP_FOREVER));
}

static void *complete_all(void *unused)
{
    for (rp_pending *job; rp_queue_read(handles, (void *)&job, RP_FOREVER) == RP_OK;)
        rp_complete(job, 0);
    return unused;
}

static void start_completer(size_t capacity)
{
    check(rp_queue_create(&handles, sizeof(rp_pending *), capacity));
    bench_start_workers(1, complete_all);
}

#endif

static const struct feature {
    const char *name;
    void (*submit)(void *arg);
    rp_config config;
    rp_definition definition;
    void (*prepare)(size_t capacity); /* optional; called once the pool exists */
} features[] = {
#ifndef BENCH_RELEASE_0_1
    {.name = "arg", .submit = submit_by_value},
    {.name = "children", .submit = submit_to_child, .prepare = create_children},
#endif
#ifdef RINGPOOL_PENDING_H
    {.name = "tag", .submit = submit_tagged},
    {.name = "batch-function", .submit = submit_named, .definition = {.batch = run_batch}},
    {.name = "suspend", .submit = submit_suspending, .prepare = start_completer},
#endif
    {.name = "batch", .submit = submit_batched},
    {.name = "done", .submit = submit_with_done},
    {.name = "malloc", .submit = submit_allocated},
    {.name = "expires", .submit = submit_with_expiry},
    {.name = "group", .submit = submit_in_group},
    {.name = "token", .submit = submit_with_token},
    {.name = "named", .submit = submit_named, .definition = {.fn = run_job}},
    {.name = "named-done", .submit = submit_named, .definition = {.fn = run_job, .done = done}},
    {.name = "keyed", .submit = submit_many_keys},
    {.name = "few-keys", .submit = submit_few_keys},
    {.name = "4096-keys", .submit = submit_4096_keys},
    {.name = "16-keys", .submit = submit_16_keys},
    {.name = "observer", .submit = submit_plain, .config = {.observer = observe}},
    {.name = "timing", .submit = submit_plain, .config = {.timing = true}},
};

static const struct feature *find_feature(const char *name)
{
    for (size_t i = 0; i < sizeof features / sizeof features[0]; i++)
        if (strcmp(name, features[i].name) == 0)
            return &features[i];
#ifndef RINGPOOL_PENDING_H
    bench_skip("needs a later release of ringpool");
#else
    bench_fail("unknown variant: %s", name);
#endif
}

void contender_start(unsigned workers, size_t capacity, const char *variant)
{
    static const char prefix[] = "unordered+";
    bool unordered = strncmp(variant, prefix, strlen(prefix)) == 0;
    const struct feature *feature = find_feature(unordered ? variant + strlen(prefix) : variant);
    rp_config config = feature->config;
    config.workers = workers;
    config.capacity = capacity;
    pool = create_pool(config, unordered);
    if (feature->prepare)
        feature->prepare(capacity);
    if (feature->submit == submit_named)
        check(rp_register(pool, job_name, &feature->definition));
    if (feature->submit == submit_in_group)
        check(rp_group_create(&group, NULL, 0));
    if (feature->submit == submit_with_token)
        check(rp_token_create(&token, NULL, RP_FOREVER));
    first_expiry = rp_in_ms(EXPIRY_MS);
    submit = feature->submit;
}

void contender_submit(void *arg)
{
    submit(arg);
}

void contender_stop(void)
{
    for (int i = 0; i < CHILDREN; i++)
        rp_pool_destroy(children[i]);
    rp_pool_destroy(pool);
    if (handles) {
        rp_queue_finish(handles);
        bench_join_workers();
        rp_queue_destroy(handles);
    }
    rp_group_release(group);
    rp_token_release(token);
}
