/* Waits and destructors inside jobs, where they could hold up the pool or outlive it. */
#include "fixture.hpp"

#include <filesystem>

TestSuite(inside, .init = arm_watchdog);

/* Has every worker of a pool call `parent` at once. That must start a job and wait for it. */
template <class F> static void wait_on_every_worker(F parent)
{
    constexpr int workers = 3;
    std::atomic<int> started{0};
    rp::pool pool = threaded(workers);
    for (int i = 0; i < workers; i++)
        pool.post([&] {
            started++;
            AWAIT(started == workers);
            int calls = 0;
            parent(pool, job{&calls});
            REQUIRE(calls == 1);
        });
    pool.wait();
    REQUIRE(reports.empty() && tracked::alive == 0);
}

Test(inside, every_worker_may_wait_for_a_future)
{
    wait_on_every_worker([](rp::pool &pool, job child) { pool.submit(std::move(child)).get(); });
    wait_on_every_worker([](rp::pool &pool, job child) { pool.submit(std::move(child)).wait(); });
}

Test(inside, every_worker_may_wait_for_a_group_or_destroy_one)
{
    for (bool waits : {true, false})
        wait_on_every_worker([waits](rp::pool &pool, job child) {
            int *calls = child.calls;
            rp::group group;
            pool.post(rp::options().group(group), std::move(child));
            if (waits) {
                group.wait();
                REQUIRE(*calls == 1);
            }
        });
}

static int count_leaves(rp::pool &pool, int depth)
{
    if (depth == 0)
        return 1;
    rp::future<int> left = pool.submit([&pool, depth] { return count_leaves(pool, depth - 1); });
    int right = count_leaves(pool, depth - 1);
    return left.get() + right;
}

Test(inside, futures_nest_deeper_than_there_are_workers)
{
    for (unsigned workers : {1U, 3U}) {
        rp::pool pool = threaded(workers);
        REQUIRE(pool.submit([&pool] { return count_leaves(pool, 9); }).get() == 512);
    }
}

Test(inside, a_wait_for_a_future_runs_no_other_job)
{
    std::string order;
    rp::pool pool = threaded(1);
    pool.post([&] {
        pool.post([&order] { order += "other"; });
        rp::future<void> child = pool.submit([&order] { order += "child "; });
        REQUIRE(MESSAGE_OF(pool.submit(boom).get()) == "boom" && order.empty());
        child.get();
        order += "parent ";
    });
    pool.wait();
    REQUIRE(order == "child parent other");
}

Test(inside, a_future_behind_the_waiters_key_throws_and_stays_valid)
{
    rp::future<int> behind;
    rp::options keyed = rp::options().key("k");
    rp::pool pool = threaded(1);
    pool.post(keyed, [&] {
        behind = pool.submit(keyed, [] { return 42; });
        REQUIRE(CODE_OF(behind.wait()) == RP_EDEADLK && CODE_OF(behind.get()) == RP_EDEADLK);
    });
    pool.wait();
    REQUIRE(behind.valid() && behind.get() == 42);
}

Test(inside, a_job_that_waits_for_its_own_future_gets_an_error)
{
    rp::pool pool = driven();
    rp::future<int> own;
    own = pool.submit([&own] { return CODE_OF(own.wait()); });
    run_all(pool);
    REQUIRE(own.get() == RP_EDEADLK);
}

Test(inside, a_future_gives_no_value_after_a_failure_in_an_ordered_group)
{
    std::atomic<bool> has_returned{false};
    rp::pool pool = threaded(2);
    rp::group group(RP_ORDERED | RP_CANCEL_ON_FAILURE);
    rp::future<void> first = pool.submit(rp::options().group(group), [&has_returned] {
        AWAIT(has_returned);
        boom();
    });
    rp::future<tracked> second = pool.submit(rp::options().group(group), [&has_returned] {
        has_returned = true;
        return tracked();
    });
    group.wait();
    REQUIRE(tracked::alive == 0 && group.result() == 1);
    REQUIRE(MESSAGE_OF(first.get()) == "boom" && CODE_OF(second.get()) == RP_ECANCELED);
}

Test(inside, a_group_that_cannot_finish_is_cancelled_and_waits_for_what_runs)
{
    int calls = 0;
    std::atomic<bool> has_started{false}, has_ended{false};
    auto linger = [&](rp_ctx *ctx) {
        has_started = true;
        REQUIRE(rp_ctx_sleep(ctx, RP_FOREVER) == RP_ECANCELED);
        sleep_until_ns(now_ns() + 5 * NS_PER_MS); /* This gives a missing wait the time to show. */
        has_ended = true;
    };
    rp::pool pool = threaded(2);
    pool.post(rp::options().key("k"), [&] {
        {
            rp::group group;
            pool.post(rp::options().group(group), linger);
            AWAIT(has_started);
            pool.post(rp::options().group(group).key("k"), job{&calls});
            REQUIRE(CODE_OF(group.wait()) == RP_EDEADLK);
        }
        REQUIRE(has_ended && tracked::alive == 1); /* The job behind the key ends after this one. */
    });
    pool.wait();
    REQUIRE(calls == 0 && tracked::alive == 0);
}

static void spread(rp::pool &pool, std::atomic<int> &calls, int depth)
{
    pool.post([&pool, &calls, depth] {
        calls++;
        for (int i = 0; i < 3 && depth > 1; i++)
            spread(pool, calls, depth - 1);
    });
}

Test(inside, a_pools_destructor_runs_follow_ups)
{
    std::atomic<int> calls{0};
    {
        rp::pool pool = threaded(2);
        spread(pool, calls, 4);
    }
    REQUIRE(calls == 1 + 3 + 9 + 27 && reports.empty());
}

static std::ptrdiff_t count_threads()
{
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

/* `last` gets the only reference to a pool, and gives a job that destroys it. Other jobs are behind that one.
 * The pool has no `report`, so their failures take the way to stderr. */
template <class F> static void destroy_from_a_job(F last)
{
    rp::pool other = threaded(1); /* A sanitizer starts a thread of its own along with the first. */
    std::ptrdiff_t threads = count_threads();
    int calls = 0;
    auto owner = std::make_shared<rp::pool>(threaded(1, nullptr));
    std::weak_ptr<rp::pool> watcher = owner;
    std::promise<void> start;
    owner->post([gate = start.get_future()] { gate.wait(); });
    owner->post(last(owner));
    owner->post([state = tracked()] { boom(); });
    owner->post(job{&calls, 7});
    rp::future<bool> was_gone = owner->submit([watcher] { return watcher.expired(); });
    owner.reset();
    start.set_value();
    REQUIRE(was_gone.get() && calls == 1 && tracked::alive == 0);
    AWAIT(count_threads() <= threads);
}

Test(inside, a_job_may_hold_the_last_reference_to_its_pool)
{
    destroy_from_a_job([](const std::shared_ptr<rp::pool> &pool) { return [pool] {}; });
}

Test(inside, a_job_may_destroy_its_pool_or_assign_to_it)
{
    destroy_from_a_job(
        [](std::shared_ptr<rp::pool> pool) { return [pool = std::move(pool)]() mutable { pool.reset(); }; });
    destroy_from_a_job([](const std::shared_ptr<rp::pool> &pool) { return [pool] { *pool = driven(); }; });
}

Test(inside, a_caller_driven_pool_that_its_job_destroys_drains_in_that_run)
{
    int calls = 0;
    auto owner = std::make_shared<rp::pool>(driven());
    rp_pool *handle = owner->get();
    owner->post([owner] {});
    rp::future<int> later = owner->submit(job{&calls, 7});
    owner.reset();
    REQUIRE(rp_pool_run(handle, 1, RP_FOREVER) >= 1);
    REQUIRE(calls == 1 && later.get() == 7 && tracked::alive == 0);
}
