// Boost.Asio: post() to a thread_pool.
#include "contender.h"

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

#include <optional>

static std::optional<boost::asio::thread_pool> pool;

void contender_start(unsigned workers, size_t, const char *)
{
    pool.emplace(workers);
}

void contender_submit(void *arg)
{
    boost::asio::post(*pool, [arg] { bench_job(arg); });
}

void contender_stop()
{
    pool->join();
    pool.reset();
}
