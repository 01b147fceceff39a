/* A pool made of an rp_queue and plain threads, which shows the cost of a write and a read of 16 bytes. */
#include "ringpool_common.h"

static rp_queue *queue;

static void *work(void *unused)
{
    struct bench_task task;
    while (rp_queue_read(queue, &task, RP_FOREVER) == RP_OK)
        task.fn(task.arg);
    return unused;
}

void contender_start(unsigned workers, size_t capacity, const char *variant)
{
    (void)variant;
    check(rp_queue_create(&queue, sizeof(struct bench_task), capacity));
    bench_start_workers(workers, work);
}

void contender_submit(void *arg)
{
    check(rp_queue_write(queue, &(struct bench_task){bench_job, arg}, RP_FOREVER));
}

void contender_stop(void)
{
    rp_queue_finish(queue);
    bench_join_workers();
    rp_queue_destroy(queue);
}
