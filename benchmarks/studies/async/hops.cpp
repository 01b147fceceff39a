// Boost.Asio's coroutines, which hop from job to job on two threads. Those are a ringpool's if ON_RINGPOOL is
// defined, and otherwise an asio::thread_pool's.
#ifdef __clang__ // Boost 1.74 looks for clang's coroutines only in <experimental/coroutine>.
#define BOOST_ASIO_HAS_CO_AWAIT 1
#define BOOST_ASIO_HAS_STD_COROUTINE 1
#endif

#include "hops.h"

#include <utility> // Boost 1.74 uses it without including it.

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>

#ifdef ON_RINGPOOL
#include <ringpool/asio.hpp>
#endif

namespace asio = boost::asio;

template <class Executor> static asio::awaitable<void> hop(Executor executor, size_t hops, size_t &made)
{
    size_t count = 0;
    for (; count < hops; count++)
        co_await asio::post(executor, asio::use_awaitable);
    made = count;
}

void run_coroutines(size_t count, size_t hops, [[maybe_unused]] size_t capacity, size_t *made)
{
#ifdef ON_RINGPOOL
    rp_config config{};
    config.workers = HOP_THREADS;
    config.capacity = capacity;
    rp::pool pool(config);
    rp::asio_executor executor(pool);
#else
    asio::thread_pool pool(HOP_THREADS);
    auto executor = pool.get_executor();
#endif
    for (size_t i = 0; i < count; i++)
        asio::co_spawn(executor, hop(executor, hops, made[i]), asio::detached);
    pool.wait();
}
