// oneTBB: task_arena::enqueue, its call for work that the submitter does not wait for. Mixed jobs, which it
// does wait for, go through task_group::run.
#include "contender.h"
#include "mixed.hpp"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <optional>

static std::optional<tbb::global_control> thread_limit;
static std::optional<tbb::task_arena> arena;

static struct alignas(128) {
    std::optional<tbb::task_group> tasks;
} groups[BENCH_GROUPS];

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

void contender_start_mixed()
{
    for (auto &group : groups)
        group.tasks.emplace();
}

// This uses the submitter's own arena, under the same limit on threads. With several submitters that is
// faster than enqueueing the group's tasks in the shared one.
void contender_submit_mixed(unsigned function, const bench_request *request, unsigned group)
{
    groups[group].tasks->run(mixed_job(function, request));
}

void contender_wait_group(unsigned group)
{
    groups[group].tasks->wait();
    groups[group].tasks.reset();
}

void contender_stop()
{
    arena.reset();
    thread_limit.reset();
}
