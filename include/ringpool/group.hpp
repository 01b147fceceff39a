/*
 * A group that waits for its jobs when it is destroyed, so they may refer to anything declared before it. If
 * an exception is leaving its scope, it cancels them first. It also cancels them if the wait could never end,
 * and then waits for all that can end. In one of its own jobs it cancels them and returns at once.
 *
 *     rp::group parts(RP_CANCEL_ON_FAILURE);
 *     for (part &each : all)
 *         pool.post(rp::options().group(parts), [&each] { fetch(each); });
 *     parts.wait();
 *     return parts.result();
 */
#ifndef RINGPOOL_GROUP_HPP
#define RINGPOOL_GROUP_HPP

#include <ringpool/group.h>
#include <ringpool/token.hpp>

#include <exception>
#include <utility>

namespace rp
{

class group
{
  public:
    /* The flags are RP_CANCEL_ON_FAILURE and RP_ORDERED. */
    explicit group(unsigned flags = 0, rp_token *parent = nullptr)
    {
        detail::check(rp_group_create(&handle_, parent, flags));
    }

    group(unsigned flags, const token &parent) : group(flags, parent.get())
    {
    }

    group(group &&other) noexcept
        : handle_(std::exchange(other.handle_, nullptr)), exceptions_at_start_(other.exceptions_at_start_)
    {
    }

    group &operator=(group &&other) noexcept
    {
        if (this != &other) {
            finish(); /* Its last jobs may still use this object. */
            handle_ = std::exchange(other.handle_, nullptr);
            exceptions_at_start_ = other.exceptions_at_start_;
        }
        return *this;
    }

    ~group()
    {
        finish();
    }

    /* Waits until none of its jobs is unfinished, whatever their results. Throws rp::error(RP_EDEADLK) if
     * that could never be. */
    void wait()
    {
        detail::check(rp_group_wait(get(), RP_FOREVER));
    }

    [[nodiscard]] bool wait(deadline limit)
    {
        return detail::in_time(rp_group_wait(get(), limit.get()));
    }

    /* The result of the first job that did not succeed, or 0. A job that threw gives RP_EPANIC if it was
     * posted, and 1 if it was submitted. */
    int result() const noexcept
    {
        return rp_group_result(get());
    }

    void cancel() noexcept
    {
        rp_group_cancel(get());
    }

    rp_group *get() const noexcept
    {
        return handle_;
    }

  private:
    void finish() noexcept
    {
        if (!handle_)
            return;
        if (std::uncaught_exceptions() > exceptions_at_start_)
            cancel();
        if (rp_group_wait(handle_, RP_FOREVER) == RP_EDEADLK) {
            cancel();
            /* If this fails too, the jobs that are left keep the group alive, and end later. */
            rp_group_wait(handle_, RP_FOREVER);
        }
        rp_group_release(handle_);
    }

    rp_group *handle_ = nullptr;
    int exceptions_at_start_ = std::uncaught_exceptions();
};

} // namespace rp

#endif
