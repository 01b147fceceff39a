/* How a C++ callable is called from C. Nothing here is for programs to use. */
#ifndef RINGPOOL_CALLABLE_HPP
#define RINGPOOL_CALLABLE_HPP

#include <ringpool/ctx.h>
#include <ringpool/result.h>

#include <exception>
#include <type_traits>
#include <utility>

namespace rp::detail
{

/* Calls fn(args...) if that compiles, and otherwise fn(ctx, args...). */
template <class F, class... Args> decltype(auto) call(F &fn, [[maybe_unused]] rp_ctx *ctx, Args... args)
{
    if constexpr (std::is_invocable_v<F &, Args...>) {
        return fn(args...);
    } else {
        static_assert(std::is_invocable_v<F &, rp_ctx *, Args...>,
                      "a job takes nothing and a loop's body takes its indexes, after an optional rp_ctx *");
        return fn(ctx, args...);
    }
}

template <class F, class... Args>
using value_of = decltype(detail::call(std::declval<F &>(), nullptr, std::declval<Args>()...));

/* Returns the callable's result if that is an int or an RP_E constant, and otherwise 0. */
template <class F, class... Args> int call_for_result(F &fn, rp_ctx *ctx, Args... args)
{
    using value = value_of<F, Args...>;
    if constexpr (std::is_same_v<value, int> || std::is_same_v<value, decltype(RP_OK)>) {
        return detail::call(fn, ctx, args...);
    } else {
        static_cast<void>(detail::call(fn, ctx, args...));
        return 0;
    }
}

/* Runs a posted callable, and turns an exception into a panic. */
template <class F> int call_as_job(F &fn, rp_ctx *ctx) noexcept
{
    try {
        return detail::call_for_result(fn, ctx);
    } catch (const std::exception &thrown) {
        return rp_ctx_fail(ctx, RP_EPANIC, thrown.what());
    } catch (...) {
        return rp_ctx_fail(ctx, RP_EPANIC, "an exception that is not a std::exception");
    }
}

} // namespace rp::detail

#endif
