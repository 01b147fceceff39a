/*
 * A pool on ConcurrencyKit's stock multi-producer, multi-consumer ring. The ring cannot block, so each side
 * spins, yields and then sleeps on a futex. Only the first job or free slot after a sleep makes a system
 * call.
 */
#include "contender.h"

#include <ck_ring.h>
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

CK_RING_PROTOTYPE(task, bench_task)

enum {
    SPINS = 12,            /* tries before yielding; in all, about as long as a sleep and a wake-up take */
    BACKOFF_DOUBLINGS = 6, /* up to 64 pauses between tries, to keep off the other side's cache line */
    SMALLEST_RING = 4,     /* ck_ring_init(3) asks for a power of two, at least this */
    HAS_SLEEPERS = 1,      /* the low bit of an event; the bits above it count wake-ups */
};

static struct {
    alignas(128) ck_ring_t ring;
    alignas(128) atomic_uint has_work;
    alignas(128) atomic_uint has_room;
    alignas(128) struct bench_task *tasks;
    int spins;
} pool;

static void notify(atomic_uint *event)
{
    /* Pairs with the fetch-or in retry_until(): either it sees the ring's change or this sees its bit. */
    atomic_thread_fence(memory_order_seq_cst);
    unsigned seen = atomic_load(event);
    if ((seen & HAS_SLEEPERS) && atomic_compare_exchange_strong(event, &seen, seen + 1))
        syscall(SYS_futex, event, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static bool put(struct bench_task *task)
{
    return ck_ring_enqueue_mpmc_task(&pool.ring, pool.tasks, task);
}

static bool take(struct bench_task *task)
{
    return ck_ring_dequeue_mpmc_task(&pool.ring, pool.tasks, task);
}

static inline void retry_until(bool (*attempt)(struct bench_task *), struct bench_task *task,
                               atomic_uint *event)
{
    for (int spin = 0; !attempt(task); spin++) {
        if (spin < pool.spins) {
            for (int i = 0; i < 1 << (spin < BACKOFF_DOUBLINGS ? spin : BACKOFF_DOUBLINGS); i++)
                ck_pr_stall();
        } else if (spin == pool.spins) {
            sched_yield();
        } else {
            unsigned seen = atomic_fetch_or(event, HAS_SLEEPERS) | HAS_SLEEPERS;
            if (attempt(task))
                return;
            syscall(SYS_futex, event, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
        }
    }
}

static void push(struct bench_task task)
{
    retry_until(put, &task, &pool.has_room);
    notify(&pool.has_work);
}

static void *work(void *unused)
{
    for (;;) {
        struct bench_task task;
        retry_until(take, &task, &pool.has_work);
        notify(&pool.has_room);
        if (!task.fn) { /* the end signal, passed from worker to worker */
            push(task);
            return unused;
        }
        task.fn(task.arg);
    }
}

void contender_start(unsigned workers, size_t capacity, const char *variant)
{
    (void)variant;
    unsigned size = SMALLEST_RING;
    while (size < capacity)
        size *= 2;
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    pool.spins = CPU_COUNT(&cpus) > 1 ? SPINS : 0;
    pool.tasks = bench_allocate(size, sizeof *pool.tasks);
    ck_ring_init(&pool.ring, size);
    bench_start_workers(workers, work);
}

void contender_submit(void *arg)
{
    push((struct bench_task){bench_job, arg});
}

void contender_stop(void)
{
    push((struct bench_task){NULL, NULL});
    bench_join_workers();
    free(pool.tasks);
}
