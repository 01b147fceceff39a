/*
 * How a callable travels to a worker. Nothing here is for programs to use.
 *
 * A callable that can be copied as bytes needs no destructor and no allocation. It goes in the job's pointer
 * if it fits there and the job has no options, which is the plain path, and otherwise by arg_size. Any other
 * callable goes on the heap, and `done` deletes it, because `done` runs once however the job ends.
 */
#ifndef RINGPOOL_SUBMIT_HPP
#define RINGPOOL_SUBMIT_HPP

#include <ringpool/callable.hpp>
#include <ringpool/pool.h>
#include <ringpool/result.hpp>
#include <ringpool/submit.h>

#include <cstddef>
#include <cstdio>
#include <cstring>
#include <future>
#include <memory>
#include <mutex>
#include <new>
#include <string>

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

namespace rp::detail
{

/*
 * Puts a failure on stderr for a pool with no `report`. The library leaves that line out for a job with a
 * `done` or a group, so the failure is repeated as a plain job on a caller-driven pool of the same name. The
 * line then has the library's form and escaping, and a stderr that nobody reads holds up no worker.
 */
class failure_log
{
  public:
    explicit failure_log(const char *pool_name) : name_(pool_name ? pool_name : "ringpool")
    {
    }

    failure_log(const failure_log &) = delete;
    failure_log &operator=(const failure_log &) = delete;

    ~failure_log()
    {
        rp_pool_destroy(pool_);
    }

    void write(rp_outcome outcome) noexcept
    {
        std::lock_guard<std::mutex> hold(lock_);
        rp_config config{};
        config.name = name_.c_str();
        config.capacity = 1;
        config.caller_driven = true;
        if ((pool_ || rp_pool_create(&pool_, &config) == RP_OK) &&
            rp_submit(pool_, repeat, &outcome) == RP_OK)
            rp_pool_run(pool_, 1, RP_FOREVER);
        else
            std::fprintf(stderr, "ringpool: a posted job failed with result %d\n", outcome.result);
    }

  private:
    static int repeat(rp_ctx *ctx, void *arg) noexcept
    {
        const auto *outcome = static_cast<const rp_outcome *>(arg);
        return rp_ctx_fail(ctx, outcome->result, outcome->message);
    }

    std::string name_;
    std::mutex lock_;
    rp_pool *pool_ = nullptr; /* made at the first failure */
};

template <class F, class = void> inline constexpr bool has_done = false;
template <class F>
inline constexpr bool
    has_done<F, std::void_t<decltype(std::declval<F &>().done(std::declval<const rp_outcome &>()))>> = true;

template <class T>
inline constexpr bool
    travels_as_bytes = std::is_trivially_move_constructible_v<T> &&std::is_trivially_destructible_v<T> &&
                       sizeof(T) <= RP_MAX_ARG_BYTES && alignof(T) <= alignof(std::max_align_t);

template <class F>
inline constexpr bool travels_in_pointer = travels_as_bytes<F> && !has_done<F> && sizeof(F) <= sizeof(void *);

template <class F> void *pack(F fn) noexcept
{
    void *arg = nullptr;
    if constexpr (!std::is_empty_v<F>)
        std::memcpy(&arg, std::addressof(fn), sizeof fn);
    return arg;
}

template <class F> int run_packed(rp_ctx *ctx, void *arg) noexcept
{
    alignas(F) unsigned char bytes[sizeof arg];
    std::memcpy(bytes, &arg, sizeof arg);
    return detail::call_as_job(*std::launder(reinterpret_cast<F *>(bytes)), ctx);
}

template <class F> int run_copied(rp_ctx *ctx, void *arg) noexcept
{
    return detail::call_as_job(*static_cast<F *>(arg), ctx);
}

/* A posted callable whose ending needs attention: it has a destructor, a `done` of its own or a group. */
template <class F> struct posted {
    F fn;
    failure_log *log; /* null if the pool has a `report` */
    bool has_group;

    static int run(rp_ctx *ctx, void *arg) noexcept
    {
        return detail::call_as_job(static_cast<posted *>(arg)->fn, ctx);
    }

    static void end(void *arg, const rp_outcome *outcome) noexcept
    {
        auto *self = static_cast<posted *>(arg);
        bool has_listener = self->has_group || has_done<F>;
        if (self->log &&
            (outcome->end == RP_END_PANICKED || (outcome->end == RP_END_FAILED && !has_listener)))
            self->log->write(*outcome);
        if constexpr (has_done<F>) {
            static_assert(noexcept(self->fn.done(*outcome)), "a callable's done() must be noexcept");
            self->fn.done(*outcome);
        }
        if constexpr (!travels_as_bytes<posted>)
            delete self;
    }
};

/*
 * Gives the exception to the future, and drops this thread's references to it. The C++ runtime counts those
 * where ThreadSanitizer cannot see, so if the last were dropped here, freeing the exception would look like a
 * race with the thread that caught it.
 */
template <class T> void reject(std::promise<T> &promise, std::exception_ptr &thrown) noexcept
{
#ifdef RP_DETAIL_TSAN
    AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
#endif
    std::promise<T>(std::move(promise)).set_exception(std::exchange(thrown, nullptr));
#ifdef RP_DETAIL_TSAN
    AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
#endif
}

/* A submitted callable. Its exception is no failure of the job's, so only the future sees it. */
template <class F> struct submitted {
    F fn;
    std::promise<value_of<F>> promise{};

    static int run(rp_ctx *ctx, void *arg) noexcept
    {
        auto *self = static_cast<submitted *>(arg);
        std::exception_ptr thrown;
        try {
            if constexpr (std::is_void_v<value_of<F>>) {
                detail::call(self->fn, ctx);
                self->promise.set_value();
            } else {
                self->promise.set_value(detail::call(self->fn, ctx));
            }
        } catch (...) {
            thrown = std::current_exception();
        }
        if (thrown)
            detail::reject(self->promise, thrown);
        return 0;
    }

    static void end(void *arg, const rp_outcome *outcome) noexcept
    {
        std::unique_ptr<submitted> self(static_cast<submitted *>(arg));
        if (outcome->end == RP_END_SUCCEEDED)
            return;
        std::exception_ptr thrown;
        try {
            thrown = std::make_exception_ptr(error(outcome->result, outcome->message));
        } catch (...) { /* There was no memory for the message. */
            thrown = std::current_exception();
        }
        detail::reject(self->promise, thrown);
    }
};

/* Hands the box to the pool, or destroys it if the job is refused. */
template <class Box> int send_owned(rp_pool *pool, rp_job &job, rp_deadline limit, std::unique_ptr<Box> box)
{
    job.fn = Box::run;
    job.done = Box::end;
    job.arg = box.get();
    int result = rp_submit_job(pool, &job, limit);
    if (result == RP_OK)
        static_cast<void>(box.release());
    return result;
}

template <class T> int send_copy(rp_pool *pool, rp_job &job, rp_deadline limit, rp_job_fn run, T value)
{
    job.fn = run;
    job.arg = std::addressof(value);
    job.arg_size = sizeof value;
    return rp_submit_job(pool, &job, limit);
}

template <class G> int post(rp_pool *pool, failure_log *log, rp_job job, rp_deadline limit, G &&fn)
{
    using F = std::decay_t<G>;
    using box = posted<F>;
    bool has_group = job.group != nullptr;
    if constexpr (travels_as_bytes<F> && !has_done<F>) {
        if (!has_group || !log) /* The library reports this job's failure by itself. */
            return detail::send_copy<F>(pool, job, limit, run_copied<F>, std::forward<G>(fn));
    }
    if constexpr (travels_as_bytes<box>) {
        job.done = box::end;
        return detail::send_copy(pool, job, limit, box::run, box{F(std::forward<G>(fn)), log, has_group});
    } else {
        std::unique_ptr<box> owned(new box{F(std::forward<G>(fn)), log, has_group});
        return detail::send_owned(pool, job, limit, std::move(owned));
    }
}

template <class G> using future_of = std::future<value_of<std::decay_t<G>>>;

template <class G> int submit(rp_pool *pool, rp_job job, rp_deadline limit, G &&fn, future_of<G> &future)
{
    using F = std::decay_t<G>;
    static_assert(!has_done<F>, "a callable with a done() must be posted, not submitted");
    if (job.idempotent || job.every_ns != 0)
        throw error(RP_EINVAL, "a job with a future runs once: post it to have it retried or repeated");
    std::unique_ptr<submitted<F>> owned(new submitted<F>{F(std::forward<G>(fn))});
    future = owned->promise.get_future();
    return detail::send_owned(pool, job, limit, std::move(owned));
}

} // namespace rp::detail

#undef RP_DETAIL_TSAN

#endif
