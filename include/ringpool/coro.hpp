/*
 * Coroutines, for C++20. A task is lazy: it starts when it is spawned or awaited.
 *
 * A spawned task is one job, together with the tasks that it awaits, and rp_ctx_current() gives its context.
 * It keeps its key, limit, group and tag across every co_await, and holds no worker meanwhile. It may go on
 * with another thread and another context. A drain waits for it, and its value or exception goes to its
 * future, as for rp::pool::submit. Cancellation interrupts only sleeps.
 *
 * A task can await another task, rp::sleep, rp::callback, an rp::future and an rp::group. Anything else is a
 * compile error, since it would carry the task out of its job: wrap it in rp::callback.
 *
 *     rp::task<int> debit(int amount)
 *     {
 *         co_await rp::sleep(10ms);
 *         co_return amount + co_await rp::callback<int>([](auto resume) { look_up_fee(std::move(resume)); });
 *     }
 *
 *     rp::future<int> total = pool.spawn(rp::options().key("alice"), debit(5));
 */
#ifndef RINGPOOL_CORO_HPP
#define RINGPOOL_CORO_HPP

#if __cplusplus <= 201703L
#error "<ringpool/coro.hpp> needs C++20"
#endif

#include <ringpool/ringpool.hpp>

#include <coroutine>
#include <exception>
#include <memory>
#include <utility>

namespace rp
{
namespace detail
{

/*
 * What the tasks of one job share. Every task returns to a loop in the job's function when it suspends, and
 * that resumes the next. So the stack stays flat, even where the compiler makes no tail calls.
 */
struct task_driver {
    rp_job_fn run;
    const rp_latch *latch;        /* of the job's future */
    std::coroutine_handle<> next; /* the task to resume, or null once the outermost has ended */
    bool is_suspended;
};

/* The handle of a task's job while that is suspended. */
struct suspension {
    rp_pending *job = nullptr;
    rp_job_fn run = nullptr;

    /* If this throws, the task goes on at once, with the exception. */
    template <class Promise> static suspension begin(std::coroutine_handle<Promise> waiting)
    {
        task_driver &driver = *waiting.promise().driver;
        rp_pending *handle = rp_ctx_suspend(rp_ctx_current(), nullptr);
        if (!handle)
            fail(RP_ENOMEM);
        driver.next = waiting;
        driver.is_suspended = true;
        return {handle, driver.run};
    }

    /* The task goes on only after the job's function has returned, but that may be before this does. */
    void end() const noexcept
    {
        rp_resume(job, run);
    }
};

/* What a callback leaves for its task. */
template <class T> struct reply {
    suspension paused;
    value_slot<T> value;
    bool is_given = false;
};

} // namespace detail

/* Resumes a task that waits in rp::callback. It can be moved and not copied. If it is destroyed unused, the
 * co_await throws rp::error(RP_ECANCELED). */
template <class T = void> class resumer
{
  public:
    resumer() noexcept = default;

    /* Not for programs to use. */
    explicit resumer(detail::reply<T> &reply) noexcept : reply_(&reply)
    {
    }

    /* Whether it is unused. */
    explicit operator bool() const noexcept
    {
        return reply_ != nullptr;
    }

    /* Any thread may call one of these. They never wait or run the task, and a second call does nothing. */
    template <class U = T> void operator()(U &&value) requires std::is_convertible_v<U, T>
    {
        give([&value]() -> T { return std::forward<U>(value); });
    }

    void operator()() noexcept requires std::is_void_v<T>
    {
        give([] {});
    }

  private:
    template <class F> void give(F produce)
    {
        if (!reply_)
            return;
        reply_->value.set_from(produce);
        reply_->is_given = true;
        reply_.reset();
    }

    struct wake {
        void operator()(detail::reply<T> *reply) const noexcept
        {
            reply->paused.end();
        }
    };

    std::unique_ptr<detail::reply<T>, wake> reply_;
};

namespace detail
{

struct [[nodiscard]] sleep_request {
    rp_deadline until;
};

struct sleep_awaiter : std::suspend_always {
    rp_deadline until;

    template <class Promise> void await_suspend(std::coroutine_handle<Promise> waiting) const
    {
        suspension paused = suspension::begin(waiting);
        rp_resume_at(paused.job, paused.run, until);
    }

    void await_resume() const
    {
        check(rp_ctx_status(rp_ctx_current()));
    }
};

template <class T, class F> struct [[nodiscard]] callback_request {
    F start;
};

template <class T, class F> class callback_awaiter : public std::suspend_always
{
  public:
    explicit callback_awaiter(F &start) noexcept : start_(start)
    {
    }

    /* An exception must wait for the resumer, which may have gone to another thread by then. */
    template <class Promise> void await_suspend(std::coroutine_handle<Promise> waiting)
    {
        reply_.paused = suspension::begin(waiting);
        try {
            start_(resumer<T>(reply_));
        } catch (...) {
            thrown_ = std::current_exception();
        }
    }

    T await_resume()
    {
        if (thrown_)
            std::rethrow_exception(thrown_);
        if (!reply_.is_given)
            throw error(RP_ECANCELED, "the callback was destroyed without being called");
        return reply_.value.take();
    }

  private:
    F &start_;
    reply<T> reply_;
    std::exception_ptr thrown_;
};

template <class T> class future_awaiter final : subscriber
{
  public:
    explicit future_awaiter(future<T> &awaited) noexcept : awaited_(awaited)
    {
    }

    bool await_ready() const
    {
        return awaited_.is_ready_by(no_wait);
    }

    template <class Promise> void await_suspend(std::coroutine_handle<Promise> waiting)
    {
        if (awaited_.latch() == waiting.promise().driver->latch)
            fail(RP_EDEADLK);
        paused_ = suspension::begin(waiting);
        /* The state must not be let go while it has a subscriber, whatever becomes of the caller's object. */
        taken_ = std::move(awaited_);
        if (!taken_.state_->subscribe(*this))
            on_ready();
    }

    T await_resume()
    {
        return (taken_.valid() ? taken_ : awaited_).get();
    }

  private:
    void on_ready() noexcept override
    {
        paused_.end();
    }

    future<T> &awaited_;
    future<T> taken_;
    suspension paused_;
};

class group_awaiter : rp_subscription
{
  public:
    explicit group_awaiter(rp_group *awaited) noexcept : rp_subscription{wake, nullptr}, awaited_(awaited)
    {
    }

    bool await_ready() const
    {
        return in_time(rp_group_wait(awaited_, RP_NO_WAIT));
    }

    template <class Promise> void await_suspend(std::coroutine_handle<Promise> waiting)
    {
        paused_ = suspension::begin(waiting);
        rp_group_subscribe(awaited_, this);
    }

    void await_resume() const noexcept
    {
    }

  private:
    static void wake(rp_subscription *self) noexcept
    {
        static_cast<group_awaiter *>(self)->paused_.end();
    }

    rp_group *awaited_;
    suspension paused_;
};

/* It owns the task, so that the frame goes when its value has been taken. */
template <class T> class task_awaiter : public std::suspend_always
{
  public:
    explicit task_awaiter(task<T> &&awaited) noexcept : awaited_(std::move(awaited))
    {
    }

    template <class Promise> void await_suspend(std::coroutine_handle<Promise> waiting)
    {
        awaited_.start(*waiting.promise().driver, waiting);
    }

    T await_resume()
    {
        return awaited_.result();
    }

  private:
    task<T> awaited_;
};

struct promise_base {
    task_driver *driver = nullptr;
    std::coroutine_handle<> caller;
    std::exception_ptr thrown;

    std::suspend_always initial_suspend() const noexcept
    {
        return {};
    }

    std::suspend_always final_suspend() const noexcept
    {
        driver->next = caller;
        return {};
    }

    void unhandled_exception() noexcept
    {
        thrown = std::current_exception();
    }

    /* All that a task can await. A task or a future is used up, even if it is an lvalue. */
    template <class T> task_awaiter<T> await_transform(task<T> &awaited) const noexcept
    {
        return task_awaiter<T>(std::move(awaited));
    }

    template <class T> task_awaiter<T> await_transform(task<T> &&awaited) const noexcept
    {
        return await_transform(awaited);
    }

    template <class T> future_awaiter<T> await_transform(future<T> &awaited) const noexcept
    {
        return future_awaiter<T>(awaited);
    }

    template <class T> future_awaiter<T> await_transform(future<T> &&awaited) const noexcept
    {
        return await_transform(awaited);
    }

    group_awaiter await_transform(const group &awaited) const noexcept
    {
        return group_awaiter(awaited.get());
    }

    sleep_awaiter await_transform(sleep_request request) const noexcept
    {
        return {{}, request.until};
    }

    template <class T, class F>
    callback_awaiter<T, F> await_transform(callback_request<T, F> &&request) const noexcept
    {
        return callback_awaiter<T, F>(request.start);
    }
};

template <class T> struct promise_of : promise_base {
    value_slot<T> value;

    template <class U = T> void return_value(U &&given)
    {
        value.set_from([&given]() -> T { return std::forward<U>(given); });
    }
};

template <> struct promise_of<void> : promise_base {
    value_slot<void> value;

    void return_void() const noexcept
    {
    }
};

} // namespace detail

/* A coroutine that has not started. Spawning or awaiting it uses it up, and doing so again gives
 * rp::error(RP_EINVAL). Destroying it destroys the coroutine's arguments. */
template <class T> class [[nodiscard]] task
{
  public:
    using value_type = T;

    struct promise_type : detail::promise_of<T> {
        task get_return_object() noexcept
        {
            return task(*this);
        }
    };

    task() noexcept = default;

    bool valid() const noexcept
    {
        return promise_ != nullptr;
    }

  private:
    friend detail::task_awaiter<T>;
    template <class> friend struct detail::spawned;

    using handle = std::coroutine_handle<promise_type>;

    explicit task(promise_type &promise) noexcept : promise_(&promise)
    {
    }

    /* Makes it the driver's next, with `caller` to follow it. */
    void start(detail::task_driver &driver, std::coroutine_handle<> caller)
    {
        if (!promise_)
            throw error(RP_EINVAL, "the task is empty, or was spawned or awaited before");
        promise_->driver = &driver;
        promise_->caller = caller;
        driver.next = handle::from_promise(*promise_);
    }

    T result()
    {
        if (promise_->thrown)
            std::rethrow_exception(std::exchange(promise_->thrown, nullptr));
        return promise_->value.take();
    }

    struct destroy {
        void operator()(promise_type *promise) const noexcept
        {
            handle::from_promise(*promise).destroy();
        }
    };

    std::unique_ptr<promise_type, destroy> promise_;
};

/* Awaiting this holds no worker until the time comes, and lets other jobs go first even if that has passed.
 * It throws rp::error, with the job's status, as soon as the job is cancelled or times out. */
inline detail::sleep_request sleep(deadline until) noexcept
{
    return {until.get()};
}

/* Awaiting this calls start(rp::resumer<T>), and gives the value that the resumer is called with. If `start`
 * throws, so does the co_await, once the resumer has been used or destroyed. An lvalue is used in place. */
template <class T = void, class F> detail::callback_request<T, F> callback(F &&start)
{
#if !defined(__clang__) && __GNUC__ < 13
    static_assert(
        std::is_trivially_destructible_v<F>,
        "this gcc destroys the captures of a lambda inside a co_await twice: capture by reference, or "
        "pass a variable that holds the lambda");
#endif
    return {std::forward<F>(start)};
}

namespace detail
{

/* These give the task that is spawned: the argument itself, or what it returns. */
template <class T> task<T> task_from(task<T> &given) noexcept
{
    return std::move(given);
}

template <class F> auto task_from(F &fn)
{
    static_assert(is_task<decltype(fn())>, "spawn takes an rp::task, or a callable that returns one");
    return fn();
}

template <class F> using task_of = decltype(detail::task_from(std::declval<F &>()));

/* A callable lasts as long as its task, so a coroutine that is a lambda may use its captures. */
template <class F> struct spawned final : promised<F, typename task_of<F>::value_type> {
    using value_type = typename task_of<F>::value_type;
    using base = promised<F, value_type>;
    using base::base;

    task_of<F> outermost;
    task_driver driver{run, this->latch(), nullptr, false};

    void drive()
    {
        if (!driver.next) {
            outermost = detail::task_from(*this->fn);
            outermost.start(driver, nullptr);
        }
        for (driver.is_suspended = false; driver.next && !driver.is_suspended;)
            driver.next.resume();
        if (!driver.next)
            this->set_value_from([this]() -> value_type { return outermost.result(); });
    }

    static int run(rp_ctx *ctx, void *arg) noexcept
    {
        auto *self = static_cast<spawned *>(spawned::of(arg));
        return self->attempt(ctx, [self] { self->drive(); });
    }

    static void end(void *arg, const rp_outcome *outcome) noexcept
    {
        static_cast<spawned *>(spawned::of(arg))->outermost = {};
        base::end(arg, outcome);
    }
};

} // namespace detail
} // namespace rp

#endif
