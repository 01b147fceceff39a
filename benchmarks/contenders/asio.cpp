// Boost.Asio: post() to a thread_pool.
#include "contender.h"
#include "mixed.hpp"

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>

// Asio has no groups. This is a count of unfinished jobs, which takes its lock only once somebody waits.
class alignas(128) job_group
{
  public:
    void add()
    {
        count.fetch_add(1, std::memory_order_relaxed); // the post orders it before the job's finish()
    }

    void finish()
    {
        // Pairs with the acquire in wait(), which then sees what the job did.
        if (count.fetch_sub(1, std::memory_order_release) == WAITED_FOR + 1) {
            std::lock_guard lock(mutex);
            finished.notify_one();
        }
    }

    void wait()
    {
        std::unique_lock lock(mutex);
        count.fetch_add(WAITED_FOR, std::memory_order_relaxed);
        finished.wait(lock, [this] { return count.load(std::memory_order_acquire) == WAITED_FOR; });
    }

  private:
    static constexpr uint64_t WAITED_FOR = uint64_t{1} << 63;
    std::atomic<uint64_t> count{0};
    std::mutex mutex;
    std::condition_variable finished;
};

static std::optional<boost::asio::thread_pool> pool;
static job_group groups[BENCH_GROUPS];

void contender_start(unsigned workers, size_t, const char *)
{
    pool.emplace(workers);
}

void contender_submit(void *arg)
{
    boost::asio::post(*pool, [arg] { bench_job(arg); });
}

void contender_submit_mixed(unsigned function, const bench_request *request, unsigned group)
{
    groups[group].add();
    boost::asio::post(*pool, [job = mixed_job(function, request), group] {
        job();
        groups[group].finish();
    });
}

void contender_wait_group(unsigned group)
{
    groups[group].wait();
}

void contender_stop()
{
    pool->join();
    pool.reset();
}
