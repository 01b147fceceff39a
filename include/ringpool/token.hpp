/*
 * A cancellation token. Destroying one cancels nothing: jobs, pools and children keep their own reference.
 *
 *     rp::token request = server.child(500ms);
 *     pool.post(rp::options().token(request), [](rp_ctx *ctx) { return query(ctx); });
 */
#ifndef RINGPOOL_TOKEN_HPP
#define RINGPOOL_TOKEN_HPP

#include <ringpool/deadline.hpp>
#include <ringpool/token.h>

#include <memory>

namespace rp
{

class token
{
  public:
    explicit token(deadline expires = forever, rp_token *parent = nullptr)
    {
        rp_token *created = nullptr;
        detail::check(rp_token_create(&created, parent, expires.get()));
        handle_.reset(created);
    }

    /* A token that is cancelled when this one is. */
    [[nodiscard]] token child(deadline expires = forever) const
    {
        return token(expires, get());
    }

    void cancel() noexcept
    {
        rp_token_cancel(get());
    }

    /* RP_OK, RP_ECANCELED or RP_ETIMEDOUT. */
    int status() const noexcept
    {
        return rp_token_status(get());
    }

    rp_token *get() const noexcept
    {
        return handle_.get();
    }

  private:
    struct release {
        void operator()(rp_token *handle) const noexcept
        {
            rp_token_release(handle);
        }
    };

    std::unique_ptr<rp_token, release> handle_;
};

} // namespace rp

#endif
