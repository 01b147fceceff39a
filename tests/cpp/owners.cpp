/* rp::pool, rp::group and rp::token: making them, and what their destructors do. */
#include "fixture.hpp"

#include <cmath>

TestSuite(owners, .init = arm_watchdog);

Test(owners, a_bad_setting_throws_and_names_the_field)
{
    rp_config config{};
    config.workers = RP_MAX_WORKERS + 1;
    REQUIRE(CODE_OF(rp::pool{config}) == RP_EINVAL);
    REQUIRE(MESSAGE_OF(rp::pool{config}).find("workers") != std::string::npos);
}

Test(owners, a_pool_drains_when_it_is_destroyed_or_assigned_to)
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
        second.post([&second](rp_ctx *ctx) { REQUIRE(second.get() == rp_ctx_pool(ctx)); });
    }
    REQUIRE(calls == 2 && tracked::alive == 0 && reports.empty());
}

Test(owners, a_child_has_its_priority_and_may_outlive_its_parent)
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

Test(owners, a_wait_for_its_own_pool_throws_in_a_job)
{
    rp::pool pool = threaded(1);
    REQUIRE(pool.submit([&pool] { return CODE_OF(pool.wait()); }).get() == RP_EDEADLK);
}

Test(owners, an_ordered_group_calls_each_done_in_turn)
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

Test(owners, a_group_is_cancelled_when_an_exception_leaves_its_scope)
{
    int calls = 0;
    rp::pool pool = threaded(1);
    REQUIRE(MESSAGE_OF(rp::group group; pool.post(rp::options().group(group).not_before(1h), job{&calls});
                       REQUIRE(!group.wait(1ms)); boom()) == "boom");
    REQUIRE(calls == 0 && tracked::alive == 0);
}

Test(owners, tokens_reach_their_children_and_groups)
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
    REQUIRE(CODE_OF(pool.post(rp::options().start_by(-1s), [] {})) == RP_ETIMEDOUT);
    auto slept = pool.submit(rp::options().timeout(1ms), [](rp_ctx *ctx) { return rp_ctx_sleep(ctx, {}); });
    REQUIRE(slept.get() == RP_ETIMEDOUT);
}

Test(owners, deadlines_round_up_and_saturate)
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

Test(owners, a_group_waits_when_it_is_destroyed_or_assigned_to)
{
    int calls = 0;
    rp::pool pool = threaded(1);
    {
        rp::group first;
        auto twice = [&calls, &pool](rp::group &group) {
            pool.post(rp::options().group(group).not_before(2ms), [&calls, &pool, &group](rp_ctx *ctx) {
                REQUIRE(group.get() == rp_ctx_group(ctx));
                pool.post(rp::options().group(group).not_before(2ms), job{&calls});
            });
        };
        rp::group second = std::move(first);
        twice(second);
        second = rp::group();
        REQUIRE(calls == 1);
        twice(second);
    }
    REQUIRE(calls == 2 && tracked::alive == 0 && reports.empty());
}

Test(owners, a_group_that_its_own_job_destroys_cancels_the_rest)
{
    int calls = 0;
    rp::pool pool = driven();
    for (bool is_in_callback : {false, true}) {
        auto group = std::make_unique<rp::group>();
        rp::options in_group = rp::options().group(*group);
        pool.post(in_group, [is_in_callback, group = std::move(group)]() mutable {
            if (!is_in_callback)
                group.reset();
        });
        rp::future<int> sibling = pool.submit(in_group, job{&calls});
        run_all(pool);
        REQUIRE(CODE_OF(sibling.get()) == RP_ECANCELED && calls == 0 && tracked::alive == 0);
    }
}

struct item {
    int value;
    tracked state{};
};

Test(owners, a_batch_gets_its_items_in_order_and_each_has_its_own_result)
{
    std::string calls;
    rp::pool pool = driven();
    auto function = [&calls](rp::batch_span<item> items) {
        for (const item &each : items)
            calls += std::to_string(each.value);
        calls += ';';
        if (items[0].value == 1)
            items.fail(items.size() - 1, 9);
        if (items[0].value == 4)
            boom();
    };
    rp::batch<item> numbers(pool, "numbers", function, 3);
    numbers.post({1});
    rp::future<void> futures[] = {numbers.submit({2}), numbers.submit({3}), numbers.submit({4})};
    numbers.post({5});
    run_all(pool);
    REQUIRE(calls == "123;45;" && reports == "9;panic boom;panic boom;" && tracked::alive == 0);
    REQUIRE(CODE_OF(futures[0].get()) == RP_OK && CODE_OF(futures[1].get()) == 9);
    REQUIRE(MESSAGE_OF(futures[2].get()) == "boom");
    REQUIRE(CODE_OF(rp::batch<item>(pool, "numbers", function)) == RP_EEXIST);
    REQUIRE(CODE_OF(rp::batch<item>(pool, "other", function, 0, -1s)) == RP_EINVAL);
}

Test(owners, an_item_that_is_refused_is_given_back_and_one_that_is_discarded_is_destroyed)
{
    using number = std::unique_ptr<int>;
    rp::pool pool = driven(1);
    rp::batch<number> numbers(pool, "numbers", [](rp_ctx *, rp::batch_span<number>) { die("it ran"); });
    auto accepted = numbers.try_submit(rp::no_wait, rp::options().key("k"), std::make_unique<int>(1));
    numbers.post(rp::options().key("k", RP_KEY_MERGE), std::make_unique<int>(2));
    number refused = std::make_unique<int>(3);
    REQUIRE(!numbers.try_post(1ms, {}, std::move(refused)) && refused); // NOLINT(bugprone-use-after-move)
    pool.cancel();
    REQUIRE(CODE_OF(accepted->get()) == RP_ECANCELED && CODE_OF(numbers.post(nullptr)) == RP_ECLOSED);
}

Test(owners, a_batch_waits_for_its_jobs_and_may_outlive_its_pool_or_go_inside_its_function)
{
    std::size_t seen = 0;
    std::optional<rp::batch<int>> numbers;
    auto count = [&seen](rp::batch_span<int> items) { seen += items.size(); };
    {
        rp::pool pool = threaded(1);
        numbers.emplace(pool, "numbers", count, 0, 1h);
        numbers->post(1);
        numbers.reset();
        REQUIRE(seen == 1);
        numbers.emplace(pool, "numbers", count, 0, 1h);
        numbers->post(2);
    }
    REQUIRE(seen == 2 && CODE_OF(numbers->post(3)) == RP_ECLOSED);
    rp::pool pool = driven();
    auto destroy = [&, state = tracked()](rp::batch_span<int>) {
        numbers.reset();
        seen += tracked::alive == 1;
    };
    numbers.emplace(pool, "numbers", std::move(destroy), 1);
    numbers->post(4);
    numbers->post(5);
    run_all(pool);
    REQUIRE(seen == 4 && tracked::alive == 0);
}
