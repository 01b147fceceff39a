/*
 * A job that finishes later, as in <ringpool/pending.h>. A job that has several steps, or that sleeps, is
 * easier to write as a coroutine: see <ringpool/coro.hpp>.
 *
 * The callable is destroyed only when the job ends, but a small one runs from a copy on the worker's stack.
 * So the operation must own what it uses, and not point into the callable.
 *
 *     pool.post([order](rp_ctx *ctx) {
 *         start_payment(order, [job = rp::suspend(ctx)](int error) mutable { job.complete(error); });
 *     });
 */
#ifndef RINGPOOL_PENDING_HPP
#define RINGPOOL_PENDING_HPP

#include <ringpool/pending.h>
#include <ringpool/result.hpp>

#include <memory>

namespace rp
{

/* The handle of a suspended job. One that is destroyed unspent fails the attempt with RP_ECANCELED, so a
 * dropped callback cannot hang a drain. */
class [[nodiscard]] pending
{
  public:
    pending() noexcept = default;

    explicit pending(rp_pending *handle) noexcept : handle_(handle)
    {
    }

    /* Whether it is unspent. */
    explicit operator bool() const noexcept
    {
        return handle_ != nullptr;
    }

    /* Ends the attempt with this result, from any thread. It does nothing if the handle is spent. */
    void complete(int result = 0) noexcept
    {
        if (handle_)
            rp_complete(release(), result);
    }

    /* Gives the handle up, for the C calls to spend. */
    [[nodiscard]] rp_pending *release() noexcept
    {
        return handle_.release();
    }

  private:
    struct abandon {
        void operator()(rp_pending *handle) const noexcept
        {
            rp_complete(handle, RP_ECANCELED);
        }
    };

    std::unique_ptr<rp_pending, abandon> handle_;
};

/* Makes the attempt go on when the callable returns. Throws rp::error(RP_EINVAL) wherever rp_ctx_suspend
 * gives NULL. */
inline pending suspend(rp_ctx *ctx)
{
    rp_pending *handle = rp_ctx_suspend(ctx, nullptr);
    if (!handle)
        throw error(RP_EINVAL, "cannot suspend: this is a part, a batch or a call, the job is suspended "
                               "already, or memory ran out");
    return pending(handle);
}

} // namespace rp

#endif
