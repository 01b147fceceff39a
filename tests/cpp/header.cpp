/* <ringpool/ringpool.hpp>. Most tests use a caller-driven pool, on which a job runs only when the test says.
 */
#include <ringpool/ringpool.hpp>

extern "C" {
#include "support/watchdog.h"
}

#include <criterion/criterion.h>

#include <array>
#include <atomic>
#include <climits>
#include <cmath>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#include <vector>

using namespace std::chrono_literals;

static thread_local unsigned allocations;

extern "C" void *__real__Znwm(std::size_t size);
extern "C" void *__wrap__Znwm(std::size_t size)
{
    allocations++;
    return __real__Znwm(size);
}

namespace
{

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

std::string reports;

void record(void *, const rp_outcome *outcome)
{
    reports += outcome->end == RP_END_PANICKED ? "panic " : "";
    reports += outcome->message ? outcome->message : std::to_string(outcome->result);
    reports += ';';
}

rp::pool driven(std::size_t capacity = 0, decltype(rp_config::report) report = record)
{
    rp_config config{};
    config.name = "cpp";
    config.caller_driven = true;
    config.capacity = capacity;
    config.report = report;
    return rp::pool(config);
}

rp::pool threaded(unsigned workers, decltype(rp_config::report) report = record)
{
    rp_config config{};
    config.workers = workers;
    config.report = report;
    return rp::pool(config);
}

void run_all(rp::pool &pool)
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

void boom()
{
    throw std::runtime_error("boom");
}

int64_t ns_of(rp::deadline deadline)
{
    return deadline.get().ns;
}

void arm_watchdog()
{
    watchdog_arm(2 * PATIENCE_MS / 1000);
}

} // namespace

TestSuite(cpp, .init = arm_watchdog);

Test(cpp, a_bad_setting_throws_and_names_the_field)
{
    rp_config config{};
    config.workers = RP_MAX_WORKERS + 1;
    REQUIRE(CODE_OF(rp::pool{config}) == RP_EINVAL);
    REQUIRE(MESSAGE_OF(rp::pool{config}).find("workers") != std::string::npos);
}

Test(cpp, a_pool_drains_when_it_is_destroyed_or_assigned_to)
{
    int calls = 0;
    {
        rp::pool first = driven();
        rp_pool *handle = first.get();
        first.post(job{&calls});
        rp::pool second = std::move(first);
        REQUIRE(second.get() == handle && calls == 0);
        second = driven();
        REQUIRE(calls == 1);
        second.post(job{&calls});
        second.post([&second] { second.post([] {}); });
    }
    REQUIRE(calls == 2 && tracked::alive == 0);
    REQUIRE(reports == std::string("panic ") + rp_strerror(RP_ECLOSED) + ";");
}

Test(cpp, callables_of_every_shape_arrive_whole)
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

Test(cpp, a_small_trivially_copyable_callable_is_not_allocated)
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

Test(cpp, a_callable_is_destroyed_before_a_wait_returns)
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

Test(cpp, a_refused_callable_is_destroyed_and_never_called)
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

Test(cpp, a_merged_callable_is_destroyed_and_the_first_one_runs)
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

Test(cpp, a_discarded_callable_is_destroyed_and_its_future_says_why)
{
    int calls = 0;
    rp::pool pool = driven();
    pool.post(job{&calls});
    std::future<int> future = pool.submit(rp::options().not_before(1h), job{&calls});
    REQUIRE(pool.stop() && calls == 0 && tracked::alive == 0);
    REQUIRE(CODE_OF(future.get()) == RP_ECANCELED);
}

Test(cpp, retries_call_the_same_object)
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

Test(cpp, a_periodic_callable_lives_until_its_job_ends)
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

Test(cpp, a_posted_failure_is_reported_once)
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

Test(cpp, with_no_report_a_posted_failure_is_one_line_on_stderr)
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
    dup2(file, STDERR_FILENO);
    run_all(pool);
    dup2(original, STDERR_FILENO);
    char text[1024] = "";
    REQUIRE(pread(file, text, sizeof text - 1, 0) > 0);
    REQUIRE(text == std::string("ringpool: pool cpp: job panicked with result -5012: boom\n"
                                "ringpool: pool cpp: job panicked with result -5012: two lines\n"
                                "ringpool: pool cpp: job panicked with result -5012: boom\n"
                                "ringpool: pool cpp: job failed with result 7\n"));
}

Test(cpp, a_stderr_that_nobody_reads_stops_no_posted_job)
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

Test(cpp, a_future_alone_gets_the_value_or_the_exception)
{
    int target = 0;
    rp::pool pool = driven();
    std::future<int> number = pool.submit([] { return 42; });
    auto owned = pool.try_submit([](rp_ctx *ctx) { return std::make_unique<unsigned>(rp_ctx_attempt(ctx)); });
    std::future<int &> reference = pool.submit([&target]() -> int & { return target; });
    std::future<void> nothing = pool.submit([] {}), thrown = pool.submit(boom);
    run_all(pool);
    REQUIRE(number.get() == 42 && *owned->get() == 1 && &reference.get() == &target);
    REQUIRE(CODE_OF(nothing.get()) == RP_OK && MESSAGE_OF(thrown.get()) == "boom" && reports.empty());
}

/* Under ThreadSanitizer, this fails if the pool's thread is seen to free an exception that was read here. */
Test(cpp, an_exception_may_be_caught_while_its_job_is_still_ending)
{
    rp::pool pool = threaded(2);
    for (int round = 0; round < 100; round++) {
        REQUIRE(MESSAGE_OF(pool.submit(boom).get()) == "boom");
        rp::token token;
        std::future<void> discarded = pool.submit(rp::options().token(token).not_before(1h), boom);
        token.cancel();
        REQUIRE(CODE_OF(discarded.get()) == RP_ECANCELED);
    }
}

Test(cpp, an_ordered_group_calls_each_done_in_turn)
{
    struct digit {
        std::string *output;
        std::future<void> start;
        char value;

        void operator()() const
        {
            start.wait();
        }

        void done(const rp_outcome &outcome) const noexcept
        {
            *output += outcome.end == RP_END_SUCCEEDED ? value : '?';
        }
    };
    std::string output;
    std::promise<void> first, second;
    rp::pool pool = threaded(2);
    {
        rp::group group(RP_ORDERED);
        pool.post(rp::options().group(group), digit{&output, first.get_future(), '1'});
        pool.post(rp::options().group(group), digit{&output, second.get_future(), '2'});
        second.set_value();
        pool.post([&first] { first.set_value(); }); /* Only the second job's worker can run this. */
    }
    REQUIRE(output == "12");
}

Test(cpp, a_group_is_cancelled_when_an_exception_leaves_its_scope)
{
    int calls = 0;
    rp::pool pool = threaded(1);
    REQUIRE(MESSAGE_OF(rp::group group; pool.post(rp::options().group(group).not_before(1h), job{&calls});
                       REQUIRE(!group.wait(1ms)); boom()) == "boom");
    REQUIRE(calls == 0 && tracked::alive == 0);
}

Test(cpp, tokens_reach_their_children_and_groups)
{
    rp::token parent, child = parent.child(1h);
    rp::group group(RP_CANCEL_ON_FAILURE, child);
    rp::pool pool = threaded(1);
    pool.post(rp::options().group(group), [&parent](rp_ctx *ctx) {
        parent.cancel();
        return rp_ctx_status(ctx);
    });
    group.wait();
    REQUIRE(child.status() == RP_ECANCELED && group.result() == RP_ECANCELED);
    REQUIRE(rp::token(0s).status() == RP_ETIMEDOUT);
    REQUIRE(CODE_OF(pool.post(rp::options().expires(-1s), [] {})) == RP_ETIMEDOUT);
    auto slept = pool.submit(rp::options().timeout(1ms), [](rp_ctx *ctx) { return rp_ctx_sleep(ctx, {}); });
    REQUIRE(slept.get() == RP_ETIMEDOUT);
}

Test(cpp, a_child_has_its_priority_and_may_outlive_its_parent)
{
    std::string order;
    rp_config urgent{};
    urgent.priority = 1;
    rp::pool parent = threaded(1), child = parent.child(urgent);
    REQUIRE(parent.pause());
    parent.post([&order] { order += "bulk"; });
    child.post([&order] { order += "urgent "; });
    parent.resume();
    parent.wait();
    parent = driven();
    REQUIRE(order == "urgent bulk" && CODE_OF(child.post([] {})) == RP_ECLOSED);
}

Test(cpp, a_wait_for_its_own_pool_throws_in_a_job)
{
    rp::pool pool = threaded(1);
    REQUIRE(pool.submit([&pool] { return CODE_OF(pool.wait()); }).get() == RP_EDEADLK);
}

Test(cpp, deadlines_round_up_and_saturate)
{
    using namespace std::chrono;
    REQUIRE(ns_of(steady_clock::time_point(5s)) == 5 * NS_PER_S);
    REQUIRE(rp::options().timeout(duration<double, std::pico>(1)).get().timeout_ns == 1);
    for (rp::deadline far : {rp::deadline(hours::max()), rp::deadline(steady_clock::time_point::max()),
                             rp::deadline(time_point<system_clock, hours>::max())})
        REQUIRE(rp_remaining_ms(far.get()) == INT_MAX);
    for (rp::deadline past : {rp::deadline(hours::min()), rp::deadline(steady_clock::time_point()),
                              rp::deadline(system_clock::time_point::min())})
        REQUIRE(rp_remaining_ms(past.get()) == 0 && past.get().ns != RP_NO_WAIT.ns);
    int64_t before = now_ns(), in_an_hour = ns_of(system_clock::now() + 1h);
    REQUIRE(in_an_hour > before + 3599 * NS_PER_S && in_an_hour < now_ns() + 3601 * NS_PER_S);
    REQUIRE(CODE_OF(ns_of(duration<double>(NAN))) == RP_EINVAL);
}

Test(cpp, join_rethrows_the_left_exception_after_both_sides_have_ended)
{
    rp::pool pool = threaded(1);
    std::atomic<bool> right_started{false};
    auto left = [&] {
        AWAIT(right_started);
        throw std::runtime_error("left");
    };
    auto right = [&](rp_ctx *) {
        right_started = true;
        boom();
    };
    REQUIRE(MESSAGE_OF(pool.call([&](rp_ctx *ctx) { rp::join(ctx, left, right); })) == "left");
    REQUIRE(CODE_OF(pool.call([](rp_ctx *ctx) {
                return rp::join(
                    ctx, [] {}, [] { return 7; });
            })) == 7);
    pool.post([](rp_ctx *ctx) {
        rp::join(
            ctx, [] {}, boom);
    });
    pool.wait();
    REQUIRE(reports == "panic boom;");
}

Test(cpp, parallel_for_covers_each_index_once)
{
    rp::pool pool = threaded(2);
    std::vector<int> hits(10000);
    pool.parallel_for(hits.size(), [&hits](std::size_t i) { hits[i] += 1; });
    pool.parallel_for(100, 1, [&hits](rp_ctx *ctx, std::size_t row) {
        rp::parallel_for(rp_ctx_pool(ctx), 100, 0,
                         [&](std::size_t column) { hits[row * 100 + column] += 10; });
    });
    pool.parallel_for_ranges(hits.size(), 64, [&hits](std::size_t begin, std::size_t end) {
        while (begin < end)
            hits[begin++] += 100;
    });
    REQUIRE(hits == std::vector<int>(10000, 111));
}

Test(cpp, parallel_for_rethrows_the_leftmost_exception)
{
    rp::pool pool = threaded(1);
    std::atomic<int> started{0};
    auto body = [&started](std::size_t i) {
        started++;
        AWAIT(started == 2);
        throw std::runtime_error(std::to_string(i));
    };
    REQUIRE(MESSAGE_OF(pool.parallel_for(2, 1, body)) == "0");
    REQUIRE(CODE_OF(pool.parallel_for(9, [](std::size_t i) { return i == 5 ? 7 : 0; })) == 7);
    pool.close();
    REQUIRE(CODE_OF(pool.parallel_for(2, 1, body)) == RP_ECLOSED && reports.empty());
}
