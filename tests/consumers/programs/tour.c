/*
 * Each part hands ordinary memory between threads with nothing but the library to order the accesses, so
 * ThreadSanitizer reports any edge that the library fails to show it. Pools are small, so slots and records
 * are reused many times.
 */
#include "tour.h"

#include <ringpool/ringpool.h>

#include <string.h>

enum {
    WORKERS = 3,
    CAPACITY = 8,
    JOBS = 200,
    KEYS = 5,
    ATTEMPTS = 3,
    WATCHDOG_MS = 60000,
};

#define IN_TIME rp_in_ms(WATCHDOG_MS)

static int increment(rp_ctx *ctx, void *cell)
{
    (void)ctx;
    ++*(int *)cell;
    return 0;
}

static void increment_when_done(void *cell, const rp_outcome *outcome)
{
    CHECK(outcome->end == RP_END_SUCCEEDED);
    ++*(int *)cell;
}

static void fill(int *cells, int value)
{
    for (int i = 0; i < JOBS; i++)
        cells[i] = value;
}

static void expect_all(const int *cells, int value)
{
    for (int i = 0; i < JOBS; i++)
        CHECK(cells[i] == value);
}

static void plain_jobs(rp_pool *pool)
{
    int cells[JOBS];
    void *args[JOBS];
    for (int i = 0; i < JOBS; i++) {
        cells[i] = 1;
        args[i] = &cells[i];
        if (rp_try_submit(pool, increment, &cells[i]) != RP_OK)
            CHECK(rp_submit(pool, increment, &cells[i]) == RP_OK);
    }
    CHECK(rp_pool_wait(pool, IN_TIME) == RP_OK);
    expect_all(cells, 2);

    fill(cells, 10);
    CHECK(rp_submit_batch(pool, increment, args, JOBS, IN_TIME, NULL) == RP_OK);
    CHECK(rp_pool_wait(pool, IN_TIME) == RP_OK);
    expect_all(cells, 11);
}

static void keys(rp_pool *pool, rp_key_mode mode)
{
    static const char *const names[KEYS] = {"a", "b", "c", "d",
                                            "a key too long to be kept inside its record"};
    int cells[KEYS] = {0};
    int accepted[KEYS] = {0};
    for (int i = 0; i < JOBS; i++) {
        int key = i % KEYS;
        rp_job job = {.fn = increment,
                      .arg = &cells[key],
                      .done = increment_when_done,
                      .key = names[key],
                      .key_mode = mode};
        int result = rp_submit_job(pool, &job, IN_TIME);
        CHECK(result == RP_OK || (mode == RP_KEY_MERGE && result == RP_EALREADY));
        accepted[key] += result == RP_OK;
    }
    CHECK(rp_pool_wait(pool, IN_TIME) == RP_OK);
    for (int key = 0; key < KEYS; key++)
        CHECK(cells[key] == 2 * accepted[key]);
}

static void increment_however_it_ended(void *cell, const rp_outcome *outcome)
{
    (void)outcome;
    ++*(int *)cell;
}

static int dawdle(rp_ctx *ctx, void *unused)
{
    (void)unused;
    return rp_ctx_sleep(ctx, rp_in_ms(3)); /* Much longer, and a scan for dead jobs would order the two. */
}

/* Mostly, the discarded job's callback runs on the service thread before the key's holder starts. */
static void cancel_behind_a_key(void)
{
    int cell = 0;
    rp_pool *pool;
    rp_job job = {.fn = increment, .arg = &cell, .done = increment_however_it_ended, .key = "key"};
    CHECK(rp_pool_create(&pool, &(rp_config){.workers = 1}) == RP_OK);
    CHECK(rp_submit(pool, dawdle, NULL) == RP_OK && rp_submit_job(pool, &job, IN_TIME) == RP_OK);
    CHECK(rp_token_create(&job.token, NULL, RP_FOREVER) == RP_OK);
    job.not_before = IN_TIME;
    CHECK(rp_submit_job(pool, &job, IN_TIME) == RP_OK);
    rp_token_cancel(job.token);
    rp_token_release(job.token);
    CHECK(rp_pool_wait(pool, IN_TIME) == RP_OK && cell == 3);
    rp_pool_destroy(pool);
}

static int succeed_at_last(rp_ctx *ctx, void *cell)
{
    ++*(int *)cell;
    return rp_ctx_attempt(ctx) == ATTEMPTS ? 0 : rp_ctx_fail(ctx, -1, "not yet");
}

static bool retry_if_not_yet(void *user, const rp_outcome *attempt)
{
    (void)user;
    return strcmp(attempt->message, "not yet") == 0;
}

/* Runs a copy of `job` on each cell, in one group, and expects it to add `steps`. */
static void group_of(rp_pool *pool, rp_job job, int steps)
{
    int cells[JOBS];
    CHECK(rp_group_create(&job.group, NULL, RP_CANCEL_ON_FAILURE) == RP_OK);
    for (int i = 0; i < JOBS; i++) {
        cells[i] = 1;
        job.arg = &cells[i];
        CHECK(rp_submit_job(pool, &job, IN_TIME) == RP_OK);
    }
    CHECK(rp_group_wait(job.group, IN_TIME) == RP_OK);
    expect_all(cells, 1 + steps);
    CHECK(rp_group_result(job.group) == 0);
    rp_group_release(job.group);
}

static void groups(rp_pool *pool)
{
    rp_retry retry = {.max_attempts = ATTEMPTS, .delay_ns = 1000, .should_retry = retry_if_not_yet};
    group_of(pool, (rp_job){.fn = increment, .done = increment_when_done}, 2);
    group_of(pool, (rp_job){.fn = increment, .not_before = rp_in_ms(1)}, 1);
    group_of(pool, (rp_job){.fn = succeed_at_last, .idempotent = true, .retry = &retry}, ATTEMPTS);
}

static int add_step(rp_ctx *ctx, void *cell)
{
    *(int *)cell += *(const int *)rp_ctx_data(ctx);
    return 0;
}

static void names(rp_pool *pool)
{
    int cells[JOBS];
    for (int step = 1; step <= 3; step++) {
        fill(cells, 0);
        CHECK(rp_register(pool, "add", &(rp_definition){.fn = add_step, .data = &step}) == RP_OK);
        for (int i = 0; i < JOBS; i++)
            CHECK(rp_submit_named(pool, "add", &cells[i]) == RP_OK);
        CHECK(rp_unregister(pool, "add", IN_TIME) == RP_OK);
        expect_all(cells, step);
    }
}

static int read_cells(rp_ctx *ctx, void *queue)
{
    int *cell;
    int result;
    while ((result = rp_queue_read(queue, &cell, IN_TIME)) == RP_OK) {
        increment(ctx, cell);
        rp_queue_ack(queue);
    }
    CHECK(result == RP_EFINISHED);
    return 0;
}

static void queues(rp_pool *pool)
{
    int cells[JOBS];
    rp_queue *queue;
    CHECK(rp_queue_create(&queue, sizeof(int *), CAPACITY) == RP_OK);
    for (int i = 0; i < WORKERS; i++)
        CHECK(rp_submit(pool, read_cells, queue) == RP_OK);
    for (int i = 0; i < JOBS; i++) {
        int *cell = &cells[i];
        *cell = 1;
        CHECK(rp_queue_write(queue, &cell, IN_TIME) == RP_OK);
    }
    rp_queue_finish(queue);
    CHECK(rp_queue_wait(queue, IN_TIME) == RP_OK);
    expect_all(cells, 2);
    CHECK(rp_pool_wait(pool, IN_TIME) == RP_OK);
    rp_queue_destroy(queue);
}

struct request {
    rp_queue *started;
    int reason; /* written just before the cancel */
};

static int await_cancel(rp_ctx *ctx, void *arg)
{
    struct request *request = arg;
    CHECK(rp_ctx_fd(ctx) >= 0);
    rp_queue_finish(request->started);
    CHECK(rp_ctx_sleep(ctx, IN_TIME) == RP_ECANCELED);
    return request->reason;
}

static void tokens(rp_pool *pool)
{
    struct request request = {0};
    rp_job job = {.fn = await_cancel, .arg = &request};
    rp_token *parent;
    CHECK(rp_queue_create(&request.started, 1, 1) == RP_OK);
    CHECK(rp_token_create(&parent, NULL, RP_FOREVER) == RP_OK);
    CHECK(rp_token_create(&job.token, parent, RP_FOREVER) == RP_OK);
    CHECK(rp_group_create(&job.group, NULL, 0) == RP_OK);
    CHECK(rp_submit_job(pool, &job, IN_TIME) == RP_OK);
    rp_token_release(job.token);

    CHECK(rp_queue_wait(request.started, IN_TIME) == RP_OK);
    request.reason = 7;
    rp_token_cancel(parent);
    rp_token_release(parent);
    CHECK(rp_group_wait(job.group, IN_TIME) == RP_OK);
    CHECK(rp_group_result(job.group) == 7);
    rp_group_release(job.group);
    rp_queue_destroy(request.started);
}

struct ending {
    rp_pool *pool;
    rp_queue *queue;
    int reason; /* written just before the close */
};

static int close_with_reason(rp_ctx *ctx, void *arg)
{
    (void)ctx;
    struct ending *ending = arg;
    ending->reason = 7;
    ending->queue ? rp_queue_close(ending->queue) : rp_pool_close(ending->pool);
    return 0;
}

static int do_nothing(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    return 0;
}

static bool write_sees_close(struct ending *ending)
{
    return rp_queue_write(ending->queue, "", RP_NO_WAIT) == RP_ECLOSED;
}

static bool state_sees_close(struct ending *ending)
{
    return rp_queue_get_state(ending->queue) == RP_QUEUE_CLOSED;
}

static bool submit_sees_close(struct ending *ending)
{
    return rp_try_submit(ending->pool, do_nothing, NULL) == RP_ECLOSED;
}

static bool run_sees_close(struct ending *ending)
{
    return rp_pool_run(ending->pool, 1, RP_NO_WAIT) == RP_ECLOSED;
}

static void closing(rp_pool *pool, bool of_queue, bool (*sees_close)(struct ending *ending))
{
    struct ending ending = {0};
    if (of_queue)
        CHECK(rp_queue_create(&ending.queue, 1, 1) == RP_OK);
    else
        CHECK(rp_pool_create(&ending.pool, &(rp_config){.caller_driven = true}) == RP_OK);
    CHECK(rp_submit(pool, close_with_reason, &ending) == RP_OK);
    for (rp_deadline limit = IN_TIME; !sees_close(&ending);)
        CHECK(rp_in_ns(0).ns < limit.ns);
    CHECK(ending.reason == 7);
    CHECK(rp_pool_wait(pool, IN_TIME) == RP_OK);
    rp_queue_destroy(ending.queue);
    rp_pool_destroy(ending.pool);
}

static int on_worker_init(void *visits, unsigned index, void **local)
{
    *local = (int *)visits + index;
    return increment(NULL, *local);
}

static void on_worker_exit(void *visits, unsigned index, void *local)
{
    CHECK(local == (int *)visits + index);
    increment(NULL, local);
}

void tour(void)
{
    int visits[WORKERS] = {0};
    rp_config config = {.workers = WORKERS,
                        .capacity = CAPACITY,
                        .worker_init = on_worker_init,
                        .worker_exit = on_worker_exit,
                        .user = visits};
    rp_pool *pool;
    CHECK(rp_pool_create(&pool, &config) == RP_OK);
    for (int i = 0; i < WORKERS; i++)
        CHECK(visits[i] == 1);

    plain_jobs(pool);
    keys(pool, RP_KEY_SERIAL);
    keys(pool, RP_KEY_MERGE);
    cancel_behind_a_key();
    groups(pool);
    names(pool);
    queues(pool);
    tokens(pool);
    closing(pool, true, write_sees_close);
    closing(pool, true, state_sees_close);
    closing(pool, false, submit_sees_close);
    closing(pool, false, run_sees_close);

    CHECK(rp_pool_shutdown(pool, IN_TIME) == RP_OK);
    for (int i = 0; i < WORKERS; i++)
        CHECK(visits[i] == 2);
    rp_pool_destroy(pool);
}
