// oneTBB: task_arena::enqueue, its call for work that the submitter does not wait for.
#include "contender.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>

#include <optional>

static std::optional<tbb::global_control> thread_limit;
static std::optional<tbb::task_arena> arena;

void contender_start(unsigned workers, size_t, const char *)
{
    // The limit counts the main thread. The arena reserves no slot for it, so every slot is a worker's.
    thread_limit.emplace(tbb::global_control::max_allowed_parallelism, workers + 1);
    arena.emplace(static_cast<int>(workers), 0);
    arena->initialize();
    arena->enqueue([] {}); // the first task starts the threads
}

void contender_submit(void *arg)
{
    arena->enqueue([arg] { bench_job(arg); });
}

void contender_stop()
{
    arena.reset();
    thread_limit.reset();
}
