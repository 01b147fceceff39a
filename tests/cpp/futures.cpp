/* submit, and rp::future. */
#include "fixture.hpp"

TestSuite(futures, .init = arm_watchdog);

Test(futures, a_future_alone_gets_the_value_or_the_exception)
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
Test(futures, an_exception_may_be_caught_while_its_job_is_still_ending)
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
