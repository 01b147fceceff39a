/* submit, and rp::future. */
#include "fixture.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <vector>

TestSuite(futures, .init = arm_watchdog);

Test(futures, a_converted_future_gets_the_value_or_the_exception)
{
    int target = 0;
    rp::pool pool = driven();
    std::future<int> number = pool.submit([] { return 42; });
    auto owned = pool.try_submit([](rp_ctx *ctx) { return std::make_unique<unsigned>(rp_ctx_attempt(ctx)); });
    std::future<int &> reference = pool.submit([&target]() -> int & { return target; });
    std::future<void> nothing = pool.submit([] {}), thrown = pool.submit(boom);
    run_all(pool);
    REQUIRE(number.get() == 42 && *owned->get() == 1 && &reference.get() == &target);
    REQUIRE(CODE_OF(nothing.get()) == RP_OK && MESSAGE_OF(thrown.get()) == "boom" && reports == "boom;");
}

/* Under ThreadSanitizer, this fails if the pool's thread is seen to free an exception that was read here. */
Test(futures, an_exception_may_be_caught_while_its_job_is_still_ending)
{
    rp::pool pool = threaded(2);
    for (int round = 0; round < 100; round++) {
        REQUIRE(MESSAGE_OF(pool.submit(boom).get()) == "boom");
        REQUIRE(MESSAGE_OF(std::future<void>(pool.submit(boom)).get()) == "boom");
        REQUIRE(MESSAGE_OF(pool.submit(boom).share().get()) == "boom");
        rp::token token;
        std::future<void> discarded = pool.submit(rp::options().token(token).not_before(1h), boom);
        token.cancel();
        REQUIRE(CODE_OF(discarded.get()) == RP_ECANCELED);
    }
}

Test(futures, a_future_gives_up_a_value_of_any_kind)
{
    struct alignas(128) aligned {
        int value;
    };
    int target = 0;
    rp::pool pool = driven();
    rp::future<std::unique_ptr<int>> owned = pool.submit([] { return std::make_unique<int>(7); });
    rp::future<int &> reference = pool.submit([&target]() -> int & { return target; });
    rp::future<const int &> constant = pool.submit([&target]() -> const int & { return target; });
    rp::future<aligned> wide = pool.submit([] { return aligned{8}; });
    rp::future<std::error_code> code = pool.submit([] { return std::make_error_code(std::errc::io_error); });
    rp::future<void> nothing = pool.submit([] {});
    run_all(pool);
    REQUIRE(*owned.get() == 7 && &reference.get() == &target && &constant.get() == &target);
    REQUIRE(wide.get().value == 8 && code.get() == std::errc::io_error && CODE_OF(nothing.get()) == RP_OK);
    REQUIRE(reports.empty());
}

Test(futures, a_future_is_valid_until_it_is_moved_from_or_gives_up_its_result)
{
    static_assert(std::is_nothrow_move_assignable_v<rp::future<int>>);
    static_assert(!std::is_copy_constructible_v<rp::future<int>>);
    static_assert(!std::is_convertible_v<rp::future<int> &, std::future<int>>);
    const std::string no_state = std::future_error(std::future_errc::no_state).what();
    rp::pool pool = threaded(1);
    rp::future<void> first = pool.submit([] {}), second;
    REQUIRE(first.valid() && !second.valid());
    std::swap(first, second);
    REQUIRE(MESSAGE_OF(first.get()) == no_state && MESSAGE_OF(first.wait_for(0s)) == no_state);
    REQUIRE(!first.share().valid() && !std::future<void>(std::move(first)).valid());
    second.wait();
    REQUIRE(second.valid() && CODE_OF(second.get()) == RP_OK && !second.valid());
    second = pool.submit(boom);
    REQUIRE(MESSAGE_OF(second.get()) == "boom" && !second.valid());
}

Test(futures, a_timed_wait_ends_at_its_time_or_with_the_job)
{
    using namespace std::chrono;
    rp::pool pool = threaded(1);
    REQUIRE(pool.pause());
    const rp::future<void> future = pool.submit([] {});
    auto later = steady_clock::now() + 2ms;
    REQUIRE(future.wait_for(2ms) == std::future_status::timeout && steady_clock::now() >= later);
    REQUIRE(future.wait_until(time_point<system_clock, hours>::min()) == std::future_status::timeout);
    pool.resume();
    REQUIRE(future.wait_for(hours::max()) == std::future_status::ready);
    REQUIRE(future.wait_for(-1s) == std::future_status::ready);
    REQUIRE(future.wait_until(system_clock::time_point::min()) == std::future_status::ready);
}

namespace
{

struct half_speed_clock {
    using duration = std::chrono::nanoseconds;
    using rep = duration::rep;
    using period = duration::period;
    using time_point = std::chrono::time_point<half_speed_clock>;

    static time_point now()
    {
        return time_point(duration(now_ns() / 2));
    }
};

} // namespace

Test(futures, a_wait_until_follows_the_clock_that_it_was_given)
{
    rp::pool pool = driven();
    rp::future<void> future = pool.submit([] {});
    auto when = half_speed_clock::now() + 5ms;
    REQUIRE(future.wait_until(when) == std::future_status::timeout && half_speed_clock::now() >= when);
}

Test(futures, a_future_converts_wherever_a_standard_one_was_accepted)
{
    auto one = [] { return 1; };
    rp::pool pool = driven();
    std::vector<std::future<int>> unique;
    unique.push_back(pool.submit(one));
    unique.emplace_back(pool.submit(one));
    unique.emplace_back() = pool.submit(one);
    std::optional<std::future<int>> tried = pool.try_submit(one);
    unique.push_back(std::move(tried.value()));
    std::vector<std::shared_future<int>> shared;
    shared.push_back(pool.submit(one));
    shared.emplace_back(pool.submit(one));
    shared.emplace_back() = pool.submit(one);
    shared.push_back(pool.submit(one).share());
    std::shared_future<int> braced{pool.submit(one)};
    REQUIRE(braced.wait_for(0s) == std::future_status::timeout);
    run_all(pool);
    for (std::size_t i = 0; i < 4; i++)
        REQUIRE(unique[i].get() == 1 && shared[i].get() == 1);
    REQUIRE(braced.get() == 1);
}

Test(futures, a_future_that_was_ready_is_ready_when_converted)
{
    rp::pool pool = threaded(1);
    for (int round = 0; round < 1000; round++) {
        rp::future<int> future = pool.submit([round] { return round; });
        future.wait();
        std::shared_future<int> converted = future.share();
        REQUIRE(!future.valid() && converted.wait_for(0s) == std::future_status::ready);
        REQUIRE(converted.get() == round);
    }
}

Test(futures, a_value_whose_move_throws_becomes_that_exception)
{
    static bool is_armed;
    struct fragile {
        fragile() = default;
        fragile(const fragile &)
        {
            if (is_armed)
                boom();
        }
    };
    auto make = [] { return fragile(); };
    rp::pool pool = driven();
    rp::future<fragile> taken = pool.submit(make), converted = pool.submit(make);
    run_all(pool);
    is_armed = true;
    rp::future<fragile> stored = pool.submit(make);
    run_all(pool);
    REQUIRE(MESSAGE_OF(taken.get()) == "boom" && MESSAGE_OF(stored.get()) == "boom");
    REQUIRE(MESSAGE_OF(converted.share().get()) == "boom");
}

Test(futures, a_submit_takes_one_allocation)
{
    rp::pool pool = driven();
    allocations = 0;
    rp::future<int> future = pool.submit([state = tracked()] { return 42; });
    run_all(pool);
    REQUIRE(future.get() == 42 && allocations == 1);
}

Test(futures, a_callable_is_destroyed_before_its_future_is_ready)
{
    static int early;
    auto looks_at = [](auto &future) {
        auto look = [&future](void *) {
            early += future.wait_for(0s) == std::future_status::ready ? 100 : 1;
        };
        return std::shared_ptr<void>(nullptr, look);
    };
    rp::pool pool = driven();
    rp::future<void> returned, thrown, discarded;
    std::future<void> converted;
    returned = pool.submit([capture = looks_at(returned)] {});
    thrown = pool.submit([capture = looks_at(thrown)] { boom(); });
    converted = pool.submit([capture = looks_at(converted)] {});
    run_all(pool);
    discarded = pool.submit([capture = looks_at(discarded)] {});
    REQUIRE(pool.stop() && early == 4);

    pool = threaded(2);
    for (int round = 0; round < 1000; round++) {
        pool.submit([state = tracked()] {}).get();
        REQUIRE(tracked::alive == 0);
    }
}

Test(futures, a_dropped_future_neither_waits_nor_cancels_nor_leaks)
{
    int calls = 0;
    auto make = [&calls] {
        calls++;
        return tracked();
    };
    rp::pool pool = driven();
    static_cast<void>(pool.submit(make));
    static_cast<void>(pool.submit(make).share());
    rp::future<tracked> kept = pool.submit(make);
    run_all(pool);
    REQUIRE(calls == 3 && tracked::alive == 1);
    kept = {};
    REQUIRE(tracked::alive == 0);
}

Test(futures, a_future_may_be_dropped_or_converted_while_its_job_ends)
{
    rp::pool pool = threaded(1);
    for (int round = 0; round < 900; round++) {
        std::atomic<bool> is_returning{false};
        rp::future<tracked> future = pool.submit([&is_returning] {
            is_returning = true;
            return tracked();
        });
        for (int spins = 0; !is_returning && spins < 100000; spins++) {
        }
        if (round % 3 == 0) {
            future.wait();
            future = {};
            REQUIRE(tracked::alive == 0);
        } else if (round % 3 == 1) {
            std::future<tracked>(std::move(future)).get();
        }
        future = {};
        pool.wait();
        REQUIRE(tracked::alive == 0);
    }
}

Test(futures, a_future_outlives_its_pool)
{
    rp::future<int> future = threaded(1).submit([] { return 42; });
    REQUIRE(future.get() == 42);
}

Test(futures, an_exception_fails_the_job_and_its_group)
{
    int calls = 0;
    rp::pool pool = driven(0, [](void *, const rp_outcome *outcome) {
        if (outcome->end == RP_END_FAILED && outcome->result == 1)
            record(nullptr, outcome);
    });
    rp::group group(RP_CANCEL_ON_FAILURE);
    rp::future<void> thrown = pool.submit(rp::options().group(group), boom);
    rp::future<int> sibling = pool.submit(rp::options().group(group), job{&calls});
    rp::future<void> number = pool.submit([] { throw 5; });
    run_all(pool);
    REQUIRE(group.result() == 1 && calls == 0 && CODE_OF(sibling.get()) == RP_ECANCELED);
    REQUIRE(reports == "boom;an exception that is not a std::exception;");
    REQUIRE(pool.stats().failed == 3 && pool.stats().panics == 0 && MESSAGE_OF(thrown.get()) == "boom");
    try {
        number.get();
    } catch (int value) {
        calls = value;
    }
    REQUIRE(calls == 5);
}

Test(futures, a_panic_reaches_the_future_as_an_error)
{
    rp::pool pool = driven();
    rp::future<int> future = pool.submit([](rp_ctx *ctx) -> int { rp_ctx_panic(ctx, "lost"); });
    run_all(pool);
    REQUIRE(thrown_by([&future] { future.get(); }) == std::make_pair(int{RP_EPANIC}, std::string("lost")));
}

Test(futures, a_forked_child_cannot_wait_for_one_that_was_not_ready)
{
    rp::pool pool = driven();
    auto ready = pool.submit([] { return 1; });
    run_all(pool);
    auto inherited = pool.submit([] { return 2; });
    pid_t child = fork();
    if (child == 0) {
        arm_watchdog();
        REQUIRE(CODE_OF(inherited.get()) == RP_EFORKED && inherited.valid());
        REQUIRE(CODE_OF(inherited.wait_for(1h)) == RP_EFORKED);
        REQUIRE(CODE_OF(inherited.share()) == RP_EFORKED);
        REQUIRE(ready.get() == 1);
        inherited = {};
        rp::pool own = driven();
        auto fresh = own.submit([] { return 3; });
        REQUIRE(fresh.wait_for(0s) == std::future_status::timeout);
        run_all(own);
        REQUIRE(fresh.get() == 3);
        _exit(0);
    }
    int status = -1;
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    run_all(pool);
    REQUIRE(inherited.get() == 2);
}

Test(futures, come_from_a_pool_in_any_idle_mode)
{
    for (rp_idle mode : {RP_IDLE_BALANCED, RP_IDLE_LOW_LATENCY, RP_IDLE_LOW_CPU}) {
        rp_config config{};
        config.idle = mode;
        rp::pool pool(config);
        for (int i = 0; i < 100; i++)
            REQUIRE(pool.submit([i] { return i; }).get() == i);
    }
}
