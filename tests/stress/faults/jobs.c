/* Scenarios about what a job can ask for. */
#include "scenarios.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>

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

static void retries_and_panics(void)
{
    rp_retry retry = {.max_attempts = 3, .delay_ns = NS_PER_US, .jitter = true, .should_retry = always};
    if (!open_pool((rp_config){.workers = 2, .retry = &retry}))
        return;
    struct job *first = submit((rp_job){.fn = fail_twice, .idempotent = true});
    submit((rp_job){.fn = fail_twice});
    submit((rp_job){.fn = panic, .idempotent = true});
    submit((rp_job){.fn = poll_for_timeout, .timeout_ns = NS_PER_US});
    submit((rp_job){.fn = poll_for_timeout, .timeout_ns = NS_PER_US});
    EXPECT(rp_pool_shutdown(pool, PATIENTLY), RP_OK);
    /* With no memory for its timer, a job ends with its last attempt's outcome. */
    REQUIRE(!first || first->attempts == 3 || (first->attempts > 0 && fault_has_struck()));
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

static void limited_keys(void)
{
    if (!open_pool((rp_config){.workers = 2, .key_limit = 2, .key_capacity = MANY}))
        return;
    for (int i = 0; i < MANY; i++)
        submit((rp_job){.fn = i < 2 ? hold_worker : succeed, .key = "shared"});
    gate_open(&holding.gate);
    rp_job job = {.fn = succeed, .key = "merged", .key_mode = RP_KEY_MERGE_SOONEST, .not_before = PATIENTLY};
    if (submit(job)) {
        job.not_before = RP_FOREVER;
        int result = rp_submit_job(pool, &job, RP_NO_WAIT);
        if (result == RP_ENOMEM && fault_has_struck())
            rp_pool_cancel(pool);
        else
            EXPECT(result, RP_EALREADY);
    }
    EXPECT(rp_pool_wait(pool, rp_in_ms(PATIENCE_MS / 2)), RP_OK);
}

struct parcel {
    struct job *job;
    size_t size;
    unsigned char bytes[RP_MAX_ARG_BYTES];
};

static int open_parcel(rp_ctx *ctx, void *arg)
{
    struct parcel *parcel = arg;
    for (size_t i = 0; i < parcel->size - offsetof(struct parcel, bytes); i++)
        EXPECT(parcel->bytes[i], (unsigned char)parcel->size);
    return succeed(ctx, parcel->job);
}

static void end_parcel(void *arg, const rp_outcome *outcome)
{
    done(((struct parcel *)arg)->job, outcome);
}

static void copied_arguments(void)
{
    static const size_t sizes[] = {17, 64, 65, 500, RP_MAX_ARG_BYTES};
    if (!open_pool((rp_config){.workers = 2}))
        return;
    for (size_t i = 0; i < 3 * COUNT_OF(sizes); i++) {
        struct parcel parcel = {new_job(), sizes[i / 3], {0}};
        memset(parcel.bytes, (int)parcel.size, sizeof parcel.bytes);
        rp_job job = {.fn = open_parcel, .arg = &parcel, .arg_size = parcel.size, .done = end_parcel};
        job.key = i % 3 == 1 ? "a key that is too long to lie in its record" : NULL;
        job.not_before = i % 3 == 2 ? rp_in_ms(1) : RP_FOREVER;
        parcel.job->accepted = WORKS(rp_submit_job(pool, &job, PATIENTLY));
    }
}

enum {
    BEATS = 3
};

/* It fails once in its second beat, and for good in its last. */
static int beat(rp_ctx *ctx, void *arg)
{
    unsigned run = ++((struct job *)arg)->attempts;
    return run == 2 || run > BEATS ? rp_ctx_fail(ctx, JOB_ERROR, "message") : 0;
}

/* A full pool cannot lose a periodic job, and neither can a lack of memory end it as if all were well. */
static void end_beats(void *arg, const rp_outcome *outcome)
{
    struct job *job = arg;
    job->endings++;
    EXPECT(outcome->end, RP_END_FAILED);
    REQUIRE(job->attempts == BEATS + 2 || fault_has_struck());
}

static void periodic_jobs(void)
{
    rp_retry retry = {.max_attempts = 2, .delay_ns = NS_PER_US, .should_retry = always};
    if (!open_pool((rp_config){.workers = 2, .retry = &retry}))
        return;
    for (int i = 0; i < MANY; i++)
        submit((rp_job){.fn = beat, .done = end_beats, .every_ns = 200 * NS_PER_US, .idempotent = true});
    EXPECT(rp_pool_wait(pool, PATIENTLY), RP_OK);
}

static const struct job *last_in_order;

static void end_in_order(void *arg, const rp_outcome *outcome)
{
    REQUIRE(!last_in_order || last_in_order < (const struct job *)arg);
    last_in_order = arg;
    done(arg, outcome);
}

static void ordered_group(void)
{
    rp_group *group;
    last_in_order = NULL;
    if (!open_pool((rp_config){.workers = 2}) || !WORKS(rp_group_create(&group, NULL, RP_ORDERED)))
        return;
    rp_job job = {.fn = hold_worker, .group = group, .done = end_in_order};
    bool held = submit(job);
    for (int i = 0; i < MANY; i++) {
        job.fn = i % 4 ? succeed : fail_twice;
        submit(job);
    }
    bool polled = WORKS(rp_group_fd(group));
    REQUIRE(!polled || !held || !is_readable(rp_group_fd(group)));
    gate_open(&holding.gate);
    REQUIRE(!polled || becomes_readable(rp_group_fd(group)));
    EXPECT(rp_group_wait(group, PATIENTLY), RP_OK);
    rp_group_release(group);
}

/* Cancelled jobs leave though the worker is stuck, and a passing lack of memory does not keep them. */
static void dead_jobs(void)
{
    rp_group *group;
    if (!open_pool((rp_config){.workers = 1}) || !WORKS(rp_group_create(&group, NULL, 0)))
        return;
    if (submit((rp_job){.fn = hold_worker})) {
        tally_await(&holding.arrived, 1);
        for (int i = 0; i < MANY / 2; i++)
            submit(i % 4 ? (rp_job){.fn = succeed, .group = group} : (rp_job){.fn = succeed});
        rp_group_cancel(group);
        /* A pool that gets no service thread, or no memory at all, has to wait for its worker. */
        while (!fault_persists() && !has_lacked(THREADS) && rp_group_wait(group, rp_in_ms(1)) != RP_OK)
            continue;
    }
    rp_group_release(group);
}

const struct scenario job_scenarios[] = {
    {"keys, then a stop", keys_then_stop},
    {"limited keys", limited_keys},
    {"names", names},
    {"retries and panics", retries_and_panics},
    {"tokens and groups", tokens_and_groups},
    {"event loop", event_loop},
    {"metrics", metrics},
    {"value queue", value_queue},
    {"copied arguments", copied_arguments},
    {"periodic jobs", periodic_jobs},
    {"ordered group", ordered_group},
    {"dead jobs", dead_jobs},
    {NULL, NULL},
};
