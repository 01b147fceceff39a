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
#include <ringpool/log.h>
#include <ringpool/result.hpp>
#include <ringpool/submit.h>

#include <cstddef>
#include <cstring>
#include <future>
#include <memory>
#include <new>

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
    rp_pool *pool;

    static int run(rp_ctx *ctx, void *arg) noexcept
    {
        return detail::call_as_job(static_cast<posted *>(arg)->fn, ctx);
    }

    /* The library prints no line for a job with a `done`, so this asks for one. A group or the callable's own
     * `done` learns of a failure, but not what an exception said. */
    template <bool has_group> static void end(void *arg, const rp_outcome *outcome) noexcept
    {
        auto *self = static_cast<posted *>(arg);
        constexpr bool has_listener = has_group || has_done<F>;
        if (outcome->end == RP_END_PANICKED || (outcome->end == RP_END_FAILED && !has_listener))
            rp_log_failure(self->pool, outcome);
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

template <class G> int post(rp_pool *pool, rp_job job, rp_deadline limit, G &&fn)
{
    using F = std::decay_t<G>;
    using box = posted<F>;
    if constexpr (travels_as_bytes<F> && !has_done<F>) {
        if (!job.group) /* The library reports this job's failure by itself. */
            return detail::send_copy<F>(pool, job, limit, run_copied<F>, std::forward<G>(fn));
    }
    job.done = job.group ? box::template end<true> : box::template end<false>;
    if constexpr (travels_as_bytes<box>) {
        return detail::send_copy(pool, job, limit, box::run, box{F(std::forward<G>(fn)), pool});
    } else {
        std::unique_ptr<box> owned(new box{F(std::forward<G>(fn)), pool});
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
    job.done = submitted<F>::end;
    future = owned->promise.get_future();
    return detail::send_owned(pool, job, limit, std::move(owned));
}

} // namespace rp::detail

#undef RP_DETAIL_TSAN

#endif
