// A pool on moodycamel's BlockingConcurrentQueue, with a token per thread as its documentation advises.
#include "contender.h"

#include <concurrentqueue/blockingconcurrentqueue.h>

#include <optional>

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

void contender_start(unsigned workers, size_t capacity, const char *)
{
    queue.emplace(capacity); // a first size, not a bound
    bench_start_workers(workers, work);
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
