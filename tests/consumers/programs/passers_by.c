/*
 * Threads that submit and exit, one after another. Nothing that ThreadSanitizer can see orders them, so it
 * reports any per-thread state that the library hands from one to the next without showing how.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "tour.h"

#include <ringpool/ringpool.h>

#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    THREADS = 100,
    JOBS_EACH = 5,
    WATCHDOG_S = 120
};

static rp_pool *pool;
static rp_queue *queue;
static atomic_long passer_by; /* its thread id */
static atomic_int endings, departures;

static int succeed(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    return 0;
}

static void count_ending(void *arg, const rp_outcome *outcome)
{
    (void)arg;
    CHECK(outcome->end == RP_END_SUCCEEDED);
    atomic_fetch_add_explicit(&endings, 1, memory_order_relaxed);
}

static void *pass_by(void *unused)
{
    for (int i = 0; i < JOBS_EACH; i++) {
        CHECK(rp_submit(pool, succeed, NULL) == RP_OK);
        CHECK(rp_submit_job(pool, &(rp_job){.fn = succeed, .done = count_ending}, RP_FOREVER) == RP_OK);
        int echo = -1;
        CHECK(rp_queue_write(queue, &i, RP_FOREVER) == RP_OK);
        CHECK(rp_queue_read(queue, &echo, RP_FOREVER) == RP_OK && echo == i);
    }
    /* This pairs only with the acquire before the queue is destroyed. */
    atomic_fetch_add_explicit(&departures, 1, memory_order_release);
    atomic_store_explicit(&passer_by, syscall(SYS_gettid), memory_order_relaxed);
    return unused;
}

static void await_exit(void)
{
    long id;
    while (!(id = atomic_exchange_explicit(&passer_by, 0, memory_order_relaxed)))
        usleep(100);
    while (syscall(SYS_tgkill, getpid(), id, 0) == 0)
        usleep(100);
}

void tour(void)
{
    alarm(WATCHDOG_S);
    CHECK(rp_pool_create(&pool, &(rp_config){.workers = 2, .capacity = 4}) == RP_OK);
    CHECK(rp_queue_create(&queue, sizeof(int), 4) == RP_OK);
    for (int i = 0; i < THREADS; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, pass_by, NULL) == 0 && pthread_detach(thread) == 0);
        await_exit();
    }
    CHECK(atomic_load_explicit(&departures, memory_order_acquire) == THREADS);
    rp_pool_destroy(pool);
    rp_queue_destroy(queue);
    CHECK(endings == THREADS * JOBS_EACH);
}
