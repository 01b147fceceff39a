/*
 * The pool. Destroying it runs the jobs that remain, so declare it after whatever they refer to. In one of
 * its own jobs the destructor returns at once, and the pool drains and goes away by itself.
 *
 * A job is any callable, move-only too, that takes nothing or an rp_ctx *. It is moved or copied into the
 * pool and destroyed exactly once, before its future is ready or a wait for the job returns. Retries and the
 * beats of a period call the same object. A refused rvalue is moved back, if moving it cannot throw.
 *
 * A posted callable that returns an int gives the job's result, as in C. A std::error_code gives its value()
 * and message(), and other values are dropped. Its exception is a panic with what() as the message, and goes
 * to `report` or, with none, to stderr. If it has a member `void done(const rp_outcome &) noexcept`, that is
 * the job's `done`.
 *
 * A submitted callable's value or exception goes to its future. An exception also fails the job, with result
 * 1 and what() as the message, but prints nothing. If the job is discarded, or fails in any other way, the
 * future holds an rp::error. It cannot be retried or periodic.
 */
#ifndef RINGPOOL_POOL_HPP
#define RINGPOOL_POOL_HPP

#include <ringpool/forkjoin.hpp>
#include <ringpool/options.hpp>
#include <ringpool/pool.h>
#include <ringpool/stats.h>
#include <ringpool/submit.hpp>

#include <cstddef>
#include <optional>
#include <utility>

namespace rp
{

class pool
{
  public:
    /* Throws rp::error. For a bad setting, what() names the field. */
    explicit pool(const rp_config &config = {})
    {
        int result = rp_pool_create(&handle_, &config);
        if (result != RP_OK)
            throw error(result, result == RP_EINVAL ? rp_config_check(&config) : nullptr);
    }

    /* A pool that was moved from may only be destroyed or assigned to. */
    pool(pool &&other) noexcept : handle_(std::exchange(other.handle_, nullptr))
    {
    }

    pool &operator=(pool &&other) noexcept
    {
        if (this != &other) {
            rp_pool_destroy(handle_); /* Its last jobs may still use this object. */
            handle_ = std::exchange(other.handle_, nullptr);
        }
        return *this;
    }

    ~pool()
    {
        rp_pool_destroy(handle_);
    }

    /* A pool whose jobs run on this one's workers. The two may be destroyed in either order. */
    [[nodiscard]] pool child(rp_config config = {}) const
    {
        config.parent = handle_;
        return pool(config);
    }

    /* Waits for room, and throws rp::error if the job is refused. A merge into a waiting job succeeds. */
    template <class F> void post(F &&fn)
    {
        using stored = std::decay_t<F>;
        if constexpr (detail::travels_in_pointer<stored>)
            detail::check(
                rp_submit(handle_, detail::run_packed<stored>, detail::pack<stored>(std::forward<F>(fn))));
        else
            detail::check(send({}, forever, std::forward<F>(fn)));
    }

    template <class F> void post(const options &how, F &&fn)
    {
        detail::check(send(how.get(), forever, std::forward<F>(fn)));
    }

    /* As post, but returns false if no room comes in time. With no deadline given, it does not wait. */
    template <class F> [[nodiscard]] bool try_post(F &&fn)
    {
        return try_post(no_wait, std::forward<F>(fn));
    }

    template <class F> [[nodiscard]] bool try_post(deadline limit, F &&fn)
    {
        using stored = std::decay_t<F>;
        if constexpr (detail::travels_in_pointer<stored>) {
            void *arg =
                detail::pack<stored>(std::forward<F>(fn)); /* A batch is the plain path's only timed call. */
            return detail::in_time(
                rp_submit_batch(handle_, detail::run_packed<stored>, &arg, 1, limit.get(), nullptr));
        } else {
            return detail::in_time(send({}, limit, std::forward<F>(fn)));
        }
    }

    template <class F> [[nodiscard]] bool try_post(deadline limit, const options &how, F &&fn)
    {
        return detail::in_time(send(how.get(), limit, std::forward<F>(fn)));
    }

    /* Waits for room, and throws rp::error if the job is refused. A merge is RP_EALREADY: it has no value. */
    template <class F> [[nodiscard]] detail::future_of<F> submit(F &&fn)
    {
        return submit(options(), std::forward<F>(fn));
    }

    template <class F> [[nodiscard]] detail::future_of<F> submit(const options &how, F &&fn)
    {
        return *detail::submit<detail::submitted>(handle_, how.get(), std::nullopt, std::forward<F>(fn));
    }

    /* As submit, but returns nothing if no room comes in time. With no deadline given, it does not wait. */
    template <class F> [[nodiscard]] std::optional<detail::future_of<F>> try_submit(F &&fn)
    {
        return try_submit(no_wait, std::forward<F>(fn));
    }

    template <class F> [[nodiscard]] std::optional<detail::future_of<F>> try_submit(deadline limit, F &&fn)
    {
        return try_submit(limit, options(), std::forward<F>(fn));
    }

    template <class F>
    [[nodiscard]] std::optional<detail::future_of<F>> try_submit(deadline limit, const options &how, F &&fn)
    {
        return detail::submit<detail::submitted>(handle_, how.get(), limit, std::forward<F>(fn));
    }

    /* As submit and try_submit, for an rp::task or a callable that returns one. These need
     * <ringpool/coro.hpp>. */
    template <class F> detail::future_of_task<F> spawn(F &&work)
    {
        return spawn(options(), std::forward<F>(work));
    }

    template <class F> detail::future_of_task<F> spawn(const options &how, F &&work)
    {
        return *detail::submit<detail::spawned>(handle_, how.get(), std::nullopt, std::forward<F>(work));
    }

    template <class F> [[nodiscard]] std::optional<detail::future_of_task<F>> try_spawn(F &&work)
    {
        return try_spawn(no_wait, std::forward<F>(work));
    }

    template <class F>
    [[nodiscard]] std::optional<detail::future_of_task<F>> try_spawn(deadline limit, F &&work)
    {
        return try_spawn(limit, options(), std::forward<F>(work));
    }

    template <class F>
    [[nodiscard]] std::optional<detail::future_of_task<F>> try_spawn(deadline limit, const options &how,
                                                                     F &&work)
    {
        return detail::submit<detail::spawned>(handle_, how.get(), limit, std::forward<F>(work));
    }

    /* See rp::parallel_for and rp::parallel_for_ranges. A grain of 0 lets the pool choose. */
    template <class F> void parallel_for(std::size_t count, F &&body)
    {
        rp::parallel_for(handle_, count, 0, body);
    }

    template <class F> void parallel_for(std::size_t count, std::size_t grain, F &&body)
    {
        rp::parallel_for(handle_, count, grain, body);
    }

    template <class F> void parallel_for_ranges(std::size_t count, std::size_t grain, F &&body)
    {
        rp::parallel_for_ranges(handle_, count, grain, body);
    }

    /* Runs the callable on this thread, with a context that rp::join can split, and rethrows its exception.
     * Throws rp::error if the pool is closed or the callable returns a non-zero int or std::error_code. */
    template <class F> void call(F &&fn)
    {
        auto throwing = [&fn](rp_ctx *ctx) { return detail::call_or_throw(fn, ctx); };
        detail::part<decltype(throwing)> whole{throwing};
        int result = rp_pool_call(handle_, whole.run, &whole);
        whole.rethrow();
        detail::check(result);
    }

    /* The calls below are their C namesakes. They return false at the deadline, and throw on other errors. */
    void wait()
    {
        detail::check(rp_pool_wait(handle_, RP_FOREVER));
    }

    [[nodiscard]] bool wait(deadline limit)
    {
        return detail::in_time(rp_pool_wait(handle_, limit.get()));
    }

    bool shutdown(deadline limit = forever)
    {
        return detail::in_time(rp_pool_shutdown(handle_, limit.get()));
    }

    bool stop(deadline limit = forever)
    {
        return detail::in_time(rp_pool_stop(handle_, limit.get()));
    }

    bool pause(deadline limit = forever)
    {
        return detail::in_time(rp_pool_pause(handle_, limit.get()));
    }

    void resume() noexcept
    {
        rp_pool_resume(handle_);
    }

    void close() noexcept
    {
        rp_pool_close(handle_);
    }

    void cancel() noexcept
    {
        rp_pool_cancel(handle_);
    }

    void resize(unsigned workers)
    {
        detail::check(rp_pool_resize(handle_, workers));
    }

    void set_rate(double rate, unsigned burst = 0)
    {
        detail::check(rp_pool_set_rate(handle_, rate, burst));
    }

    rp_stats stats() const noexcept
    {
        rp_stats counters;
        rp_pool_stats(handle_, &counters);
        return counters;
    }

    /* For the rest of the C calls. It stays this object's to destroy. */
    rp_pool *get() const noexcept
    {
        return handle_;
    }

  private:
    template <class F> int send(const rp_job &job, deadline limit, F &&fn)
    {
        int result = detail::post(handle_, job, limit.get(), std::forward<F>(fn));
        return result == RP_EALREADY ? RP_OK : result;
    }

    rp_pool *handle_ = nullptr;
};

} // namespace rp

#endif
