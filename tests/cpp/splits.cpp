/* Fork-join with callables. */
#include "fixture.hpp"

#include <vector>

TestSuite(splits, .init = arm_watchdog);

Test(splits, join_rethrows_the_left_exception_after_both_sides_have_ended)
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

static long fibonacci(rp_ctx *ctx, int n)
{
    long left = n, right = 0;
    if (n >= 2)
        rp::join(
            ctx, [&] { left = fibonacci(ctx, n - 1); }, [&] { right = fibonacci(ctx, n - 2); });
    return left + right;
}

Test(splits, join_recurses_with_a_captured_context)
{
    rp::pool pool = threaded(3);
    std::atomic<int> started{0};
    pool.call([&](rp_ctx *ctx) {
        auto half = [&] {
            started++;
            AWAIT(started == 2);
            REQUIRE(fibonacci(ctx, 22) == 17711);
        };
        rp::join(ctx, half, half);
    });
}

Test(splits, parallel_for_covers_each_index_once)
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

Test(splits, parallel_for_rethrows_the_leftmost_exception)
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

Test(splits, an_error_code_fails_a_split_with_its_value_and_message)
{
    const std::error_code fine, full = std::make_error_code(std::errc::no_space_on_device);
    const auto expected = std::make_pair(ENOSPC, full.message());
    auto index = [&](std::size_t i) { return i == 500 ? full : fine; };
    auto range = [&](rp_ctx *, std::size_t, std::size_t end) { return end > 500 ? full : fine; };
    auto succeed = [&] { return fine; };
    auto fail = [&] { return full; };
    rp::pool pool = threaded(2);
    REQUIRE(CODE_OF(pool.parallel_for(500, index)) == RP_OK);
    REQUIRE(CODE_OF(pool.parallel_for_ranges(500, 10, range)) == RP_OK &&
            CODE_OF(pool.call(succeed)) == RP_OK);
    REQUIRE(thrown_by([&] { pool.parallel_for(1000, index); }) == expected);
    REQUIRE(thrown_by([&] { pool.parallel_for_ranges(1000, 10, range); }) == expected);
    REQUIRE(thrown_by([&] { pool.call(fail); }) == expected);
    pool.post([&](rp_ctx *ctx) { return rp::join(ctx, succeed, fail); });
    pool.wait();
    REQUIRE(reports == full.message() + ';');
}
