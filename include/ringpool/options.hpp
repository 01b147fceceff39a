/*
 * A job's options, named as in rp_job. They may be reused for many jobs. The key and the retry policy are
 * copied; a token or group is borrowed until the last submit that uses them.
 *
 *     pool.post(rp::options().key(order.account).timeout(2s), [order] { charge(order); });
 */
#ifndef RINGPOOL_OPTIONS_HPP
#define RINGPOOL_OPTIONS_HPP

#include <ringpool/group.hpp>
#include <ringpool/submit.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rp
{

class options
{
  public:
    options &token(rp_token *handle) noexcept
    {
        job_.token = handle;
        return *this;
    }

    options &token(const rp::token &owner) noexcept
    {
        return token(owner.get());
    }

    options &group(rp_group *handle) noexcept
    {
        job_.group = handle;
        return *this;
    }

    options &group(const rp::group &owner) noexcept
    {
        return group(owner.get());
    }

    /* The key may hold any bytes. */
    options &key(std::string_view bytes, rp_key_mode mode = RP_KEY_SERIAL)
    {
        key_ = bytes;
        has_key_ = true;
        job_.key_mode = mode;
        return *this;
    }

    options &not_before(deadline start) noexcept
    {
        job_.not_before = start.get();
        return *this;
    }

    options &expires(deadline limit) noexcept
    {
        job_.expires = limit.get();
        return *this;
    }

    options &start_by(deadline limit) noexcept
    {
        job_.start_by = limit.get();
        return *this;
    }

    /* Takes any std::chrono::duration, as does every(). */
    options &timeout(detail::wide_ns each_attempt)
    {
        job_.timeout_ns = detail::to_ns(each_attempt);
        return *this;
    }

    options &every(detail::wide_ns period)
    {
        job_.every_ns = detail::to_ns(period);
        return *this;
    }

    /* The job may be retried under the pool's policy. */
    options &idempotent() noexcept
    {
        job_.idempotent = true;
        return *this;
    }

    /* The job may be retried under this policy. */
    options &retry(const rp_retry &policy) noexcept
    {
        retry_ = policy;
        return idempotent();
    }

    /* The job waits for this group, and for any that were given before. */
    options &after(rp_group *handle)
    {
        after_.push_back(handle);
        return *this;
    }

    options &after(const rp::group &owner)
    {
        return after(owner.get());
    }

    options &continuation() noexcept
    {
        job_.continuation = true;
        return *this;
    }

    options &tag(std::uint64_t number) noexcept
    {
        job_.tag = number;
        return *this;
    }

    /* A job with these options and no function. It points into this object. */
    rp_job get() const noexcept
    {
        rp_job job = job_;
        if (has_key_ && key_.empty()) {
            job.key = "";
        } else if (has_key_) {
            job.key_bytes = key_.data();
            job.key_len = key_.size();
        }
        if (retry_)
            job.retry = &*retry_;
        job.after = after_.data();
        job.after_count = after_.size();
        return job;
    }

  private:
    rp_job job_{};
    std::string key_; /* An optional string would set off gcc's -Wmaybe-uninitialized. */
    bool has_key_ = false;
    std::optional<rp_retry> retry_;
    std::vector<rp_group *> after_;
};

} // namespace rp

#endif
