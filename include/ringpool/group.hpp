/*
 * A group that waits for its jobs when it is destroyed, so they may refer to anything declared before it. If
 * an exception is leaving its scope, it cancels them first.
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
#include <memory>

namespace rp
{

class group
{
  public:
    /* The flags are RP_CANCEL_ON_FAILURE and RP_ORDERED. */
    explicit group(unsigned flags = 0, rp_token *parent = nullptr)
    {
        rp_group *created = nullptr;
        detail::check(rp_group_create(&created, parent, flags));
        handle_.reset(created);
    }

    group(unsigned flags, const token &parent) : group(flags, parent.get())
    {
    }

    /* Waits until none of its jobs is unfinished, whatever their results. */
    void wait()
    {
        detail::check(rp_group_wait(get(), RP_FOREVER));
    }

    [[nodiscard]] bool wait(deadline limit)
    {
        return detail::in_time(rp_group_wait(get(), limit.get()));
    }

    /* The result of the first job that did not succeed, or 0. A posted job that threw gives RP_EPANIC. */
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
        return handle_.get();
    }

  private:
    struct finish {
        int exceptions_at_start;

        void operator()(rp_group *handle) const noexcept
        {
            if (std::uncaught_exceptions() > exceptions_at_start)
                rp_group_cancel(handle);
            rp_group_wait(handle, RP_FOREVER);
            rp_group_release(handle);
        }
    };

    std::unique_ptr<rp_group, finish> handle_{nullptr, finish{std::uncaught_exceptions()}};
};

} // namespace rp

#endif
