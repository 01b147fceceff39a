// oneTBB: parallel_invoke and parallel_for, with the static partitioner where the work is even.
#include "split.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/parallel_invoke.h>

void split_start(unsigned threads)
{
    static tbb::global_control limit(tbb::global_control::max_allowed_parallelism, threads);
}

// The whole tree shares one context. By default each join would make its own, which costs more.
static int64_t fib(int64_t n, tbb::task_group_context &context)
{
    if (n < 2)
        return n;
    int64_t left = 0, right = 0;
    tbb::parallel_invoke([&] { left = fib(n - 1, context); }, [&] { right = fib(n - 2, context); }, context);
    return left + right;
}

int64_t split_fib(int64_t n)
{
    tbb::task_group_context context;
    return fib(n, context);
}

void split_loop(size_t count, bool even, range_fn fn, void *arg)
{
    tbb::blocked_range<size_t> all(0, count);
    auto body = [=](const tbb::blocked_range<size_t> &range) {
        fn(nullptr, arg, range.begin(), range.end());
    };
    if (even)
        tbb::parallel_for(all, body, tbb::static_partitioner());
    else
        tbb::parallel_for(all, body);
}

void split_enter(part_fn fn, void *arg)
{
    fn(nullptr, arg);
}

void split_join(rp_ctx *ctx, part_fn fn, struct span *left, struct span *right)
{
    tbb::parallel_invoke([=] { fn(ctx, left); }, [=] { fn(ctx, right); });
}
