// oneTBB's task_arena, which has no bound and no futures of its own.
#include "calls.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>

#include <future>

// The limit counts the main thread, for which the arena reserves no slot.
static tbb::global_control thread_limit(tbb::global_control::max_allowed_parallelism, WORKERS + 1);
static tbb::task_arena arena(WORKERS, 0);

template <class F> static void post(F fn)
{
    arena.enqueue(std::move(fn));
}

template <class F> static auto submit(F fn)
{
    struct task {
        F fn;
        mutable std::promise<uintptr_t> promise; // The arena calls a task as const.
        void operator()() const
        {
            promise.set_value(fn());
        }
    } job{fn, {}};
    auto future = job.promise.get_future();
    post(std::move(job));
    return future;
}

#include "calls.hpp"
