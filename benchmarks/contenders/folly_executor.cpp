// folly's CPUThreadPoolExecutor with its default queue, which is unbounded, and a fixed number of threads.
#include "contender.h"

// Debian has no folly, and the linters read this file there too.
#if __has_include(<folly/executors/CPUThreadPoolExecutor.h>)
#include <folly/executors/CPUThreadPoolExecutor.h>

#include <optional>
#include <utility>

static std::optional<folly::CPUThreadPoolExecutor> executor;

void contender_start(unsigned workers, size_t, const char *)
{
    executor.emplace(std::pair<size_t, size_t>(workers, workers)); // the most threads, and the fewest
}

void contender_submit(void *arg)
{
    executor->add([arg] { bench_job(arg); });
}

void contender_stop()
{
    executor->join();
    executor.reset();
}
#endif
