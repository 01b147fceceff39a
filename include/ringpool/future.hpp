/*
 * The value or exception of a submitted job. It has the members of std::future, and destroying it neither
 * waits for the job nor cancels it.
 *
 * Waiting for it is like waiting for a group that has only that job, so a job may wait for one that it
 * submitted, however few workers there are. A wait that could never end throws rp::error(RP_EDEADLK), and the
 * future stays valid. A future that was converted to a standard one only blocks. In a forked child, waiting
 * for or converting a future that was not ready at the fork throws rp::error(RP_EFORKED).
 *
 *     rp::future<int> left = pool.submit([&] { return count(pool, tree.left); });
 *     return count(pool, tree.right) + left.get();
 */
#ifndef RINGPOOL_FUTURE_HPP
#define RINGPOOL_FUTURE_HPP

#include <ringpool/deadline.hpp>
#include <ringpool/shared_state.hpp>

#include <chrono>
#include <future>

#if defined(__SANITIZE_THREAD__)
#define RP_DETAIL_TSAN
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define RP_DETAIL_TSAN
#endif
#endif

#ifdef RP_DETAIL_TSAN
extern "C" void AnnotateIgnoreWritesBegin(const char *file, int line);
extern "C" void AnnotateIgnoreWritesEnd(const char *file, int line);
#endif

namespace rp
{
namespace detail
{

/* Passes a job's result on to a std::future, and then deletes itself. */
template <class T> class relay final : subscriber
{
  public:
    /* If this throws, `state` is as it was. */
    static std::future<T> start(state_ptr<T> &state)
    {
        auto self = std::make_unique<relay>();
        std::future<T> converted = self->promise_.get_future();
        self->state_ = std::move(state);
        relay *started = self.release();
        if (!started->state_->subscribe(*started))
            started->on_ready();
        return converted;
    }

  private:
    void on_ready() noexcept override
    {
        std::exception_ptr thrown = state_->take_exception();
        try {
            if (!thrown)
                fulfil();
        } catch (...) { /* The value could not be moved. */
            thrown = std::current_exception();
        }
        if (thrown)
            reject(thrown);
        delete this;
    }

    void fulfil()
    {
        if constexpr (std::is_void_v<T>)
            promise_.set_value();
        else
            promise_.set_value(state_->take_value());
    }

    /*
     * Gives the exception to the future, and drops this thread's references to it. The C++ runtime counts
     * those where ThreadSanitizer cannot see, so if the last were dropped here, freeing the exception would
     * look like a race with the thread that caught it.
     */
    void reject(std::exception_ptr &thrown) noexcept
    {
#ifdef RP_DETAIL_TSAN
        AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
#endif
        std::promise<T>(std::move(promise_)).set_exception(std::exchange(thrown, nullptr));
#ifdef RP_DETAIL_TSAN
        AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
#endif
    }

    /* It is destroyed last, because its address stands for the job while the value's destructor runs. */
    state_ptr<T> state_;
    std::promise<T> promise_;
};

template <class T> class future_awaiter;

} // namespace detail

template <class T> class future
{
  public:
    future() noexcept = default;

    /* Not for programs to use. */
    explicit future(detail::shared_state<T> &state) noexcept : state_(&state)
    {
    }

    /* Without this, get() and the waits throw std::future_error. */
    bool valid() const noexcept
    {
        return state_ != nullptr;
    }

    /* Waits, and gives up the value or throws the exception. The future is then no longer valid. */
    T get()
    {
        wait();
        detail::state_ptr<T> state = std::move(state_);
        if (std::exception_ptr thrown = state->take_exception())
            std::rethrow_exception(thrown);
        return state->take_value();
    }

    void wait() const
    {
        detail::check(rp_latch_wait(latch(), RP_FOREVER));
    }

    template <class Rep, class Period>
    std::future_status wait_for(const std::chrono::duration<Rep, Period> &from_now) const
    {
        return is_ready_by(from_now) ? std::future_status::ready : std::future_status::timeout;
    }

    /* It times out only once that clock has reached the time, even if the clock is set back meanwhile. */
    template <class Clock, class Duration>
    std::future_status wait_until(const std::chrono::time_point<Clock, Duration> &when) const
    {
        while (!is_ready_by(when))
            if (detail::wide_ns(Clock::now().time_since_epoch()) >= detail::wide_ns(when.time_since_epoch()))
                return std::future_status::timeout;
        return std::future_status::ready;
    }

    /* These three leave this future not valid. */
    std::shared_future<T> share()
    {
        return convert().share();
    }

    operator std::shared_future<T>() &&
    {
        return share();
    }

    operator std::future<T>() &&
    {
        return convert();
    }

  private:
    friend detail::future_awaiter<T>;

    rp_latch *latch() const
    {
        if (!state_)
            throw std::future_error(std::future_errc::no_state);
        return state_->latch();
    }

    bool is_ready_by(deadline limit) const
    {
        return detail::in_time(rp_latch_wait(latch(), limit.get()));
    }

    std::future<T> convert()
    {
        if (!state_)
            return {};
        is_ready_by(no_wait); /* In a forked child this throws, since the standard future would hang. */
        return detail::relay<T>::start(state_);
    }

    detail::state_ptr<T> state_;
};

} // namespace rp

#undef RP_DETAIL_TSAN

#endif
