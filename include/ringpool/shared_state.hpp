/*
 * What a job and its rp::future share. Nothing here is for programs to use.
 *
 * A job's own type derives from shared_state, so that the two take one allocation. The job stores a value or
 * an exception, and its `done` calls publish(). Whichever of the job and the future lets go last frees it.
 */
#ifndef RINGPOOL_SHARED_STATE_HPP
#define RINGPOOL_SHARED_STATE_HPP

#include <ringpool/job.h>
#include <ringpool/latch.h>
#include <ringpool/result.hpp>

#include <atomic>
#include <exception>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

namespace rp::detail
{

/* Holds what a function returned, which may be a reference or void. */
template <class T> class value_slot
{
  public:
    template <class F> void set_from(F produce)
    {
        if constexpr (std::is_void_v<T>) {
            produce();
        } else if constexpr (std::is_reference_v<T>) {
            T referent = produce();
            value_.emplace(std::addressof(referent));
        } else {
            value_.emplace(produce());
        }
    }

    T take()
    {
        if constexpr (std::is_reference_v<T>)
            return static_cast<T>(**value_);
        else if constexpr (!std::is_void_v<T>)
            return std::move(*value_);
    }

    void reset() noexcept
    {
        value_.reset();
    }

  private:
    /* A reference is kept as a pointer, and for void the field stays empty. */
    using stored = std::conditional_t<std::is_object_v<T>, std::remove_cv_t<T>, std::add_pointer_t<T>>;

    std::optional<stored> value_;
};

/* Something that learns of a job's ending without a thread to wait for it. */
class subscriber
{
  public:
    subscriber() = default;
    subscriber(const subscriber &) = delete;
    subscriber &operator=(const subscriber &) = delete;
    virtual ~subscriber() = default;

    /* The state is ready, and the job will not touch it again. */
    virtual void on_ready() noexcept = 0;
};

template <class T> class shared_state : rp_latch, subscriber
{
  public:
    /* The job's `arg` must be this, which is how a wait finds the job. */
    rp_latch *latch() noexcept
    {
        return this;
    }

    static shared_state *of(void *arg) noexcept
    {
        return static_cast<shared_state *>(static_cast<rp_latch *>(arg));
    }

    /* Stores what `produce` returns. */
    template <class F> void set_value_from(F produce)
    {
        value_.set_from(produce);
    }

    void set_exception(std::exception_ptr thrown) noexcept
    {
        thrown_ = std::move(thrown);
    }

    /* Makes the future ready, and lets go. A job that did not succeed gives no value, even if it stored one.
     */
    void publish(const rp_outcome &outcome) noexcept
    {
        if (outcome.end != RP_END_SUCCEEDED && !thrown_)
            fail(outcome);
        rp_latch_open(this);
        /* This releases the state to a later subscribe(), and acquires it from an earlier one. */
        if (void *waiting = subscriber_.exchange(ended(), std::memory_order_acq_rel))
            static_cast<subscriber *>(waiting)->on_ready();
    }

    bool is_ready() noexcept
    {
        return rp_latch_wait(this, RP_NO_WAIT) == RP_OK;
    }

    /* Has the job's `done` call on_ready(), or returns false if the state is ready. There is room for one
     * subscriber, and the future must not let go until that has been called. */
    bool subscribe(subscriber &waiting) noexcept
    {
        return !is_ready() && link(waiting);
    }

    /* These two need a state that is ready. */
    std::exception_ptr take_exception() noexcept
    {
        return std::exchange(thrown_, nullptr);
    }

    T take_value()
    {
        return value_.take();
    }

    /* The future lets go. It never waits, and a result that is ready is destroyed on this thread. */
    void release() noexcept
    {
        if (!has_ended() && is_ready()) {
            value_.reset();
            thrown_ = nullptr;
        }
        if (has_ended() || !link(*this))
            delete this;
    }

  protected:
    shared_state() noexcept : rp_latch{}
    {
    }

  private:
    void fail(const rp_outcome &outcome) noexcept
    {
        value_.reset();
        try {
            thrown_ = std::make_exception_ptr(error(outcome.result, outcome.message));
        } catch (...) { /* There was no memory for the message. */
            thrown_ = std::current_exception();
        }
    }

    /* An address that no subscriber has. */
    void *ended() noexcept
    {
        return &subscriber_;
    }

    /* The orderings in these two pair with the exchange in publish(). */
    bool has_ended() noexcept
    {
        return subscriber_.load(std::memory_order_acquire) == ended();
    }

    bool link(subscriber &waiting) noexcept
    {
        void *nobody = nullptr;
        return subscriber_.compare_exchange_strong(nobody, &waiting, std::memory_order_acq_rel);
    }

    /* A state whose future has let go is its own subscriber. */
    void on_ready() noexcept override
    {
        delete this;
    }

    std::atomic<void *> subscriber_{nullptr}; /* null, a subscriber, or ended() once the job has let go */
    std::exception_ptr thrown_;
    value_slot<T> value_;
};

struct release_state {
    template <class T> void operator()(shared_state<T> *state) const noexcept
    {
        state->release();
    }
};

/* The future's share of a state. */
template <class T> using state_ptr = std::unique_ptr<shared_state<T>, release_state>;

} // namespace rp::detail

#endif
