/*
 * Deadlines from std::chrono. A duration counts from the moment it is converted. Any unit works: values are
 * rounded up to nanoseconds and saturate, and one that is not a number throws rp::error(RP_EINVAL).
 *
 *     rp::deadline limit = 250ms;
 *     bool both = first.wait(limit) && second.wait(limit); // the waits share the 250 ms
 */
#ifndef RINGPOOL_DEADLINE_HPP
#define RINGPOOL_DEADLINE_HPP

#include <ringpool/deadline.h>
#include <ringpool/result.hpp>

#include <chrono>
#include <cstdint>
#include <type_traits>

namespace rp
{
namespace detail
{

/* Every duration converts to this one without overflow. */
using wide_ns = std::chrono::duration<long double, std::nano>;

inline std::int64_t to_ns(wide_ns span)
{
    long double ns = span.count();
    if (ns >= static_cast<long double>(INT64_MAX))
        return INT64_MAX;
    if (ns <= static_cast<long double>(INT64_MIN))
        return INT64_MIN;
    if (__builtin_isnan(ns))
        fail(RP_EINVAL);
    auto whole = static_cast<std::int64_t>(ns);
    return whole + (static_cast<long double>(whole) < ns);
}

} // namespace detail

class deadline
{
  public:
    constexpr deadline(rp_deadline when) noexcept : when_(when)
    {
    }

    template <class Rep, class Period>
    deadline(std::chrono::duration<Rep, Period> from_now) : when_(rp_in_ns(detail::to_ns(from_now)))
    {
    }

    /* A time on any clock but the steady one is converted at once, so later changes to that clock are
     * ignored. */
    template <class Clock, class Duration> deadline(std::chrono::time_point<Clock, Duration> when) : when_()
    {
        detail::wide_ns since_epoch = when.time_since_epoch();
        if constexpr (std::is_same_v<Clock, std::chrono::steady_clock>) {
            /* The steady clock is CLOCK_MONOTONIC. Values below 1 have other meanings, and 1 is long past. */
            std::int64_t ns = detail::to_ns(since_epoch);
            when_.ns = ns < 1 ? 1 : ns;
        } else {
            when_ = rp_in_ns(detail::to_ns(since_epoch - Clock::now().time_since_epoch()));
        }
    }

    constexpr rp_deadline get() const noexcept
    {
        return when_;
    }

  private:
    rp_deadline when_;
};

inline constexpr deadline forever = RP_FOREVER;
inline constexpr deadline no_wait = RP_NO_WAIT;

} // namespace rp

#endif
