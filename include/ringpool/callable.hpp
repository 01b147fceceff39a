/* How a C++ callable is called from C. Nothing here is for programs to use. */
#ifndef RINGPOOL_CALLABLE_HPP
#define RINGPOOL_CALLABLE_HPP

#include <ringpool/ctx.h>
#include <ringpool/result.hpp>

#include <exception>
#include <system_error>
#include <type_traits>
#include <utility>

namespace rp
{
template <class T = void> class task; /* See <ringpool/coro.hpp>. */
}

namespace rp::detail
{

template <class T> inline constexpr bool is_task = false;
template <class T> inline constexpr bool is_task<task<T>> = true;

/* Calls fn(args...) if that compiles, and otherwise fn(ctx, args...). */
template <class F, class... Args> decltype(auto) call(F &fn, [[maybe_unused]] rp_ctx *ctx, Args... args)
{
    if constexpr (std::is_invocable_v<F &, Args...>) {
        return fn(args...);
    } else {
        static_assert(
            std::is_invocable_v<F &, rp_ctx *, Args...>,
            "after an optional rp_ctx *, a job takes nothing, a loop its indexes and a batch its span");
        return fn(ctx, args...);
    }
}

template <class F, class... Args>
using value_of = decltype(detail::call(std::declval<F &>(), nullptr, std::declval<Args>()...));

template <class F, class... Args>
inline constexpr bool gives_error_code = std::is_same_v<std::decay_t<value_of<F, Args...>>, std::error_code>;

/* Returns the callable's result if that is an int, an RP_E constant or a std::error_code, and otherwise 0. */
template <class F, class... Args> int call_for_result(F &fn, rp_ctx *ctx, Args... args)
{
    using value = value_of<F, Args...>;
    static_assert(!is_task<value>, "the task would never run: give it to pool.spawn()");
    if constexpr (std::is_same_v<value, int> || std::is_same_v<value, decltype(RP_OK)>) {
        return detail::call(fn, ctx, args...);
    } else if constexpr (gives_error_code<F, Args...>) {
        std::error_code code = detail::call(fn, ctx, args...);
        return code ? rp_ctx_fail(ctx, code.value(), code.message().c_str()) : 0;
    } else {
        static_cast<void>(detail::call(fn, ctx, args...));
        return 0;
    }
}

/* The same, but a std::error_code is thrown, since a C call returns no message to its caller. */
template <class F, class... Args> int call_or_throw(F &fn, rp_ctx *ctx, Args... args)
{
    if constexpr (gives_error_code<F, Args...>) {
        if (std::error_code code = detail::call(fn, ctx, args...))
            throw error(code.value(), code.message().c_str());
        return 0;
    } else {
        return detail::call_for_result(fn, ctx, args...);
    }
}

/* Gives the attempt an exception's message, and returns `result`. Null stands for one of another type. */
inline int fail_with(rp_ctx *ctx, int result, const std::exception *thrown) noexcept
{
    return rp_ctx_fail(ctx, result, thrown ? thrown->what() : "an exception that is not a std::exception");
}

/* Runs a posted callable, and turns an exception into a panic. */
template <class F, class... Args> int call_as_job(F &fn, rp_ctx *ctx, Args... args) noexcept
{
    try {
        return detail::call_for_result(fn, ctx, args...);
    } catch (const std::exception &thrown) {
        return detail::fail_with(ctx, RP_EPANIC, &thrown);
    } catch (...) {
        return detail::fail_with(ctx, RP_EPANIC, nullptr);
    }
}

} // namespace rp::detail

#endif
