/*
 * Batches of typed items. Each item is a job of its own, as in <ringpool/submit.h>, and the function gets
 * many at once. Several workers may call it at the same time, unless the pool is a child with one worker.
 *
 * The function takes an rp::batch_span<T>, after an optional rp_ctx *. Its return value and its exception
 * mean what they do for a posted callable, and go to every job of the batch.
 *
 *     rp::batch<std::string> log(disk, "append", [&](rp::batch_span<std::string> lines) {
 *         for (std::string &line : lines)
 *             file.write(line);
 *         file.sync();
 *     });
 *     log.submit("hello\n").get(); // it is on the disk
 */
#ifndef RINGPOOL_BATCH_HPP
#define RINGPOOL_BATCH_HPP

#include <ringpool/pool.hpp>
#include <ringpool/work.h>

#include <cstddef>
#include <iterator>
#include <memory>
#include <string>

namespace rp
{
namespace detail
{

/* One job of a batch. It shares the function, which may therefore outlive its rp::batch. */
template <class T> struct batched final : shared_state<void> {
    std::optional<T> item;
    std::shared_ptr<void> function;
    rp_pool *unheard_in = nullptr; /* the pool, if neither a future nor a group learns of a failure */

    static batched *of(void *arg) noexcept
    {
        return static_cast<batched *>(shared_state::of(arg));
    }

    static void end(void *arg, const rp_outcome *outcome) noexcept
    {
        batched *self = of(arg);
        if (self->unheard_in && (outcome->end == RP_END_FAILED || outcome->end == RP_END_PANICKED))
            rp_log_failure(self->unheard_in, outcome);
        self->item.reset();
        self->function.reset();
        self->publish(*outcome);
    }
};

} // namespace detail

/* The items of one call, in order. They may be changed or moved from, but a retry gets the same object. They
 * are not next to each other in memory. */
template <class T> class batch_span
{
  public:
    class iterator
    {
      public:
        using iterator_category = std::forward_iterator_tag;
        using value_type = T;
        using difference_type = std::ptrdiff_t;
        using pointer = T *;
        using reference = T &;

        iterator() noexcept = default;

        explicit iterator(void *const *arg) noexcept : arg_(arg)
        {
        }

        T &operator*() const noexcept
        {
            return *detail::batched<T>::of(*arg_)->item;
        }

        T *operator->() const noexcept
        {
            return std::addressof(**this);
        }

        iterator &operator++() noexcept
        {
            ++arg_;
            return *this;
        }

        iterator operator++(int) noexcept
        {
            return iterator(arg_++);
        }

        bool operator==(const iterator &other) const noexcept
        {
            return arg_ == other.arg_;
        }

        bool operator!=(const iterator &other) const noexcept
        {
            return arg_ != other.arg_;
        }

      private:
        void *const *arg_ = nullptr;
    };

    /* Not for programs to use. */
    batch_span(void *const *args, int *results, std::size_t count) noexcept
        : args_(args), results_(results), count_(count)
    {
    }

    /* At least 1. */
    std::size_t size() const noexcept
    {
        return count_;
    }

    T &operator[](std::size_t index) const noexcept
    {
        return *iterator(args_ + index);
    }

    iterator begin() const noexcept
    {
        return iterator(args_);
    }

    iterator end() const noexcept
    {
        return iterator(args_ + count_);
    }

    /* Gives one job a result of its own, in place of the function's. */
    void fail(std::size_t index, int result) const noexcept
    {
        results_[index] = result;
    }

  private:
    void *const *args_;
    int *results_;
    std::size_t count_;
};

/*
 * A registered batch function. Destroying it unregisters the name and waits for its jobs, so declare it after
 * whatever the function refers to. Where that wait could never end, as in one of those jobs, it returns at
 * once and the name stays taken. It may outlive its pool. Jobs of that name must be submitted only through
 * it.
 */
template <class T> class batch
{
  public:
    /* `max_batch` and `linger` are as in rp_definition. Throws rp::error. */
    template <class F>
    batch(const pool &owner, std::string name, F &&fn, std::size_t max_batch = 0, detail::wide_ns linger = {})
        : name_(std::move(name)), function_(std::make_shared<std::decay_t<F>>(std::forward<F>(fn)))
    {
        rp_definition definition{};
        definition.batch = run<std::decay_t<F>>;
        definition.done = job::end;
        definition.max_batch = max_batch;
        definition.linger_ns = detail::to_ns(linger);
        detail::check(rp_register(owner.get(), name_.c_str(), &definition));
        pool_ = owner.get();
        rp_pool_retain(pool_);
    }

    batch(const batch &) = delete;
    batch &operator=(const batch &) = delete;

    ~batch()
    {
        rp_unregister(pool_, name_.c_str(), RP_FOREVER);
        rp_pool_release(pool_);
    }

    /* These are as in rp::pool, with an item in place of a callable. A future is ready when its job has
     * ended, and holds an rp::error if that did not succeed. */
    template <class U = T> void post(U &&item)
    {
        post(options(), std::forward<U>(item));
    }

    template <class U = T> void post(const options &how, U &&item)
    {
        detail::check(send(forever, how, std::forward<U>(item), nullptr));
    }

    template <class U = T> [[nodiscard]] bool try_post(deadline limit, const options &how, U &&item)
    {
        return detail::in_time(send(limit, how, std::forward<U>(item), nullptr));
    }

    template <class U = T> [[nodiscard]] future<void> submit(U &&item)
    {
        return submit(options(), std::forward<U>(item));
    }

    template <class U = T> [[nodiscard]] future<void> submit(const options &how, U &&item)
    {
        future<void> accepted;
        detail::check(send(forever, how, std::forward<U>(item), &accepted));
        return accepted;
    }

    template <class U = T>
    [[nodiscard]] std::optional<future<void>> try_submit(deadline limit, const options &how, U &&item)
    {
        future<void> accepted;
        if (!detail::in_time(send(limit, how, std::forward<U>(item), &accepted)))
            return std::nullopt;
        return accepted;
    }

  private:
    using job = detail::batched<T>;

    template <class F>
    static int run(rp_ctx *ctx, void *const *args, int *results, std::size_t count) noexcept
    {
        F &fn = *static_cast<F *>(job::of(args[0])->function.get());
        return detail::call_as_job(fn, ctx, batch_span<T>(args, results, count));
    }

    /* A post is a submit whose future is dropped at once, so it gives null for `accepted`. */
    template <class U> int send(deadline limit, const options &how, U &&item, future<void> *accepted)
    {
        rp_job request = how.get();
        auto owned = std::make_unique<job>();
        owned->item.emplace(std::forward<U>(item));
        owned->function = function_;
        owned->unheard_in = accepted || request.group ? nullptr : pool_;
        request.name = name_.c_str();
        request.arg = owned->latch();
        int result = rp_latch_init(owned->latch());
        if (result == RP_OK)
            result = rp_submit_job(pool_, &request, limit.get());
        if (result == RP_EALREADY && !accepted)
            return RP_OK;
        if (result != RP_OK)
            detail::give_back<U>(item, *owned->item);
        else if (accepted)
            *accepted = future<void>(*owned.release());
        else
            owned.release()->release();
        return result;
    }

    rp_pool *pool_ = nullptr;
    std::string name_;
    std::shared_ptr<void> function_;
};

} // namespace rp

#endif
