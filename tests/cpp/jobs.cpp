/* How a callable travels, when it is destroyed, and where a posted one's failure goes. */
#include "fixture.hpp"

#include <array>
#include <fcntl.h>
#include <functional>
#include <sys/mman.h>
#include <unistd.h>

extern "C" void *__real__Znwm(std::size_t size);
extern "C" void *__wrap__Znwm(std::size_t size)
{
    allocations++;
    return __real__Znwm(size);
}

TestSuite(jobs, .init = arm_watchdog);

Test(jobs, callables_of_every_shape_arrive_whole)
{
    static int sum;
    struct alignas(128) aligned {
        void operator()() const
        {
            sum += reinterpret_cast<std::uintptr_t>(this) % 128 == 0 ? 100000 : 0;
        }
    };
    std::array<char, RP_MAX_ARG_BYTES + 1> huge{};
    huge.back() = 100;
    rp::pool pool = driven();
    pool.post(+[] { sum += 1; });
    pool.post([small = short{9}]() mutable { sum += ++small; });
    pool.post([huge] { sum += huge.back(); });
    pool.post([owned = std::make_unique<int>(1000)] { sum += *owned; });
    pool.post([&pool, add = 10000](rp_ctx *ctx) { sum += rp_ctx_pool(ctx) == pool.get() ? add : 0; });
    pool.post(aligned{});
    pool.post([] { return "a value that is dropped"; });
    run_all(pool);
    REQUIRE(sum == 111111 && reports.empty());
}

Test(jobs, a_small_trivially_copyable_callable_is_not_allocated)
{
    int sum = 0; // It must outlive the pool, whose destructor runs the last job.
    rp::pool pool = driven(0, nullptr);
    rp::group group;
    auto wide = [&sum, values = std::array<int, 14>{1, 2}] { sum += values[1]; };
    allocations = 0;
    pool.post([&sum] { sum++; });
    pool.post(wide);
    pool.post(rp::options().group(group), wide);
    run_all(pool);
    REQUIRE(sum == 5 && allocations == 0);
    pool.post(job{&sum});
    REQUIRE(allocations == 1);
}

Test(jobs, a_callable_is_destroyed_before_a_wait_returns)
{
    rp::pool pool = threaded(2);
    for (int round = 0; round < 200; round++) {
        int posted = 0, submitted = 0;
        pool.post(job{&posted});
        std::future<int> future = pool.submit(job{&submitted, round});
        pool.wait();
        REQUIRE(tracked::alive == 0 && posted == 1 && future.get() == round);
    }
}

Test(jobs, a_refused_callable_is_destroyed_and_never_called)
{
    int calls = 0;
    rp::pool pool = driven(1);
    REQUIRE(pool.try_post([] {}));
    REQUIRE(!pool.try_post([] {}) && !pool.try_post(job{&calls}) && !pool.try_submit(job{&calls}));
    int64_t start = now_ns();
    REQUIRE(!pool.try_post(2ms, [] {}) && !pool.try_post(2ms, rp::options().key("k"), job{&calls}));
    REQUIRE(!pool.try_submit(2ms, job{&calls}) && now_ns() - start >= 6 * NS_PER_MS);
    REQUIRE(CODE_OF(pool.post(rp::options().timeout(-1s), job{&calls})) == RP_EINVAL);
    pool.close();
    REQUIRE(CODE_OF(pool.post([] {})) == RP_ECLOSED && CODE_OF(pool.post(job{&calls})) == RP_ECLOSED);
    REQUIRE(CODE_OF(pool.submit(job{&calls}).wait()) == RP_ECLOSED);
    REQUIRE(CODE_OF(REQUIRE(pool.try_post(job{&calls}))) == RP_ECLOSED);
    REQUIRE(tracked::alive == 0 && pool.shutdown() && calls == 0);
}

Test(jobs, a_merged_callable_is_destroyed_and_the_first_one_runs)
{
    int first = 0, second = 0;
    rp::pool pool = driven();
    rp::options merge = rp::options().key(std::string_view("a\0b", 3), RP_KEY_MERGE);
    pool.post(merge, job{&first});
    pool.post(merge, job{&second});
    REQUIRE(CODE_OF(pool.submit(merge, job{&second}).wait()) == RP_EALREADY && tracked::alive == 1);
    pool.post(rp::options().key(std::string_view("a\0c", 3), RP_KEY_MERGE), job{&first});
    run_all(pool);
    REQUIRE(first == 2 && second == 0 && tracked::alive == 0);
}

Test(jobs, a_discarded_callable_is_destroyed_and_its_future_says_why)
{
    int calls = 0;
    rp::pool pool = driven();
    pool.post(job{&calls});
    std::future<int> future = pool.submit(rp::options().not_before(1h), job{&calls});
    REQUIRE(pool.stop() && calls == 0 && tracked::alive == 0);
    REQUIRE(CODE_OF(future.get()) == RP_ECANCELED);
}

Test(jobs, retries_call_the_same_object)
{
    rp_retry thrice{};
    thrice.max_attempts = 3;
    thrice.should_retry = [](void *, const rp_outcome *) { return true; };
    rp::options retried = rp::options().retry(thrice);
    rp::pool pool = driven();
    pool.post(retried, [tries = 0]() mutable { return ++tries; });
    run_all(pool);
    pool.post(retried, [tries = 0, state = tracked()]() mutable {
        REQUIRE(tracked::alive == 1);
        throw std::runtime_error(std::to_string(++tries));
    });
    run_all(pool);
    REQUIRE(reports == "3;panic 3;" && tracked::alive == 0);
    int calls = 0;
    REQUIRE(CODE_OF(pool.submit(retried, job{&calls}).wait()) == RP_EINVAL);
    REQUIRE(CODE_OF(pool.submit(rp::options().every(1s), job{&calls}).wait()) == RP_EINVAL);
}

Test(jobs, a_periodic_callable_lives_until_its_job_ends)
{
    int calls = 0;
    rp::token token;
    rp::pool pool = driven();
    pool.post(rp::options().every(100us).token(token), job{&calls});
    while (calls < 3)
        REQUIRE(rp_pool_run(pool.get(), 1, RP_FOREVER) == 1 && tracked::alive == 1);
    token.cancel();
    run_all(pool);
    REQUIRE(calls == 3 && tracked::alive == 0);
}

Test(jobs, a_posted_failure_is_reported_once)
{
    int calls = 0;
    rp::pool pool = driven();
    pool.post(boom);
    pool.post([state = tracked()] { boom(); });
    pool.post([] { throw 1; });
    pool.post(job{&calls, 7});
    pool.post([] { return RP_ENOENT; });
    run_all(pool);
    REQUIRE(reports == "panic boom;panic boom;panic an exception that is not a std::exception;7;-5010;");
}

Test(jobs, with_no_report_a_posted_failure_is_one_line_on_stderr)
{
    int calls = 0, file = memfd_create("stderr", 0), original = dup(STDERR_FILENO);
    rp::pool pool = driven(0, nullptr);
    rp::group group;
    pool.post(boom);
    pool.post([state = tracked()] { throw std::runtime_error("two\nlines"); });
    pool.post(rp::options().group(group), boom);
    pool.post(job{&calls, 7});
    pool.post(rp::options().group(group), job{&calls, 8}); /* The group has this result, so it is silent. */
    std::future<void> silent = pool.submit(boom);
    pool.post([state = tracked()] { return std::make_error_code(std::errc::io_error); });
    dup2(file, STDERR_FILENO);
    run_all(pool);
    dup2(original, STDERR_FILENO);
    char text[1024] = "";
    REQUIRE(pread(file, text, sizeof text - 1, 0) > 0);
    REQUIRE(text == std::string("ringpool: pool cpp: job panicked with result -5012: boom\n"
                                "ringpool: pool cpp: job panicked with result -5012: two lines\n"
                                "ringpool: pool cpp: job panicked with result -5012: boom\n"
                                "ringpool: pool cpp: job failed with result 7\n"
                                "ringpool: pool cpp: job failed with result 5: ") +
                        std::make_error_code(std::errc::io_error).message() + '\n');
}

Test(jobs, a_stderr_that_nobody_reads_stops_no_posted_job)
{
    int ends[2], original = dup(STDERR_FILENO);
    REQUIRE(pipe(ends) == 0 && fcntl(ends[1], F_SETPIPE_SZ, 1) > 0);
    dup2(ends[1], STDERR_FILENO);
    rp::pool pool = threaded(2, nullptr);
    for (int i = 0; i < 300; i++)
        pool.post([text = std::string(500, 'x')] { throw std::runtime_error(text); });
    pool.wait();
    dup2(original, STDERR_FILENO);
    REQUIRE(pool.stats().panics == 300);
}

/* Offers the callable, whose payload is 7, in every way that can be refused, and then has it run. */
template <class F> static void offer_until_accepted(F fn)
{
    rp::pool pool = driven(1), closed = driven();
    rp::options merge = rp::options().key("k", RP_KEY_MERGE);
    pool.post(merge, [] {});
    closed.close();
    // NOLINTBEGIN(bugprone-use-after-move,clang-analyzer-cplusplus.Move): that is what is tested.
    REQUIRE(!pool.try_post(std::move(fn)) && !pool.try_post(1ms, rp::options().key("j"), std::move(fn)));
    REQUIRE(!pool.try_submit(std::move(fn)) && !pool.try_submit(1ms, std::move(fn)));
    REQUIRE(CODE_OF(closed.post(std::move(fn))) == RP_ECLOSED);
    REQUIRE(CODE_OF(closed.submit(std::move(fn)).wait()) == RP_ECLOSED);
    REQUIRE(CODE_OF(pool.submit(merge, std::move(fn)).wait()) == RP_EALREADY);
    REQUIRE(CODE_OF(pool.submit(rp::options().every(1s), std::move(fn)).wait()) == RP_EINVAL);
    run_all(pool);
    REQUIRE(tracked::alive == 1);
    rp::future<int> future = pool.submit(std::move(fn));
    // NOLINTEND(bugprone-use-after-move,clang-analyzer-cplusplus.Move)
    run_all(pool);
    REQUIRE(future.get() == 7 && tracked::alive == 0);
}

Test(jobs, a_refused_rvalue_is_given_back)
{
    offer_until_accepted([payload = std::make_unique<int>(7), state = tracked()] { return *payload; });
    offer_until_accepted(std::function<int()>([state = std::make_shared<tracked>()] { return 7; }));
}

Test(jobs, a_refused_lvalue_is_left_alone)
{
    auto payload = std::make_shared<int>();
    auto fn = [payload] {};
    rp::pool pool = driven(1);
    pool.post([] {});
    REQUIRE(!pool.try_post(fn) && !pool.try_submit(fn) && !pool.try_post(std::as_const(fn)));
    REQUIRE(payload.use_count() == 2);
}

Test(jobs, a_refused_rvalue_whose_move_may_throw_is_destroyed)
{
    struct risky : job {
        explicit risky(int *counter) : job()
        {
            calls = counter;
        }

        // NOLINTNEXTLINE(performance-noexcept-move-constructor): that is what is tested.
        risky(risky &&other) : job(std::move(other))
        {
        }
    };
    int calls = 0;
    risky posted(&calls), submitted(&calls);
    rp::pool pool = driven(1);
    pool.post([] {});
    REQUIRE(!pool.try_post(std::move(posted)) && !pool.try_submit(std::move(submitted)));
    REQUIRE(tracked::alive == 0);
}

Test(jobs, an_error_code_is_a_failure_with_its_value_and_message)
{
    static const std::error_code full = std::make_error_code(std::errc::no_space_on_device);
    rp::pool pool = driven();
    rp::group group(RP_CANCEL_ON_FAILURE);
    pool.post(rp::options().group(group), [] { return std::error_code(); });
    run_all(pool);
    REQUIRE(group.result() == 0 && reports.empty());
    pool.post([] { return full; });
    pool.post([state = tracked()]() -> const std::error_code & { return full; });
    pool.post(rp::options().group(group), [](rp_ctx *) { return full; });
    run_all(pool);
    std::string report = full.message() + ';';
    REQUIRE(group.result() == ENOSPC && pool.stats().failed == 3 && reports == report + report + report);
}

Test(jobs, options_give_dependencies_continuations_and_tags)
{
    std::string order;
    rp::pool pool = driven(3), other = driven();
    rp::group first, second;
    other.post(rp::options().group(first), [&order] { order += "first "; });
    pool.post(rp::options().group(second).not_before(1ms), [&order] { order += "second "; });
    pool.post(rp::options().after(first).after(second).tag(7),
              [&order](rp_ctx *ctx) { order += std::to_string(rp_ctx_tag(ctx)); });
    pool.post([] {});
    REQUIRE(!pool.try_post([] {}) && pool.try_post(rp::no_wait, rp::options().continuation(), [] {}));
    run_all(other);
    run_all(pool);
    REQUIRE(order == "first second 7");
    REQUIRE(CODE_OF(pool.post(rp::options().group(first).after(first), [] {})) == RP_EINVAL);
}

Test(jobs, a_suspended_job_ends_when_its_handle_is_spent_or_dropped)
{
    static_assert(!std::is_copy_constructible_v<rp::pending>);
    rp::pool pool = driven();
    rp::pending handles[3];
    pool.post([&handles](rp_ctx *ctx) { handles[0] = rp::suspend(ctx); });
    pool.post([&handles, state = tracked()](rp_ctx *ctx) { handles[1] = rp::suspend(ctx); });
    rp::future<int> value = pool.submit([&handles](rp_ctx *ctx) {
        handles[2] = rp::suspend(ctx);
        return CODE_OF(static_cast<void>(rp::suspend(ctx)));
    });
    REQUIRE(rp_pool_run(pool.get(), 3, RP_NO_WAIT) == 3 && pool.stats().suspended == 3);
    REQUIRE(tracked::alive == 1 && value.wait_for(0s) == std::future_status::timeout);
    handles[0].complete(5);
    handles[0].complete(6);
    handles[1] = {};
    handles[2].complete();
    run_all(pool);
    REQUIRE(!handles[0] && tracked::alive == 0 && value.get() == RP_EINVAL);
    pool.post([](rp_ctx *ctx) {
        rp::pending unwound = rp::suspend(ctx);
        boom();
    });
    run_all(pool);
    REQUIRE(reports == "5;" + std::to_string(RP_ECANCELED) + ";panic boom;");
}
