#include "scenarios.h"

#include "harness.h"
#include "inject.h"

#include <poll.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum {
    MOST_JOBS = 128,
    MANY = 40, /* outgrows the first slab of records and the first tables of keys and names */
    JOB_ERROR = 7
};

/* Whether the call worked. It may give RP_ENOMEM only after a refusal, and must then work when repeated. */
#define WORKS(call) (worked(call, fault_has_struck, __LINE__) || worked(call, fault_persists, __LINE__))

static bool worked(int result, bool (*is_excused)(void), int line)
{
    if (result < 0 && !(result == RP_ENOMEM && is_excused()))
        die("%s:%d: %s", __FILE__, line, rp_strerror(result));
    return result >= 0;
}

static struct job {
    bool accepted;
    unsigned attempts, endings;
} jobs[MOST_JOBS];

static size_t job_count;
static atomic_int hooks_open;
static rp_pool *pool;

static int succeed(rp_ctx *ctx, void *arg)
{
    struct job *job = arg;
    EXPECT(rp_ctx_attempt(ctx), ++job->attempts);
    return 0;
}

static int fail_twice(rp_ctx *ctx, void *arg)
{
    succeed(ctx, arg);
    return rp_ctx_attempt(ctx) > 2 ? 0 : rp_ctx_fail(ctx, JOB_ERROR, "message");
}

static int panic(rp_ctx *ctx, void *arg)
{
    succeed(ctx, arg);
    rp_ctx_fail(ctx, JOB_ERROR, "replaced");
    rp_ctx_panic(ctx, "message");
}

static int poll_for_timeout(rp_ctx *ctx, void *arg)
{
    if (WORKS(rp_ctx_fd(ctx)))
        EXPECT(poll(&(struct pollfd){.fd = rp_ctx_fd(ctx), .events = POLLIN}, 1, PATIENCE_MS), 1);
    EXPECT(rp_ctx_sleep(ctx, PATIENTLY), RP_ETIMEDOUT);
    return succeed(ctx, arg);
}

static void done(void *arg, const rp_outcome *outcome)
{
    struct job *job = arg;
    job->endings++;
    EXPECT(outcome->attempts, job->attempts);
    if (outcome->end == RP_END_FAILED || outcome->end == RP_END_PANICKED)
        REQUIRE(outcome->message ? strcmp(outcome->message, "message") == 0 : fault_has_struck());
}

static int succeed_plainly(rp_ctx *ctx, void *arg)
{
    ((struct job *)arg)->endings++;
    return succeed(ctx, arg);
}

static struct job *new_job(void)
{
    REQUIRE(job_count < MOST_JOBS);
    return &jobs[job_count++];
}

static bool submit(rp_job options)
{
    struct job *job = new_job();
    options.arg = job;
    options.done = done;
    return job->accepted = WORKS(rp_submit_job(pool, &options, PATIENTLY));
}

/* These must work whatever is refused, and must not even ask. The pool must have room and nothing to do. */
static void submit_plain_jobs(void)
{
    uint64_t before = requests_for(MEMORY) + requests_for(THREADS) + requests_for(DESCRIPTORS);
    struct job *four[] = {new_job(), new_job(), new_job(), new_job()};
    EXPECT(rp_try_submit(pool, succeed_plainly, four[0]), RP_OK);
    EXPECT(rp_submit(pool, succeed_plainly, four[1]), RP_OK);
    EXPECT(rp_submit_batch(pool, succeed_plainly, (void *[]){four[2], four[3]}, 2, PATIENTLY, NULL), RP_OK);
    EXPECT(rp_pool_wait(pool, PATIENTLY), RP_OK);
    for (size_t i = 0; i < COUNT_OF(four); i++)
        four[i]->accepted = true;
    EXPECT(requests_for(MEMORY) + requests_for(THREADS) + requests_for(DESCRIPTORS), before);
}

static int open_hook(void *user, unsigned index, void **local)
{
    (void)user, (void)index, (void)local;
    hooks_open++;
    return 0;
}

static void close_hook(void *user, unsigned index, void *local)
{
    (void)user, (void)index, (void)local;
    hooks_open--;
}

static bool open_pool(rp_config config)
{
    bool opened = WORKS(rp_pool_create(&pool, &config));
    EXPECT(pool != NULL, opened);
    return opened;
}

static void default_pool(void)
{
    if (open_pool((rp_config){0}))
        submit_plain_jobs();
}

static void resize(unsigned workers)
{
    rp_stats before, after;
    rp_pool_stats(pool, &before);
    bool resized = WORKS(rp_pool_resize(pool, workers));
    rp_pool_stats(pool, &after);
    EXPECT(after.workers, resized ? workers : before.workers);
    EXPECT(after.capacity, after.workers);
    submit_plain_jobs();
}

static void resizing_pinned_workers(void)
{
    unsigned cpu = (unsigned)sched_getcpu();
    if (!open_pool((rp_config){.workers = 3,
                               .handoff = true,
                               .worker_init = open_hook,
                               .worker_exit = close_hook,
                               .cpus = &cpu,
                               .cpu_count = 1}))
        return;
    resize(6);
    resize(1);
    resize(8);
    EXPECT(rp_pool_shutdown(pool, PATIENTLY), RP_OK);
}

/* The delay keeps them all waiting, so that each needs a record and a place in the table. */
static void submit_many_keys(void)
{
    for (int i = 0; i < MANY; i++) {
        char key[100];
        snprintf(key, sizeof key, "%*d", i % 8 ? 1 : 2 * i, i);
        submit((rp_job){.fn = succeed, .key = key, .not_before = PATIENTLY});
    }
}

static void keys_then_stop(void)
{
    if (!open_pool((rp_config){.workers = 2}))
        return;
    submit_many_keys();
    submit((rp_job){.fn = succeed, .key = "1"});
    submit((rp_job){
        .fn = succeed, .key = "a key that is too long to lie in its record", .key_mode = RP_KEY_MERGE});
    EXPECT(rp_pool_stop(pool, PATIENTLY), RP_OK);
}

static void names(void)
{
    if (!open_pool((rp_config){.workers = 1}))
        return;
    for (int i = 0; i < MANY; i++) {
        char name[16];
        snprintf(name, sizeof name, "job %d", i);
        if (!WORKS(rp_register(pool, name, &(rp_definition){.fn = succeed, .done = done}))) {
            EXPECT(rp_unregister(pool, name, PATIENTLY), RP_ENOENT);
            continue;
        }
        struct job *job = new_job();
        job->accepted = WORKS(rp_submit_named(pool, name, job));
        if (i % 2)
            EXPECT(rp_unregister(pool, name, PATIENTLY), RP_OK);
    }
}

static bool always(void *user, const rp_outcome *attempt)
{
    (void)user, (void)attempt;
    return true;
}

static void retries_and_panics(void)
{
    rp_retry retry = {.max_attempts = 3, .delay_ns = NS_PER_US, .jitter = true, .should_retry = always};
    if (!open_pool((rp_config){.workers = 2, .retry = &retry}))
        return;
    struct job *first = &jobs[job_count];
    bool accepted = submit((rp_job){.fn = fail_twice, .idempotent = true});
    submit((rp_job){.fn = fail_twice});
    submit((rp_job){.fn = panic, .idempotent = true});
    submit((rp_job){.fn = poll_for_timeout, .timeout_ns = NS_PER_US});
    submit((rp_job){.fn = poll_for_timeout, .timeout_ns = NS_PER_US});
    EXPECT(rp_pool_shutdown(pool, PATIENTLY), RP_OK);
    /* With no memory for its timer, a job ends with its last attempt's outcome. */
    REQUIRE(!accepted || first->attempts == 3 || (first->attempts > 0 && fault_has_struck()));
}

static void tokens_and_groups(void)
{
    rp_token *root, *child = NULL;
    rp_group *group = NULL;
    if (WORKS(rp_token_create(&root, NULL, PATIENTLY)) && WORKS(rp_token_create(&child, root, RP_FOREVER)) &&
        WORKS(rp_group_create(&group, child, RP_CANCEL_ON_FAILURE)) &&
        open_pool((rp_config){.workers = 2, .token = root})) {
        submit((rp_job){.fn = succeed, .token = child, .not_before = PATIENTLY});
        submit((rp_job){.fn = succeed, .group = group, .not_before = PATIENTLY});
        bool failing = submit((rp_job){.fn = fail_twice, .group = group});
        if (!failing)
            rp_group_cancel(group);
        EXPECT(rp_group_wait(group, PATIENTLY), RP_OK);
        REQUIRE(!failing || rp_group_result(group) == JOB_ERROR);
        rp_token_cancel(root);
        EXPECT(rp_pool_wait(pool, PATIENTLY), RP_OK);
    }
    rp_group_release(group);
    rp_token_release(child);
    rp_token_release(root);
}

static void event_loop(void)
{
    if (!open_pool((rp_config){.caller_driven = true, .capacity_counts_running = true}))
        return;
    bool polled = WORKS(rp_pool_fd(pool));
    if (submit((rp_job){.fn = succeed, .not_before = rp_in_ms(1)})) {
        if (polled)
            AWAIT(is_readable(rp_pool_fd(pool)));
        EXPECT(rp_pool_run(pool, 1, PATIENTLY), 1);
    }
    submit((rp_job){.fn = panic});
    submit((rp_job){.fn = poll_for_timeout, .timeout_ns = NS_PER_US});
    submit((rp_job){.fn = panic});
    rp_pool_discard(pool, 1);
}

static void observe(void *user, const rp_event *event)
{
    (void)user;
    REQUIRE(((const struct job *)event->arg)->endings <= 1);
}

static void metrics(void)
{
    static char page[16384];
    if (!open_pool((rp_config){.workers = 1, .capacity = 1, .timing = true, .observer = observe}))
        return;
    submit_plain_jobs();
    size_t length = rp_prometheus(page, sizeof page, &pool, 1);
    EXPECT(strlen(page), length);
    REQUIRE(length ? strstr(page, "ringpool_jobs_succeeded_total{pool=\"ringpool\"} 4\n") != NULL
                   : fault_has_struck());
}

static void value_queue(void)
{
    rp_queue *queue;
    if (!WORKS(rp_queue_create(&queue, sizeof(int), 0))) {
        REQUIRE(!queue);
        return;
    }
    int value = JOB_ERROR;
    bool polled = WORKS(rp_queue_fd(queue));
    EXPECT(rp_queue_write(queue, &value, RP_NO_WAIT), RP_OK);
    REQUIRE(!polled || is_readable(rp_queue_fd(queue)));
    value = 0;
    EXPECT(rp_queue_read(queue, &value, RP_NO_WAIT), RP_OK);
    EXPECT(value, JOB_ERROR);
    rp_queue_destroy(queue);
}

const struct scenario scenarios[] = {
    {"default pool", default_pool},
    {"resizing pinned workers", resizing_pinned_workers},
    {"keys, then a stop", keys_then_stop},
    {"names", names},
    {"retries and panics", retries_and_panics},
    {"tokens and groups", tokens_and_groups},
    {"event loop", event_loop},
    {"metrics", metrics},
    {"value queue", value_queue},
    {NULL, NULL},
};

void play_scenario(const struct scenario *scenario)
{
    memset(jobs, 0, sizeof jobs);
    job_count = 0;
    pool = NULL;
    scenario->play();
    rp_pool_destroy(pool);
    for (const struct job *job = jobs; job < jobs + job_count; job++) {
        EXPECT(job->endings, job->accepted);
        REQUIRE(job->accepted || job->attempts == 0);
    }
    EXPECT(hooks_open, 0);
}
