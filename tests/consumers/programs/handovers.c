/*
 * Plain variables that only the pool orders, around jobs that finish later. ThreadSanitizer must report
 * nothing. Threads take turns through relaxed atomics, which it does not count as order.
 */
#include "tour.h"

#include <ringpool/ringpool.h>

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum {
    ROUNDS = 60,
    FAN = 4
};

static rp_pool *pool, *other;
static atomic_int step;

static void advance(void)
{
    atomic_fetch_add_explicit(&step, 1, memory_order_relaxed);
}

static void await_step(int wanted)
{
    rp_deadline watchdog = rp_in_ms(60000);
    while (atomic_load_explicit(&step, memory_order_relaxed) < wanted) {
        CHECK(rp_remaining_ms(watchdog) > 0);
        sched_yield();
    }
}

/* Suspending */

static struct request {
    _Atomic(rp_pending *) handle;
    int round;
    int asked, replied, aborted; /* by the function, the replier and on_cancel */
} request;

static void check_reply(void)
{
    CHECK(request.asked++ >= 1 && request.replied++ >= 1 && request.aborted++ >= 0);
}

static int use_reply(rp_ctx *ctx, void *unused)
{
    (void)ctx, (void)unused;
    check_reply();
    return 0;
}

static void end_request(void *unused, const rp_outcome *outcome)
{
    (void)unused;
    CHECK(outcome->result == 0);
    check_reply();
}

static void abort_request(void *unused)
{
    (void)unused;
    request.aborted = request.asked;
}

/* In odd rounds the handle is spent before the function returns. */
static int ask(rp_ctx *ctx, void *unused)
{
    (void)unused;
    rp_ctx_note(ctx, "asking");
    atomic_store(&request.handle, rp_ctx_suspend(ctx, abort_request));
    advance();
    await_step(request.round % 2 ? 2 : 1);
    request.asked = 1;
    return 0;
}

static void *reply(void *token)
{
    await_step(1);
    rp_pending *handle = atomic_load(&request.handle);
    int how = request.round / 2 % 3;
    rp_token_cancel(request.round % 5 ? NULL : token);
    request.replied = 1;
    if (how == 0)
        rp_complete(handle, 0);
    else if (how == 1)
        rp_resume(handle, use_reply);
    else
        rp_resume_at(handle, use_reply, rp_in_ns(1000));
    advance();
    return NULL;
}

static void suspend_and_reply(int round)
{
    pthread_t replier;
    rp_token *token;
    request = (struct request){.round = round};
    CHECK(rp_token_create(&token, NULL, RP_FOREVER) == RP_OK);
    CHECK(pthread_create(&replier, NULL, reply, token) == 0);
    CHECK(rp_submit_job(pool, &(rp_job){.fn = ask, .done = end_request, .token = token}, RP_FOREVER) ==
          RP_OK);
    CHECK(rp_pool_wait(pool, rp_in_ms(60000)) == RP_OK);
    check_reply();
    CHECK(pthread_join(replier, NULL) == 0);
    rp_token_release(token);
}

/* Groups */

static int parts[FAN], sum;

static int make_part(rp_ctx *ctx, void *part)
{
    (void)ctx;
    await_step(1);
    *(int *)part = 1;
    return 0;
}

static void note_part(void *part, const rp_outcome *outcome)
{
    *(int *)part += outcome->result == 0;
    advance();
}

static int add_parts(rp_ctx *ctx, void *unused)
{
    (void)ctx, (void)unused;
    for (int i = 0; i < FAN; i++)
        sum += parts[i]--;
    return 0;
}

/* In odd rounds the groups' jobs have mostly ended before the last job is submitted. */
static void fan_in(int round)
{
    rp_group *groups[2];
    for (int i = 0; i < 2; i++)
        CHECK(rp_group_create(&groups[i], NULL, 0) == RP_OK);
    for (int i = 0; i < FAN; i++) {
        rp_job job = {.fn = make_part, .arg = &parts[i], .done = note_part, .group = groups[i / 2]};
        CHECK(rp_submit_job(i % 2 ? pool : other, &job, RP_FOREVER) == RP_OK);
    }
    if (round % 2) {
        advance();
        await_step(1 + FAN);
    }
    sum = 0;
    rp_job last = {.fn = add_parts, .after = groups, .after_count = 2, .key = round % 3 ? NULL : "key"};
    last.continuation = round % 4 == 0;
    CHECK(rp_submit_job(pool, &last, RP_FOREVER) == RP_OK);
    advance();
    for (int i = 0; i < 2; i++)
        rp_group_release(groups[i]);
    CHECK(rp_pool_wait(pool, rp_in_ms(60000)) == RP_OK);
    CHECK(sum == 2 * FAN && parts[0] == 1);
}

/* Batches */

static int double_all(rp_ctx *ctx, void *const *args, int *results, size_t count)
{
    (void)ctx;
    for (size_t i = 0; i < count; i++)
        results[i] = (*(int *)args[i] *= 2) != 2;
    return 0;
}

static int submit_part(rp_ctx *ctx, void *part)
{
    *(int *)part = 1;
    return rp_submit_named(pool, rp_ctx_tag(ctx) == 1 ? "at once" : "lingering", part);
}

static void batch_from_many_threads(int round)
{
    for (int i = 0; i < FAN; i++) {
        rp_job job = {.fn = submit_part, .arg = &parts[i], .tag = 1 + (unsigned)round % 2};
        CHECK(rp_submit_job(i % 2 ? pool : other, &job, RP_FOREVER) == RP_OK);
    }
    CHECK(rp_pool_wait(other, rp_in_ms(60000)) == RP_OK && rp_pool_wait(pool, rp_in_ms(60000)) == RP_OK);
    for (int i = 0; i < FAN; i++)
        CHECK(parts[i] == 2);
}

void tour(void)
{
    void (*const uses[])(int round) = {suspend_and_reply, fan_in, batch_from_many_threads};
    CHECK(rp_pool_create(&pool, &(rp_config){.workers = 3}) == RP_OK);
    CHECK(rp_pool_create(&other, &(rp_config){.workers = 2}) == RP_OK);
    CHECK(rp_register(pool, "at once", &(rp_definition){.batch = double_all}) == RP_OK);
    CHECK(rp_register(pool, "lingering", &(rp_definition){.batch = double_all, .linger_ns = 100000}) ==
          RP_OK);
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < sizeof uses / sizeof uses[0]; i++) {
            atomic_store_explicit(&step, 0, memory_order_relaxed);
            uses[i](round);
        }
    }
    rp_pool_destroy(other);
    rp_pool_destroy(pool);
}
