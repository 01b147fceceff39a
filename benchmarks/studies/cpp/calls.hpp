// The calls of calls.h. A contender defines its `post` and `submit` templates, and then includes this file.
#ifndef STUDY_CALLS_HPP
#define STUDY_CALLS_HPP

#include "calls.h"
#include "contender.h"

#include <array>

static uintptr_t run(uintptr_t id)
{
    bench_job(reinterpret_cast<void *>(id));
    return id;
}

void post_small(uintptr_t first)
{
    for (uintptr_t id = first; id < first + CALL_JOBS; id++)
        post([id] { run(id); });
}

void post_large(uintptr_t first)
{
    for (uintptr_t id = first; id < first + CALL_JOBS; id++)
        post([words = std::array<uint64_t, 6>{id, 0, 0, 0, 0, id}] {
            run((words.front() + words.back()) / 2);
        });
}

void submit_and_get(uintptr_t first)
{
    auto start = [](uintptr_t id) { return submit([id] { return run(id); }); };
    std::array<decltype(start(first)), CALL_JOBS> futures; // ringpool's are rp::future.
    for (uintptr_t i = 0; i < CALL_JOBS; i++)
        futures[i] = start(first + i);
    // From the last to the first, so that this thread seldom sleeps more than once.
    for (uintptr_t i = CALL_JOBS; i-- > 0;)
        if (futures[i].get() != first + i)
            bench_fail("a future has the wrong value");
}

#endif
