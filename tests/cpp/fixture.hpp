/* What the C++ tests share. Most use a caller-driven pool, on which a job runs only when the test says. */
#ifndef TESTS_CPP_FIXTURE_HPP
#define TESTS_CPP_FIXTURE_HPP

#include <ringpool/ringpool.hpp>

extern "C" {
#include "support/watchdog.h"
}

#include <criterion/criterion.h>

#include <atomic>
#include <climits>
#include <string>

using namespace std::chrono_literals;

/* Counts this thread's calls of operator new. */
inline thread_local unsigned allocations;

/* Counts the objects that own its state, so a leak and a second destruction both show. */
class tracked
{
  public:
    static inline std::atomic<int> alive;

    tracked() noexcept
    {
        alive++;
    }

    tracked(tracked &&other) noexcept : owner_(std::exchange(other.owner_, false))
    {
    }

    ~tracked()
    {
        alive -= owner_;
    }

  private:
    bool owner_ = true;
};

struct job {
    int *calls;
    int result = 0;
    tracked state{};

    int operator()() const
    {
        ++*calls;
        return result;
    }
};

inline std::string reports;

inline void record(void *, const rp_outcome *outcome)
{
    reports += outcome->end == RP_END_PANICKED ? "panic " : "";
    reports += outcome->message ? outcome->message : std::to_string(outcome->result);
    reports += ';';
}

inline rp::pool driven(std::size_t capacity = 0, decltype(rp_config::report) report = record)
{
    rp_config config{};
    config.name = "cpp";
    config.caller_driven = true;
    config.capacity = capacity;
    config.report = report;
    return rp::pool(config);
}

inline rp::pool threaded(unsigned workers, decltype(rp_config::report) report = record)
{
    rp_config config{};
    config.workers = workers;
    config.report = report;
    return rp::pool(config);
}

inline void run_all(rp::pool &pool)
{
    while (!pool.wait(rp::no_wait))
        REQUIRE(rp_pool_run(pool.get(), INT_MAX, RP_FOREVER) >= 0);
}

/* These give what the statement throws, or RP_OK and nothing. */
#define CODE_OF(...) thrown_by([&] { __VA_ARGS__; }).first
#define MESSAGE_OF(...) thrown_by([&] { __VA_ARGS__; }).second

template <class F> std::pair<int, std::string> thrown_by(F statement)
{
    try {
        statement();
    } catch (const rp::error &error) {
        return {error.code(), error.what()};
    } catch (const std::exception &error) {
        return {1, error.what()};
    }
    return {RP_OK, ""};
}

inline void boom()
{
    throw std::runtime_error("boom");
}

inline int64_t ns_of(rp::deadline deadline)
{
    return deadline.get().ns;
}

inline void arm_watchdog()
{
    watchdog_arm(2 * PATIENCE_MS / 1000);
}

#endif
