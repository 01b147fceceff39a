// oneTBB: two arenas with different priorities, which share its workers.
#include "priority.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>

#include <optional>

static std::optional<tbb::global_control> thread_limit;
static std::optional<tbb::task_arena> bulk, urgent;

void priority_start(unsigned workers, size_t)
{
    // The limit counts the main thread, for which the arenas reserve no slot.
    thread_limit.emplace(tbb::global_control::max_allowed_parallelism, workers + 1);
    bulk.emplace(static_cast<int>(workers), 0, tbb::task_arena::priority::normal).initialize();
    urgent.emplace(static_cast<int>(workers), 0, tbb::task_arena::priority::high).initialize();
}

void priority_submit_bulk()
{
    bulk->enqueue([] { run_bulk(); });
}

void priority_submit_urgent(void *sample)
{
    urgent->enqueue([sample] { run_urgent(sample); });
}

void priority_stop()
{
    urgent.reset();
    bulk.reset();
    thread_limit.reset();
}
