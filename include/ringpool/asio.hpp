/*
 * An executor for Asio: post, strands, timers, sockets and co_spawn. Include this after standalone Asio or
 * Boost.Asio, of version 1.18 (Boost 1.74) or later. If both come before it, it serves the standalone one.
 *
 * Each handler is a continuation, so a full pool never refuses it. Its exception is a panic, as for
 * rp::pool::post. Asio's outstanding work holds a drain open, takes no room, and does not hold up a stop or
 * cancel. After those, or once the pool is gone, handlers are destroyed without running, and nothing throws.
 *
 * The executors of one pool are equal, and share an execution context with one thread that waits for I/O.
 * They may outlive the pool, and so may strands, timers and sockets. Destroying the pool destroys the
 * handlers that still wait in those, so as for an io_context, no other thread may use them meanwhile.
 *
 *     rp::asio_executor executor(pool);
 *     asio::co_spawn(asio::make_strand(executor), serve(std::move(socket)), asio::detached);
 */
#ifndef RINGPOOL_ASIO_HPP
#define RINGPOOL_ASIO_HPP

/* The inner namespace lets one program use both kinds of Asio, in different files. */
#if defined(ASIO_DETAIL_CONFIG_HPP)
#include <asio/execution.hpp>
#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <asio/strand.hpp>
#define RP_DETAIL_ASIO ::asio
#define RP_DETAIL_FOR_ASIO for_standalone_asio
#elif defined(BOOST_ASIO_DETAIL_CONFIG_HPP)
#include <boost/asio/execution.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/strand.hpp>
#define RP_DETAIL_ASIO ::boost::asio
#define RP_DETAIL_FOR_ASIO for_boost_asio
#else
#error "include <asio.hpp> or <boost/asio.hpp> before <ringpool/asio.hpp>"
#endif

#include <ringpool/ringpool.hpp>

#include <atomic>
#include <cstdint>
#include <future>
#include <new>
#include <optional>
#include <thread>
#include <utility>

namespace rp
{
inline namespace RP_DETAIL_FOR_ASIO
{
/* Nothing in this namespace is for programs to use. */
namespace asio_detail
{

namespace net = RP_DETAIL_ASIO;

/* What the executors of one pool share. Each of them has a reference to it, and so has the pool. */
class context final : public net::io_context, rp_attachment
{
  public:
    /* Gives a new reference. */
    static context *of(rp_pool *pool)
    {
        rp_attachment *found = nullptr;
        detail::check(rp_pool_attach(pool, make, &found));
        auto *self = static_cast<context *>(found);
        self->count(1, 0);
        return self;
    }

    rp_pool *pool() const noexcept
    {
        return pool_;
    }

    /* Counts executors, and those of them that are outstanding work, in or out. It is out of line since a
     * stackful coroutine may change threads, and the compiler would keep the address of `deferred`. */
    [[gnu::noinline]] void count(std::int64_t references, std::int64_t outstanding) noexcept
    {
        if (deferred.owner != this)
            return apply(references, outstanding);
        deferred.references += references;
        deferred.outstanding += outstanding;
    }

    /* A handler as a posted callable. It hides the handler's result and members, which would mean something.
     */
    template <class F> struct job {
        context *owner;
        std::optional<F> handler;

        void operator()()
        {
            deferral scope(owner);
            std::move (*handler)();
            handler.reset();
        }
    };

  private:
    /* The pool's own reference counts as this many, so that deferred ones are never missed while it lasts. */
    static constexpr std::int64_t pool_references = INT64_MAX / 2;

    struct counts {
        context *owner;
        std::int64_t references, outstanding;
    };

    static inline thread_local counts deferred{};

    /* Asio copies its executor many times for each handler, and the changes mostly cancel out. So a handler
     * makes them all at its end, which spares a coroutine's hop every write to a shared count. Until then,
     * its job keeps the pool alive and a drain open. */
    class deferral
    {
      public:
        explicit deferral(context *owner) noexcept : outer_(std::exchange(deferred, {owner, 0, 0}))
        {
        }

        deferral(const deferral &) = delete;
        deferral &operator=(const deferral &) = delete;

        ~deferral()
        {
            counts made = std::exchange(deferred, outer_);
            made.owner->apply(made.references, made.outstanding);
        }

      private:
        counts outer_;
    };

    void apply(std::int64_t references, std::int64_t outstanding) noexcept
    {
        for (; outstanding > 0; outstanding--)
            rp_pool_begin_work(pool_);
        for (; outstanding < 0; outstanding++)
            rp_pool_end_work(pool_);
        /* Each release pairs with the acquire of the last change, which destroys the context. */
        if (references != 0 && references_.fetch_add(references, std::memory_order_acq_rel) == -references)
            finish();
    }

    explicit context(rp_pool *pool) : rp_attachment{detach, nullptr, nullptr}, pool_(pool)
    {
        net::detail::signal_blocker
            blocked; /* Like a worker, the thread must not take the program's signals. */
        thread_ = std::thread([this] {
            run();
            if (is_orphan_)
                delete this;
        });
        rp_pool_retain(pool_);
    }

    ~context()
    {
        rp_pool_release(pool_);
    }

    static rp_attachment *make(rp_pool *pool) noexcept
    {
        try {
            return new context(pool);
        } catch (...) { /* Memory or threads ran out. */
            return nullptr;
        }
    }

    /* The I/O thread destroys the handlers that the pool refuses, and one may own an executor or the pool. */
    bool is_io_thread() noexcept
    {
        return get_executor().running_in_this_thread();
    }

    [[gnu::noinline]] void finish() noexcept
    {
        stop();
        if (is_io_thread()) {
            is_orphan_ = true;
            thread_.detach();
        } else {
            thread_.join();
            delete this;
        }
    }

    /*
     * A handler that waits in a strand, or for I/O, often owns what it waits in, so nothing else would
     * destroy it. The I/O thread does that, so that no reactor is running meanwhile. After a drain no
     * operation is left, so timers and sockets are spared: the threads that ended the last work may still be
     * closing them.
     */
    void drop_handlers(bool has_work)
    {
        using strands = net::detail::strand_executor_service;
        if (has_work)
            shutdown();
        else if (net::has_service<strands>(*this))
            net::use_service<strands>(static_cast<net::execution_context &>(*this)).shutdown();
    }

    /* It gives up the pool's reference. */
    static void detach(rp_attachment *attachment, bool has_work) noexcept
    {
        auto *self = static_cast<context *>(attachment);
        if (self->is_io_thread()) {
            net::post(self->get_executor(), [self, has_work] {
                self->drop_handlers(has_work);
                self->apply(-pool_references, 0);
            });
            return;
        }
        std::packaged_task<void()> drop([self, has_work] { self->drop_handlers(has_work); });
        std::future<void> dropped = drop.get_future();
        net::post(self->get_executor(), [drop = std::move(drop)]() mutable { drop(); });
        dropped.wait();
        self->apply(-pool_references, 0);
    }

    rp_pool *pool_;
    std::decay_t<decltype(net::require(std::declval<executor_type>(),
                                       net::execution::outstanding_work.tracked))>
        keeps_running_ = net::require(get_executor(), net::execution::outstanding_work.tracked);
    std::thread thread_;
    bool is_orphan_ = false; /* The I/O thread dropped the last reference, and must delete the context. */
    std::atomic<std::int64_t> references_{pool_references};
};

} // namespace asio_detail

class asio_executor
{
    using blocking = asio_detail::net::execution::blocking_t;
    using work = asio_detail::net::execution::outstanding_work_t;

  public:
    /* The pool must not have been destroyed. Throws rp::error(RP_ENOMEM) if the I/O thread cannot start. */
    explicit asio_executor(rp_pool *handle) : context_(asio_detail::context::of(handle))
    {
    }

    explicit asio_executor(const pool &owner) : asio_executor(owner.get())
    {
    }

    asio_executor(const asio_executor &other) noexcept
        : asio_executor(other, other.is_work_, other.never_blocks_)
    {
    }

    /* An executor that was moved from may only be destroyed or assigned to. */
    asio_executor(asio_executor &&other) noexcept
        : context_(std::exchange(other.context_, nullptr)), is_work_(other.is_work_),
          never_blocks_(other.never_blocks_)
    {
    }

    asio_executor &operator=(asio_executor other) noexcept
    {
        std::swap(context_, other.context_);
        std::swap(is_work_, other.is_work_);
        std::swap(never_blocks_, other.never_blocks_);
        return *this;
    }

    ~asio_executor()
    {
        if (context_)
            context_->count(-1, is_work_ ? -1 : 0);
    }

    friend bool operator==(const asio_executor &left, const asio_executor &right) noexcept
    {
        return left.context_ == right.context_;
    }

    friend bool operator!=(const asio_executor &left, const asio_executor &right) noexcept
    {
        return left.context_ != right.context_;
    }

    /* Whether this thread is in one of the pool's jobs, where asio::dispatch calls a handler at once. */
    bool running_in_this_thread() const noexcept
    {
        rp_ctx *ctx = rp_ctx_current();
        return ctx && rp_ctx_pool(ctx) == context_->pool();
    }

    /* The rest is what Asio calls. This throws std::bad_alloc if memory runs out. */
    template <class F> void execute(F &&handler) const
    {
        using stored = std::decay_t<F>;
        if (!never_blocks_ && running_in_this_thread()) {
            stored taken(std::forward<F>(handler));
            std::move(taken)();
            return;
        }
        rp_job job{};
        job.continuation = true;
        if (detail::post(context_->pool(), job, RP_FOREVER,
                         asio_detail::context::job<stored>{
                             context_, std::optional<stored>(std::in_place, std::forward<F>(handler))}) ==
            RP_ENOMEM)
            throw std::bad_alloc();
    }

    asio_detail::net::execution_context &query(asio_detail::net::execution::context_t) const noexcept
    {
        return *context_;
    }

    blocking query(blocking) const noexcept
    {
        return never_blocks_ ? blocking(blocking::never) : blocking(blocking::possibly);
    }

    work query(work) const noexcept
    {
        return is_work_ ? work(work::tracked) : work(work::untracked);
    }

    asio_executor require(blocking::never_t) const noexcept
    {
        return {*this, is_work_, true};
    }

    asio_executor require(blocking::possibly_t) const noexcept
    {
        return {*this, is_work_, false};
    }

    asio_executor require(work::tracked_t) const noexcept
    {
        return {*this, true, never_blocks_};
    }

    asio_executor require(work::untracked_t) const noexcept
    {
        return {*this, false, never_blocks_};
    }

  private:
    asio_executor(const asio_executor &other, bool is_work, bool never_blocks) noexcept
        : context_(other.context_), is_work_(is_work), never_blocks_(never_blocks)
    {
        if (context_)
            context_->count(1, is_work_ ? 1 : 0);
    }

    asio_detail::context *context_;
    bool is_work_ = false;
    bool never_blocks_ = false;
};

} // namespace RP_DETAIL_FOR_ASIO
} // namespace rp

#undef RP_DETAIL_ASIO
#undef RP_DETAIL_FOR_ASIO

#endif
