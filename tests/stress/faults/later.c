/* Scenarios about jobs that suspend, wait for groups, continue others, carry tags and run in batches. */
#include "scenarios.h"

enum {
    TAG = 99,
    LARGE_BATCH = 2 * MANY /* beyond what a worker's stack holds */
};

static struct tally endings;
static rp_token *token;

static void count_ending(void *arg, const rp_outcome *outcome)
{
    done(arg, outcome);
    tally_add(&endings);
}

static bool open_counting(rp_config config)
{
    endings = (struct tally){0};
    return open_pool(config);
}

/* Returns how many were accepted. */
static unsigned submit_counted(rp_job job)
{
    job.done = count_ending;
    return submit(job) != NULL;
}

static int check_tag(rp_ctx *ctx, void *unused)
{
    (void)unused;
    EXPECT(rp_ctx_tag(ctx), TAG);
    return 0;
}

/* A refused handle changes nothing, so the job goes on as one that has none. */
static rp_pending *suspend(rp_ctx *ctx, void (*on_cancel)(void *arg))
{
    rp_pending *handle = rp_ctx_suspend(ctx, on_cancel);
    REQUIRE(handle || fault_has_struck());
    return handle;
}

static int sleep_briefly(rp_ctx *ctx, void *arg)
{
    rp_ctx_note(ctx, "asleep");
    rp_pending *handle = suspend(ctx, NULL);
    if (handle)
        rp_resume_at(handle, check_tag, rp_in_ns(100 * NS_PER_US));
    return succeed(ctx, arg);
}

static int complete_copy(rp_ctx *ctx, void *copy)
{
    rp_pending *handle = suspend(ctx, NULL);
    EXPECT(*(int *)copy, TAG);
    if (handle)
        rp_complete(handle, 0);
    return 0;
}

static void sleeping_jobs_in(rp_config config)
{
    if (!open_counting(config))
        return;
    for (unsigned i = 0; i < MANY; i++)
        submit((rp_job){.fn = sleep_briefly, .tag = TAG, .key = i % 4 ? NULL : "key"});
    (void)WORKS(rp_submit_job(
        pool, &(rp_job){.fn = complete_copy, .arg = &(int){TAG}, .arg_size = sizeof(int)}, PATIENTLY));
}

static void sleeping_jobs(void)
{
    sleeping_jobs_in((rp_config){.workers = 2});
}

static void sleeping_jobs_of_a_caller(void)
{
    sleeping_jobs_in((rp_config){.caller_driven = true});
}

static void spend_handle(void *arg)
{
    rp_complete(((struct job *)arg)->handle, 0);
}

static int await_cancel(rp_ctx *ctx, void *arg)
{
    ((struct job *)arg)->handle = suspend(ctx, spend_handle);
    tally_add(&holding.arrived);
    return succeed(ctx, arg);
}

/* Only on_cancel spends these handles, and it must come even with no service thread. */
static void cancelled_operations(void)
{
    if (!open_counting((rp_config){.workers = 1}) || !WORKS(rp_token_create(&token, NULL, RP_FOREVER)))
        return;
    unsigned count = submit_counted((rp_job){.fn = await_cancel, .token = token}) +
                     submit_counted((rp_job){.fn = await_cancel, .timeout_ns = NS_PER_MS});
    unsigned last = submit_counted((rp_job){.fn = await_cancel});
    tally_await(&holding.arrived, count + last);
    rp_token_cancel(token);
    tally_await(&endings, count);
    rp_pool_cancel(pool);
    rp_token_release(token);
}

static struct job *first;

static int follow_first(rp_ctx *ctx, void *arg)
{
    REQUIRE(!first || first->endings == 1);
    return succeed(ctx, arg);
}

static void graph(void)
{
    rp_group *group;
    if (!open_counting((rp_config){.workers = 2}) || !WORKS(rp_group_create(&group, NULL, 0)))
        return;
    first = submit((rp_job){.fn = hold_worker, .group = group});
    unsigned count = 0;
    for (unsigned i = 0; i < MANY / 4; i++)
        count += submit_counted((rp_job){.fn = follow_first,
                                         .after = &group,
                                         .after_count = 1,
                                         .key = i % 3 ? NULL : "key",
                                         .not_before = i % 2 ? rp_in_ms(2) : RP_FOREVER});
    rp_group_release(group);
    gate_open(&holding.gate);
    tally_await(&endings, count);
}

static void continuations(void)
{
    if (!open_counting((rp_config){.workers = 1, .capacity = 1}) || !submit((rp_job){.fn = hold_worker}))
        return;
    for (unsigned i = 0; i < MANY; i++) {
        if (i == MANY / 2)
            rp_pool_close(pool);
        submit((rp_job){.fn = succeed, .continuation = true, .key = i % 4 ? NULL : "key"});
    }
}

static int fail_odd_ones(rp_ctx *ctx, void *const *args, int *results, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        ((struct job *)args[i])->attempts++;
        results[i] = i % 2 ? rp_ctx_fail(ctx, JOB_ERROR, "message") : 0;
    }
    return 0;
}

static void batches_lingering_for(int64_t linger_ns)
{
    rp_definition definition = {.batch = fail_odd_ones, .max_batch = LARGE_BATCH, .linger_ns = linger_ns};
    if (!open_counting((rp_config){.workers = 1}) || !WORKS(rp_register(pool, "log", &definition)))
        return;
    submit((rp_job){.fn = hold_worker});
    unsigned count = 0;
    for (unsigned i = 0; i < LARGE_BATCH; i++)
        count += submit_counted((rp_job){.name = "log", .key = i % 16 == 1 ? "key" : NULL});
    gate_open(&holding.gate);
    tally_await(&endings, count);
}

static void batches(void)
{
    batches_lingering_for(0);
}

static void lingering_batches(void)
{
    batches_lingering_for(100 * NS_PER_US);
}

const struct scenario later_scenarios[] = {
    {"sleeping jobs", sleeping_jobs},
    {"sleeping jobs of a caller", sleeping_jobs_of_a_caller},
    {"cancelled operations", cancelled_operations},
    {"graph", graph},
    {"continuations", continuations},
    {"batches", batches},
    {"lingering batches", lingering_batches},
    {NULL, NULL},
};
