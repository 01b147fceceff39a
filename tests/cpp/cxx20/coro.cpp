/* Coroutines: a spawned task is one job, whatever it awaits. */
#include "../fixture.hpp"

#include <ringpool/coro.hpp>

#include <thread>
#include <vector>

TestSuite(coro, .init = arm_watchdog);

/* A test's own function has C linkage, where gcc 12 gives the parts of a coroutine lambda one symbol. */
#define CORO_TEST(name) \
    static void name(); \
    Test(coro, name)    \
    {                   \
        name();         \
    }                   \
    static void name()

/* Runs whatever can run without waiting. */
static void run_ready(rp::pool &pool)
{
    while (rp_pool_run(pool.get(), INT_MAX, RP_NO_WAIT) >= 0)
        continue;
}

template <class T> static bool is_ready(const rp::future<T> &future)
{
    return future.wait_for(0s) == std::future_status::ready;
}

/* Waits until the test calls the resumer that it leaves in `out`. */
template <class T> static rp::task<T> parked(rp::resumer<T> &out, tracked = {})
{
    co_return co_await rp::callback<T>([&out](auto resume) { out = std::move(resume); });
}

static rp::task<int> counted(int &calls, tracked = {})
{
    co_return ++calls;
}

static rp::task<> sleeping(rp::deadline until, tracked = {})
{
    co_await rp::sleep(until);
}

template <class T, class Awaited> static rp::task<T> awaiting(Awaited &awaited)
{
    co_return co_await awaited;
}

CORO_TEST(a_task_is_lazy_and_goes_before_its_future_is_ready)
{
    int calls = 0;
    rp::pool pool = threaded(2);
    static_cast<void>(counted(calls));
    REQUIRE(calls == 0 && tracked::alive == 0);
    for (int round = 1; round <= 200; round++)
        REQUIRE(pool.spawn(counted(calls)).get() == round && tracked::alive == 0);
}

CORO_TEST(values_of_every_kind_come_back)
{
    int target = 0;
    rp::pool pool = threaded(1);
    auto owned = []() -> rp::task<std::unique_ptr<int>> { co_return std::make_unique<int>(7); };
    auto reference = [&target]() -> rp::task<int &> { co_return target; };
    auto braces = []() -> rp::task<std::pair<int, int>> { co_return {1, 2}; };
    REQUIRE(*pool.spawn(owned).get() == 7 && &pool.spawn(reference).get() == &target);
    auto nested = [&]() -> rp::task<int> {
        int &same = co_await reference();
        same = *co_await owned();
        co_return (co_await braces()).second;
    };
    REQUIRE(pool.spawn(nested).get() == 2 && target == 7);
}

CORO_TEST(a_spawned_lambda_keeps_its_captures)
{
    rp::pool pool = driven();
    rp::future<int> result =
        pool.spawn([owned = std::make_unique<int>(5), state = tracked()]() -> rp::task<int> {
            co_await rp::sleep(0s);
            co_return *owned;
        });
    run_all(pool);
    REQUIRE(tracked::alive == 0 && result.get() == 5);
}

static rp::task<int> nest(int depth)
{
    if (depth == 0)
        co_return 0;
    co_return 1 + co_await nest(depth - 1);
}

CORO_TEST(awaiting_tasks_uses_no_stack)
{
    constexpr int many = 20000;
    int calls = 0;
    rp_config config{};
    config.workers = 1;
    config.stack_size = 1 << 18;
    rp::pool pool(config);
    auto loop = [&calls]() -> rp::task<> {
        while (calls < many)
            co_await counted(calls);
    };
    pool.spawn(loop).get();
    REQUIRE(pool.spawn(nest(many)).get() == many && calls == many && tracked::alive == 0);
}

CORO_TEST(an_exception_reaches_the_awaiter_and_then_the_future_and_fails_the_job)
{
    rp::pool pool = driven();
    auto thrower = []() -> rp::task<> {
        co_await rp::sleep(0s);
        boom();
    };
    auto catcher = [&]() -> rp::task<std::string> {
        try {
            co_await thrower();
        } catch (const std::exception &thrown) {
            co_return thrown.what();
        }
        co_return "nothing";
    };
    rp::group group;
    auto caught = pool.spawn(catcher);
    auto uncaught = pool.spawn(rp::options().group(group), thrower);
    run_all(pool);
    REQUIRE(caught.get() == "boom" && MESSAGE_OF(uncaught.get()) == "boom");
    REQUIRE(reports == "boom;" && group.result() == 1);
}

CORO_TEST(a_task_is_refused_as_a_submit_is_and_given_back)
{
    int calls = 0;
    rp::pool pool = driven(1), other = driven();
    rp::task<int> work = counted(calls);
    REQUIRE(CODE_OF(pool.spawn(rp::options().idempotent(), std::move(work))) == RP_EINVAL);
    REQUIRE(CODE_OF(pool.spawn(rp::options().every(1s), std::move(work))) == RP_EINVAL);
    pool.post(rp::options().key("k"), [] {});
    REQUIRE(CODE_OF(pool.spawn(rp::options().key("k", RP_KEY_MERGE), std::move(work))) == RP_EALREADY);
    // NOLINTBEGIN(bugprone-use-after-move): it is given back.
    REQUIRE(!pool.try_spawn(std::move(work)) && !pool.try_spawn(1ms, std::move(work)));
    pool.close();
    REQUIRE(CODE_OF(pool.spawn(std::move(work))) == RP_ECLOSED && work.valid());
    auto accepted = other.try_spawn(std::move(work));
    auto used_up = other.spawn(std::move(work));
    // NOLINTEND(bugprone-use-after-move)
    run_all(other);
    REQUIRE(accepted->get() == 1 && CODE_OF(used_up.get()) == RP_EINVAL);
}

CORO_TEST(a_discarded_task_is_destroyed_unstarted)
{
    int calls = 0;
    rp::pool pool = driven();
    auto result = pool.spawn(counted(calls));
    pool.cancel();
    REQUIRE(CODE_OF(result.get()) == RP_ECANCELED && calls == 0 && tracked::alive == 0);
}

CORO_TEST(a_task_is_one_job_that_keeps_its_key_group_and_tag)
{
    rp::pool pool = driven(), other = threaded(1);
    rp::group group, inner;
    rp::resumer<> resume, release_future, release_group;
    rp::future<void> future = other.spawn(parked(release_future));
    other.spawn(rp::options().group(inner), parked(release_group));
    AWAIT(other.stats().suspended == 2);
    other.submit([] {}).get(); /* This orders the worker's writes before the reads below. */
    int steps = 0;
    auto step = [&] {
        rp_ctx *ctx = rp_ctx_current();
        REQUIRE(rp_ctx_tag(ctx) == 77 && rp_ctx_group(ctx) == group.get() && rp_ctx_attempt(ctx) == 1);
        steps++;
    };
    pool.spawn(rp::options().key("k").group(group).tag(77), [&]() -> rp::task<> {
        step();
        co_await parked(resume);
        step();
        co_await future;
        step();
        co_await inner;
        step();
        co_await rp::sleep(1ms);
        step();
    });
    auto behind = pool.submit(rp::options().key("k"), [&steps] { return steps; });
    int expected = 1;
    for (rp::resumer<> *next : {&resume, &release_future, &release_group}) {
        run_ready(pool);
        REQUIRE(steps == expected++ && pool.stats().suspended == 1 && !group.wait(rp::no_wait));
        (*next)();
        REQUIRE(rp_pool_run(pool.get(), 1, RP_FOREVER) == 1);
    }
    run_all(pool);
    REQUIRE(behind.get() == 5 && pool.stats().submitted == 2 && reports.empty());
}

CORO_TEST(a_task_keeps_its_place_under_a_limit_and_holds_no_worker)
{
    int calls = 0;
    rp::pool pool = threaded(1);
    rp_config config{};
    config.workers = 1;
    rp::pool limited = pool.child(config);
    rp::group parts;
    rp::resumer<> resume;
    pool.spawn(rp::options().group(parts), parked(resume));
    auto first = limited.spawn(awaiting<void>(parts));
    auto second = limited.spawn(counted(calls));
    AWAIT(limited.stats().suspended == 1 && pool.stats().suspended == 1);
    REQUIRE(pool.submit([&calls] { return calls; }).get() == 0);
    resume();
    REQUIRE(second.get() == 1 && is_ready(first));
}

CORO_TEST(a_drain_waits_for_sleeps_and_none_is_short)
{
    std::atomic<int> woken{0};
    threaded(1).spawn(sleeping(1ms));
    REQUIRE(tracked::alive == 0);
    {
        rp::pool pool = threaded(2);
        for (int i = 0; i < 500; i++)
            pool.spawn([&woken]() -> rp::task<> {
                int64_t start = now_ns();
                co_await rp::sleep(10ms);
                woken += now_ns() - start >= 10 * NS_PER_MS;
            });
    }
    REQUIRE(woken == 500 && reports.empty());
}

CORO_TEST(cancellation_and_timeouts_interrupt_a_sleep)
{
    rp::token token;
    rp::pool pool = threaded(1, nullptr);
    auto by_token = pool.spawn(rp::options().token(token), sleeping(1h));
    auto by_pool = pool.spawn(sleeping(rp::forever));
    REQUIRE(CODE_OF(pool.spawn(rp::options().timeout(1ms), sleeping(1h)).get()) == RP_ETIMEDOUT);
    token.cancel();
    REQUIRE(CODE_OF(by_token.get()) == RP_ECANCELED && !is_ready(by_pool));
    pool.cancel();
    REQUIRE(CODE_OF(by_pool.get()) == RP_ECANCELED && tracked::alive == 0);
}

CORO_TEST(cancellation_interrupts_nothing_else)
{
    rp::pool pool = driven(), other = driven();
    rp::group group;
    rp::resumer<int> resume;
    rp::future<int> future = other.submit(rp::options().group(group), [] { return 2; });
    auto by_callback = pool.spawn(parked(resume));
    auto by_future = pool.spawn(awaiting<int>(future));
    auto by_group = pool.spawn(awaiting<void>(group));
    run_ready(pool);
    pool.cancel();
    run_ready(pool);
    REQUIRE(pool.stats().suspended == 3);
    resume(1);
    run_all(other);
    run_all(pool);
    REQUIRE(by_callback.get() == 1 && by_future.get() == 2 && CODE_OF(by_group.get()) == RP_OK);
}

CORO_TEST(a_callback_may_resume_at_once_or_from_any_thread)
{
    static_assert(!std::is_copy_constructible_v<rp::resumer<int>>);
    using text = std::unique_ptr<std::string>;
    std::vector<std::thread> threads;
    rp::pool pool = threaded(2);
    auto from_thread = [&threads](rp::resumer<text> resume) {
        threads.emplace_back(std::move(resume), std::make_unique<std::string>("abc"));
    };
    auto twice = [](auto resume) {
        resume(std::size_t{1});
        REQUIRE(!resume);
        resume(std::size_t{2});
    };
    auto sum = pool.spawn([&]() -> rp::task<std::size_t> {
        std::size_t total = 0;
        for (int i = 0; i < 100; i++) {
            total += (co_await rp::callback<text>(from_thread))->size();
            total += co_await rp::callback<std::size_t>(twice);
        }
        co_return total;
    });
    REQUIRE(sum.get() == 400);
    for (std::thread &thread : threads)
        thread.join();
}

CORO_TEST(a_callback_that_owns_something_is_destroyed_once)
{
    rp::pool pool = driven();
    auto result = pool.spawn([]() -> rp::task<std::size_t> {
        std::string word = "short";
        auto start = [word, state = tracked()](auto resume) { resume(word.size()); };
        co_return co_await rp::callback<std::size_t>(start);
    });
    run_all(pool);
    REQUIRE(result.get() == 5 && tracked::alive == 0);
}

CORO_TEST(a_dropped_resume_throws_at_its_await)
{
    rp::pool pool = driven();
    rp::resumer<int> resume;
    auto later = pool.spawn(parked(resume));
    auto at_once = pool.spawn([]() -> rp::task<> { co_await rp::callback([](auto) {}); });
    run_ready(pool);
    REQUIRE(CODE_OF(at_once.get()) == RP_ECANCELED && !is_ready(later));
    resume = {};
    REQUIRE(pool.shutdown() && CODE_OF(later.get()) == RP_ECANCELED && tracked::alive == 0);
}

CORO_TEST(an_exception_from_starting_a_callback_waits_for_the_resume)
{
    rp::pool pool = driven();
    rp::resumer<> kept;
    auto start = [&kept](auto resume) {
        kept = std::move(resume);
        boom();
    };
    auto result = pool.spawn([&]() -> rp::task<> { co_await rp::callback(start); });
    run_ready(pool);
    REQUIRE(!is_ready(result));
    kept();
    run_all(pool);
    REQUIRE(MESSAGE_OF(result.get()) == "boom");
}

static rp::task<int> count_leaves(rp::pool &pool, int depth)
{
    if (depth == 0)
        co_return 1;
    rp::future<int> left = pool.spawn(rp::options().continuation(), count_leaves(pool, depth - 1));
    int right = co_await count_leaves(pool, depth - 1);
    co_return right + co_await left;
}

CORO_TEST(futures_and_groups_are_awaited_with_any_number_of_workers)
{
    for (unsigned workers : {1U, 3U}) {
        rp::pool pool = threaded(workers);
        REQUIRE(pool.spawn(count_leaves(pool, 11)).get() == 2048);
        auto rounds = [&pool]() -> rp::task<> {
            rp::group group;
            for (int round = 1; round <= 2000; round++) {
                int left = 0, right = 0;
                pool.post(rp::options().group(group), [&] { left = round; });
                pool.post(rp::options().group(group), [&] { right = round; });
                co_await group;
                REQUIRE(left == round && right == round);
            }
        };
        pool.spawn(rounds);
        pool.spawn(rounds);
        pool.wait();
    }
    REQUIRE(reports.empty());
}

CORO_TEST(a_failure_is_thrown_by_a_future_and_left_in_a_group)
{
    rp::pool pool = driven();
    rp::group group(RP_CANCEL_ON_FAILURE);
    rp::resumer<int> resume;
    rp::future<int> fails = pool.spawn(rp::options().group(group), parked(resume)), empty;
    auto by_future = pool.spawn(awaiting<int>(fails));
    auto by_nothing = pool.spawn(awaiting<int>(empty));
    rp::future<void> by_group[] = {pool.spawn(awaiting<void>(group)), pool.spawn(awaiting<void>(group))};
    run_ready(pool);
    resume = {};
    run_all(pool);
    REQUIRE(CODE_OF(by_future.get()) == RP_ECANCELED && !fails.valid());
    REQUIRE(MESSAGE_OF(by_nothing.get()) == std::future_error(std::future_errc::no_state).what());
    REQUIRE(CODE_OF(by_group[0].get(), by_group[1].get()) == RP_OK && group.result() == 1);
}

CORO_TEST(awaiting_its_own_group_or_future_throws)
{
    rp::pool pool = driven();
    rp::group own;
    auto by_group = pool.spawn(rp::options().group(own), awaiting<void>(own));
    rp::future<void> by_future;
    by_future = pool.spawn(awaiting<void>(by_future));
    run_all(pool);
    REQUIRE(CODE_OF(by_group.get()) == RP_EDEADLK && CODE_OF(by_future.get()) == RP_EDEADLK);
}

CORO_TEST(the_only_worker_may_wait_for_a_task)
{
    rp::pool pool = threaded(1);
    REQUIRE(CODE_OF(pool.submit([&pool] { pool.spawn(sleeping(1ms)).get(); }).get()) == RP_OK);
}

template <class Awaited>
concept can_be_awaited = requires(rp::task<>::promise_type promise, Awaited awaited)
{
    promise.await_transform(std::move(awaited));
};

static_assert(can_be_awaited<rp::future<int>> && !can_be_awaited<std::suspend_always>);
