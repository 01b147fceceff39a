/*
 * Fork-join with callables, which are used in place and never copied. An exception is rethrown once every
 * part that had started has ended. If several parts throw, the leftmost exception wins.
 *
 *     void sort(rp_ctx *ctx, int *first, int *last)
 *     {
 *         ...
 *         rp::join(ctx, [&] { sort(ctx, first, middle); }, [&] { sort(ctx, middle, last); });
 *     }
 */
#ifndef RINGPOOL_FORKJOIN_HPP
#define RINGPOOL_FORKJOIN_HPP

#include <ringpool/callable.hpp>
#include <ringpool/forkjoin.h>
#include <ringpool/result.hpp>

#include <cstddef>
#include <exception>
#include <mutex>

namespace rp
{
namespace detail
{

/* One side of a join. Its exception waits here while the C frames return. */
template <class F> struct part {
    F &fn;
    std::exception_ptr thrown{};

    static int run(rp_ctx *ctx, void *arg) noexcept
    {
        part &self = *static_cast<part *>(arg);
        try {
            return detail::call_for_result(self.fn, ctx);
        } catch (...) {
            self.thrown = std::current_exception();
            return RP_EPANIC;
        }
    }

    void rethrow() const
    {
        if (thrown)
            std::rethrow_exception(thrown);
    }
};

template <class F> struct loop {
    F &body;
    std::mutex lock{}; /* covers the two fields below */
    std::exception_ptr thrown{};
    std::size_t thrown_at = 0;

    static int run(rp_ctx *ctx, void *arg, std::size_t begin, std::size_t end) noexcept
    {
        loop &self = *static_cast<loop *>(arg);
        try {
            return detail::call_or_throw(self.body, ctx, begin, end);
        } catch (...) {
            std::lock_guard<std::mutex> hold(self.lock);
            if (!self.thrown || begin < self.thrown_at) {
                self.thrown = std::current_exception();
                self.thrown_at = begin;
            }
            return RP_EPANIC;
        }
    }
};

} // namespace detail

/* Runs both callables, perhaps at once. Each may take an rp_ctx * or capture `ctx`, and may return an int or
 * a std::error_code. Returns left's result unless that is 0, else right's. */
template <class Left, class Right> int join(rp_ctx *ctx, Left &&left, Right &&right)
{
    detail::part<Left> first{left};
    detail::part<Right> second{right};
    int result = rp_join(ctx, first.run, &first, second.run, &second);
    first.rethrow();
    second.rethrow();
    return result;
}

/* Calls body(begin, end), or body(ctx, begin, end), for ranges that cover [0, count), as rp_parallel_for
 * does. Throws rp::error if the pool is closed, the job is cancelled, or the body returns a non-zero int or
 * std::error_code. */
template <class F> void parallel_for_ranges(rp_pool *pool, std::size_t count, std::size_t grain, F &&body)
{
    detail::loop<F> loop{body};
    int result = rp_parallel_for(pool, count, grain, loop.run, &loop);
    if (loop.thrown)
        std::rethrow_exception(loop.thrown);
    detail::check(result);
}

/* The same with body(i), or body(ctx, i), for each index. */
template <class F> void parallel_for(rp_pool *pool, std::size_t count, std::size_t grain, F &&body)
{
    rp::parallel_for_ranges(pool, count, grain, [&body](rp_ctx *ctx, std::size_t begin, std::size_t end) {
        for (std::size_t i = begin; i < end; i++)
            if (int result = detail::call_or_throw(body, ctx, i))
                return result;
        return 0;
    });
}

} // namespace rp

#endif
