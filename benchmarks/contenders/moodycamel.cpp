// A pool on moodycamel's BlockingConcurrentQueue, with a token per thread as its documentation advises.
#include "contender.h"

#include <concurrentqueue/blockingconcurrentqueue.h>

#include <cstring>
#include <optional>

// The most jobs that a worker of the variant "bulk" takes at once. ringpool's batches are as long.
constexpr size_t BULK = 64;

static std::optional<moodycamel::BlockingConcurrentQueue<bench_task>> queue;

static void *work(void *)
{
    moodycamel::ConsumerToken token(*queue);
    for (;;) {
        bench_task task{};
        queue->wait_dequeue(token, task);
        if (!task.fn) { // the end signal, passed from worker to worker
            queue->enqueue(task);
            return nullptr;
        }
        task.fn(task.arg);
    }
}

static void *work_in_bulk(void *)
{
    moodycamel::ConsumerToken token(*queue);
    for (bench_task tasks[BULK];;) {
        size_t count = queue->wait_dequeue_bulk(token, tasks, BULK);
        if (!tasks[0].fn) { // the end signal comes after the last job has run, and so alone
            queue->enqueue(tasks[0]);
            return nullptr;
        }
        for (size_t i = 0; i < count; i++)
            tasks[i].fn(tasks[i].arg);
    }
}

void contender_start(unsigned workers, size_t capacity, const char *variant)
{
    queue.emplace(capacity); // a first size, not a bound
    bench_start_workers(workers, std::strcmp(variant, "bulk") == 0 ? work_in_bulk : work);
}

void contender_submit(void *arg)
{
    thread_local moodycamel::ProducerToken token(*queue);
    if (!queue->enqueue(token, bench_task{bench_job, arg}))
        bench_fail("out of memory");
}

void contender_stop()
{
    queue->enqueue(bench_task{});
    bench_join_workers();
}
