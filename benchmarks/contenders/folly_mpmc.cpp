// A pool on folly's bounded MPMCQueue, through its blocking calls.
#include "contender.h"

// Debian has no folly, and the linters read this file there too.
#if __has_include(<folly/MPMCQueue.h>)
#include <folly/MPMCQueue.h>

static folly::MPMCQueue<bench_task> queue;

static void *work(void *)
{
    bench_task task{};
    for (queue.blockingRead(task); task.fn; queue.blockingRead(task))
        task.fn(task.arg);
    queue.blockingWrite(task); // the end signal, passed from worker to worker
    return nullptr;
}

void contender_start(unsigned workers, size_t capacity, const char *)
{
    queue = folly::MPMCQueue<bench_task>(capacity);
    bench_start_workers(workers, work);
}

void contender_submit(void *arg)
{
    queue.blockingWrite(bench_task{bench_job, arg});
}

void contender_stop()
{
    queue.blockingWrite(bench_task{});
    bench_join_workers();
}
#endif
