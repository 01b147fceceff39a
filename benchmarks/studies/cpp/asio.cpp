// Boost.Asio's thread_pool, which has no bound.
#include "calls.h"

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

#include <future>

static boost::asio::thread_pool pool(WORKERS);

template <class F> static void post(F fn)
{
    boost::asio::post(pool, std::move(fn));
}

// As for oneTBB, the job carries a std::promise.
template <class F> static auto submit(F fn)
{
    std::promise<uintptr_t> promise;
    auto future = promise.get_future();
    post([fn, promise = std::move(promise)]() mutable { promise.set_value(fn()); });
    return future;
}

#include "calls.hpp"
