/*
 * How a callable travels to a worker. Nothing here is for programs to use.
 *
 * A callable that can be copied as bytes needs no destructor and no allocation. It goes in the job's pointer
 * if it fits there and the job has no options, which is the plain path, and otherwise by arg_size. Any other
 * callable goes on the heap, and `done` deletes it, because `done` runs once however the job ends. A
 * submitted callable shares its allocation with its future's state.
 */
#ifndef RINGPOOL_SUBMIT_HPP
#define RINGPOOL_SUBMIT_HPP

#include <ringpool/callable.hpp>
#include <ringpool/future.hpp>
#include <ringpool/log.h>
#include <ringpool/result.hpp>
#include <ringpool/submit.h>

#include <cstddef>
#include <cstring>
#include <memory>
#include <new>
#include <optional>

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
    bool has_group;

    static int run(rp_ctx *ctx, void *arg) noexcept
    {
        return detail::call_as_job(static_cast<posted *>(arg)->fn, ctx);
    }

    /* The library prints no line for a job with a `done`, so this asks for one. A group or the callable's own
     * `done` learns of a failure, but not what an exception said. */
    static void end(void *arg, const rp_outcome *outcome) noexcept
    {
        auto *self = static_cast<posted *>(arg);
        bool has_listener = self->has_group || has_done<F>;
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

/* The result of a job whose exception went to its future. */
inline constexpr int thrown_to_future = 1;

/* What every job with a future has. `fn` is destroyed when the job ends, and its memory goes with the state.
 */
template <class F, class T> struct promised : shared_state<T> {
    using future_type = future<T>;

    std::optional<F> fn;

    template <class G> promised(std::in_place_t, G &&source) : fn(std::in_place, std::forward<G>(source))
    {
    }

    /* Calls `step`, and gives its exception to the future. Returns the job's result. */
    template <class Step> int attempt(rp_ctx *ctx, Step step) noexcept
    {
        try {
            step();
            return 0;
        } catch (const std::exception &thrown) {
            this->set_exception(std::current_exception());
            return detail::fail_with(ctx, thrown_to_future, &thrown);
        } catch (...) {
            this->set_exception(std::current_exception());
            return detail::fail_with(ctx, thrown_to_future, nullptr);
        }
    }

    static void end(void *arg, const rp_outcome *outcome) noexcept
    {
        auto *self = static_cast<promised *>(promised::of(arg));
        self->fn.reset();
        self->publish(*outcome);
    }
};

template <class F> struct submitted final : promised<F, value_of<F>> {
    static_assert(!has_done<F>, "a callable with a done() must be posted, not submitted");
    static_assert(!is_task<value_of<F>>, "the task would never run: give it to pool.spawn()");

    using promised<F, value_of<F>>::promised;

    static int run(rp_ctx *ctx, void *arg) noexcept
    {
        auto *self = static_cast<submitted *>(submitted::of(arg));
        return self->attempt(ctx, [self, ctx] {
            self->set_value_from([self, ctx]() -> value_of<F> { return detail::call(*self->fn, ctx); });
        });
    }
};

/* The same for a task, or a callable that returns one. <ringpool/coro.hpp> defines it. */
template <class F> struct spawned;

/* Moves a refused callable back to where it came from, if it was moved from there and that cannot throw. A
 * lambda cannot be assigned to, so it is constructed again in place. */
template <class G, class F>
void give_back([[maybe_unused]] std::remove_reference_t<G> &origin, [[maybe_unused]] F &refused) noexcept
{
    if constexpr (std::is_same_v<G, F> && std::is_nothrow_move_assignable_v<F>) {
        origin = std::move(refused);
    } else if constexpr (std::is_same_v<G, F> && std::is_nothrow_move_constructible_v<F>) {
        origin.F::~F(); // NOLINT(clang-analyzer-cplusplus.Move): a moved-from object may be destroyed.
        ::new (static_cast<void *>(std::addressof(origin))) F(std::move(refused));
    }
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
    bool has_group = job.group != nullptr;
    if constexpr (travels_as_bytes<F> && !has_done<F>) {
        if (!has_group) /* The library reports this job's failure by itself. */
            return detail::send_copy<F>(pool, job, limit, run_copied<F>, std::forward<G>(fn));
    }
    job.done = box::end;
    if constexpr (travels_as_bytes<box>) {
        return detail::send_copy(pool, job, limit, box::run, box{F(std::forward<G>(fn)), pool, has_group});
    } else {
        std::unique_ptr<box> owned(new box{F(std::forward<G>(fn)), pool, has_group});
        job.fn = box::run;
        job.arg = owned.get();
        int result = rp_submit_job(pool, &job, limit);
        if (result == RP_OK)
            static_cast<void>(owned.release());
        else if (result != RP_EALREADY) /* To a post, a merge is a success. */
            detail::give_back<G>(fn, owned->fn);
        return result;
    }
}

template <class G> using future_of = future<value_of<std::decay_t<G>>>;

template <class G> using future_of_task = typename spawned<std::decay_t<G>>::future_type;

/* Box is `submitted` or `spawned`. Returns nothing if `limit` runs out, and throws on any other refusal. */
template <template <class> class Box, class G, class Future = typename Box<std::decay_t<G>>::future_type>
std::optional<Future> submit(rp_pool *pool, rp_job job, std::optional<deadline> limit, G &&fn)
{
    using box = Box<std::decay_t<G>>;
    if (job.idempotent || job.every_ns != 0)
        throw error(RP_EINVAL, "a job with a future runs once: post it to have it retried or repeated");
    auto owned = std::make_unique<box>(std::in_place, std::forward<G>(fn));
    job.fn = box::run;
    job.done = box::end;
    job.arg = owned->latch();
    int result = rp_latch_init(owned->latch());
    if (result == RP_OK)
        result = rp_submit_job(pool, &job, limit ? limit->get() : RP_FOREVER);
    if (result == RP_OK)
        return Future(*owned.release());
    detail::give_back<G>(fn, *owned->fn);
    owned.reset();
    if (limit && !detail::in_time(result))
        return std::nullopt;
    detail::fail(result);
}

} // namespace rp::detail

#endif
