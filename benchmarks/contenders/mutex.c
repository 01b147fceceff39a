/*
 * The textbook pool, written with care: a circular buffer under one mutex, with a condition variable for each
 * side. It allocates nothing per job, signals only if someone waits, and signals after unlocking.
 */
#include "contender.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

static struct {
    pthread_mutex_t lock;
    struct bench_task *tasks;
    size_t capacity, head, count;
    unsigned idle_workers, blocked_submitters;
    bool stopping;
    pthread_cond_t has_work, has_room;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER,
          .has_work = PTHREAD_COND_INITIALIZER,
          .has_room = PTHREAD_COND_INITIALIZER};

static size_t wrap(size_t index)
{
    return index < pool.capacity ? index : index - pool.capacity;
}

static void *work(void *unused)
{
    for (;;) {
        pthread_mutex_lock(&pool.lock);
        while (pool.count == 0 && !pool.stopping) {
            pool.idle_workers++;
            pthread_cond_wait(&pool.has_work, &pool.lock);
            pool.idle_workers--;
        }
        if (pool.count == 0) {
            pthread_mutex_unlock(&pool.lock);
            return unused;
        }
        struct bench_task task = pool.tasks[pool.head];
        pool.head = wrap(pool.head + 1);
        pool.count--;
        bool wake = pool.blocked_submitters > 0;
        pthread_mutex_unlock(&pool.lock);
        if (wake)
            pthread_cond_signal(&pool.has_room);
        task.fn(task.arg);
    }
}

void contender_start(unsigned workers, size_t capacity, const char *variant)
{
    (void)variant;
    pool.tasks = bench_allocate(capacity, sizeof *pool.tasks);
    pool.capacity = capacity;
    bench_start_workers(workers, work);
}

void contender_submit(void *arg)
{
    pthread_mutex_lock(&pool.lock);
    while (pool.count == pool.capacity) {
        pool.blocked_submitters++;
        pthread_cond_wait(&pool.has_room, &pool.lock);
        pool.blocked_submitters--;
    }
    pool.tasks[wrap(pool.head + pool.count++)] = (struct bench_task){bench_job, arg};
    bool wake = pool.idle_workers > 0;
    pthread_mutex_unlock(&pool.lock);
    if (wake)
        pthread_cond_signal(&pool.has_work);
}

void contender_stop(void)
{
    pthread_mutex_lock(&pool.lock);
    pool.stopping = true;
    pthread_mutex_unlock(&pool.lock);
    pthread_cond_broadcast(&pool.has_work);
    bench_join_workers();
    free(pool.tasks);
}
