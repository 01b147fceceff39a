// oneTBB's task_group, whose wait usually runs the job itself. It has no futures, so it stands for both.
#include "waits.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_group.h>

// The limit counts the main thread.
static tbb::global_control thread_limit(tbb::global_control::max_allowed_parallelism, WORKERS + 1);

void wait_by_group(void *arg)
{
    static tbb::task_group group;
    group.run([arg] { work(arg); });
    group.wait();
}

void wait_by_future(void *arg)
{
    wait_by_group(arg);
}
