/* rp::asio_executor. This file is built for standalone Asio and, with WITH_BOOST, for Boost.Asio. */
#include "../fixture.hpp"

#ifdef __clang__ /* These versions of Asio look for clang's coroutines only in <experimental/coroutine>. */
#define ASIO_HAS_CO_AWAIT 1
#define ASIO_HAS_STD_COROUTINE 1
#define BOOST_ASIO_HAS_CO_AWAIT 1
#define BOOST_ASIO_HAS_STD_COROUTINE 1
#endif

#ifdef WITH_BOOST
#include <boost/asio.hpp>
namespace asio = boost::asio;
#else
#include <asio.hpp>
#endif

#include <ringpool/asio.hpp>

#include <csignal>
#include <filesystem>

using asio::use_awaitable;
using asio::ip::tcp;

TestSuite(executor, .init = arm_watchdog);

/* Every handler goes through Asio's type-erased executor or this one type, which keeps the build short. */
using handler = std::function<void()>;

static rp::pool small_pool()
{
    rp_config config{};
    config.workers = 2;
    config.capacity = 4;
    return rp::pool(config);
}

/* A handler that must not run. It keeps `owned` and a tracked object for as long as it exists. */
static handler forbidden(std::shared_ptr<void> owned = nullptr)
{
    return [owned = std::move(owned), state = std::make_shared<tracked>()] { die("a handler ran"); };
}

static void after(asio::steady_timer &timer, std::chrono::nanoseconds delay, handler next)
{
    timer.expires_after(delay);
    timer.async_wait([next = std::move(next)](auto) { next(); });
}

static void spawn(const asio::any_io_executor &executor, asio::awaitable<void> body)
{
    asio::co_spawn(executor, std::move(body), [](const std::exception_ptr &thrown) { REQUIRE(!thrown); });
}

static std::ptrdiff_t count_threads()
{
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

Test(executor, those_of_one_pool_are_equal_and_share_a_context)
{
    rp::pool pool = threaded(1), child = pool.child();
    rp::asio_executor first(pool), second(pool.get()), other(child);
    auto context_of = [](const auto &executor) { return &asio::query(executor, asio::execution::context); };
    REQUIRE(first == second && context_of(first) == context_of(second));
    REQUIRE(first != other && context_of(first) != context_of(other));
    REQUIRE(asio::any_io_executor(first) == asio::any_io_executor(second));
    REQUIRE(CODE_OF(rp::asio_executor{nullptr}) == RP_EINVAL);
}

Test(executor, a_full_pool_refuses_no_handler_and_only_dispatch_runs_one_at_once)
{
    std::string order;
    rp::pool pool = driven(1);
    rp::asio_executor executor(pool);
    auto note = [&order](char letter) -> handler { return [&order, letter] { order += letter; }; };
    asio::dispatch(executor, handler([&] {
                       asio::post(executor, note('c'));
                       asio::dispatch(executor, note('a'));
                       order += 'b';
                   }));
    asio::post(executor, handler(boom));
    REQUIRE(order.empty() && !pool.try_post([] {}));
    run_all(pool);
    REQUIRE(order == "abc" && reports == "panic boom;");
}

static asio::awaitable<void> hop(rp_pool *pool, std::atomic<int> &finished, tracked = {})
{
    asio::any_io_executor executor = co_await asio::this_coro::executor;
    asio::steady_timer timer(executor, 1ms);
    co_await timer.async_wait(use_awaitable);
    for (int i = 0; i < 3; i++) {
        REQUIRE(rp_ctx_pool(rp_ctx_current()) == pool);
        co_await asio::post(executor, use_awaitable);
    }
    finished++;
}

Test(executor, a_drain_waits_for_two_thousand_coroutines_on_a_small_pool)
{
    std::atomic<int> finished{0};
    {
        rp::pool pool = small_pool();
        for (int i = 0; i < 2000; i++)
            spawn(rp::asio_executor(pool), hop(pool.get(), finished));
    }
    REQUIRE(finished == 2000 && tracked::alive == 0);
}

Test(executor, a_strand_runs_its_handlers_in_order_and_one_at_a_time)
{
    int next[4] = {};
    rp::pool pool = small_pool();
    std::vector<asio::strand<rp::asio_executor>> strands;
    while (strands.size() < std::size(next))
        strands.push_back(asio::make_strand(rp::asio_executor(pool)));
    for (int turn = 0; turn < 1000; turn++)
        for (std::size_t i = 0; i < strands.size(); i++)
            asio::post(strands[i], handler([&, turn, i] {
                           REQUIRE(strands[i].running_in_this_thread() && next[i]++ == turn);
                       }));
    REQUIRE(pool.shutdown() && next[0] + next[1] + next[2] + next[3] == 4000);
}

static asio::awaitable<void> echo_once(tcp::acceptor acceptor, tracked = {})
{
    tcp::socket peer = co_await acceptor.async_accept(use_awaitable);
    char byte = 0;
    while (byte != '.') {
        co_await peer.async_read_some(asio::buffer(&byte, 1), use_awaitable);
        co_await peer.async_write_some(asio::buffer(&byte, 1), use_awaitable);
    }
}

static asio::awaitable<void> ask(tcp::endpoint server, std::string &answer)
{
    tcp::socket peer(co_await asio::this_coro::executor);
    co_await peer.async_connect(server, use_awaitable);
    std::string question = "hello.";
    for (char &byte : question) {
        co_await peer.async_write_some(asio::buffer(&byte, 1), use_awaitable);
        answer += ' ';
        co_await peer.async_read_some(asio::buffer(&answer.back(), 1), use_awaitable);
    }
}

static tcp::endpoint start_server(const rp::asio_executor &executor)
{
    tcp::acceptor acceptor(executor, {asio::ip::address_v4::loopback(), 0});
    tcp::endpoint address = acceptor.local_endpoint();
    spawn(asio::make_strand(executor), echo_once(std::move(acceptor)));
    return address;
}

Test(executor, sockets_talk_over_loopback_during_a_drain)
{
    std::string answers[8];
    rp::pool pool = small_pool();
    rp::asio_executor executor(pool);
    for (std::string &answer : answers)
        spawn(executor, ask(start_server(executor), answer));
    REQUIRE(pool.shutdown() && tracked::alive == 0);
    for (const std::string &answer : answers)
        REQUIRE(answer == "hello.");
}

Test(executor, outstanding_work_takes_no_room_and_holds_a_drain_open)
{
    bool has_run = false;
    rp::pool pool = small_pool();
    rp::asio_executor executor(pool);
    asio::steady_timer timer(executor);
    after(timer, 1h, [&has_run] { has_run = true; });
    REQUIRE(pool.wait(rp::no_wait) && pool.stats().submitted == 0);
    std::thread drain([&] { REQUIRE(pool.shutdown() && has_run); });
    AWAIT(CODE_OF(pool.post([] {})) == RP_ECLOSED);
    timer.cancel();
    drain.join();
}

Test(executor, work_may_pass_between_a_handler_and_another_thread)
{
    rp::pool pool = driven();
    std::vector<rp::asio_executor> work;
    auto begin_work = [&] {
        work.push_back(asio::require(rp::asio_executor(pool), asio::execution::outstanding_work.tracked));
    };
    auto run = [&pool](handler next) {
        asio::post(rp::asio_executor(pool), std::move(next));
        REQUIRE(rp_pool_run(pool.get(), 1, RP_NO_WAIT) == 1);
    };
    run([&] {
        while (work.size() < 10)
            begin_work();
        std::thread([&work] { work.clear(); }).join();
        begin_work();
    });
    pool.close();
    REQUIRE(rp_pool_run(pool.get(), 1, RP_NO_WAIT) == RP_ETIMEDOUT);
    run([&work] { work.clear(); });
    REQUIRE(rp_pool_run(pool.get(), 1, RP_NO_WAIT) == RP_ECLOSED);
}

Test(executor, a_stop_a_cancel_or_a_deadline_destroys_handlers_without_waiting_for_work)
{
    for (int way = 0; way < 3; way++) {
        rp::pool pool = small_pool();
        rp::asio_executor executor(pool);
        asio::steady_timer timer(executor);
        after(timer, 1h, forbidden());
        if (way < 2) {
            pool.pause();
            asio::post(executor, forbidden());
        }
        if (way == 1)
            pool.cancel();
        REQUIRE(way == 0 ? pool.stop() : way == 1 ? pool.shutdown() : !pool.shutdown(1ms));
        asio::post(executor, forbidden());
        REQUIRE(tracked::alive == 1);
        timer.cancel();
        AWAIT(tracked::alive == 0);
    }
}

Test(executor, destroying_a_stopped_pool_destroys_what_waits_and_owns_itself)
{
    threaded(1).wait(); /* A sanitizer starts a thread of its own with the first. */
    std::ptrdiff_t threads = count_threads();
    std::atomic<int> finished{0};
    {
        rp::pool pool = small_pool();
        rp::asio_executor executor(pool);
        start_server(executor);
        auto timer = std::make_shared<asio::steady_timer>(executor);
        after(*timer, 1h, forbidden(timer));
        pool.wait();
        pool.pause();
        auto strand = std::make_shared<asio::strand<rp::asio_executor>>(executor);
        asio::post(*strand, forbidden(strand));
        spawn(*strand, hop(pool.get(), finished));
        pool.stop();
    }
    REQUIRE(tracked::alive == 0 && finished == 0);
    AWAIT(count_threads() <= threads);
}

Test(executor, everything_may_outlive_the_pool)
{
    for (bool is_stopped : {false, true}) {
        std::optional<rp::pool> pool = small_pool();
        rp::asio_executor executor(*pool);
        auto strand = asio::make_strand(executor);
        asio::steady_timer timer(executor);
        if (is_stopped) {
            after(timer, 1h, forbidden());
            pool->stop();
        }
        pool.reset();
        asio::post(executor, forbidden());
        asio::post(strand, forbidden());
        REQUIRE(tracked::alive == 0);
        after(timer, 0s, forbidden());
        AWAIT(tracked::alive == 0);
    }
}

Test(executor, a_handler_may_own_the_pool_and_the_last_executor)
{
    threaded(1).wait();
    std::ptrdiff_t threads = count_threads();
    static std::atomic<bool> may_end;
    for (bool is_stopped : {false, true}) {
        may_end = false;
        {
            auto pool = std::make_shared<rp::pool>(small_pool());
            /* The handler is destroyed by a worker, or by the I/O thread if the pool refuses it. */
            std::shared_ptr<asio::steady_timer> timer(new asio::steady_timer(rp::asio_executor(*pool)),
                                                      [pool](asio::steady_timer *last) mutable {
                                                          delete last;
                                                          pool.reset();
                                                      });
            std::shared_ptr<void> gate(nullptr, [timer](void *) { AWAIT(may_end); });
            if (is_stopped)
                pool->stop();
            after(*timer, 0s, [gate = std::move(gate)] {});
        }
        may_end = true;
        AWAIT(count_threads() <= threads);
    }
}

Test(executor, the_io_thread_takes_no_signal)
{
    rp::pool pool = driven();
    rp::asio_executor executor(pool);
    asio::steady_timer timer(executor);
    std::atomic<int> blocks{-1};
    pool.stop();
    std::shared_ptr<void> probe(nullptr, [&blocks](void *) {
        sigset_t mask;
        pthread_sigmask(SIG_BLOCK, nullptr, &mask);
        blocks = sigismember(&mask, SIGTERM);
    });
    after(timer, 1h, forbidden(std::move(probe)));
    timer.cancel();
    AWAIT(blocks != -1);
    REQUIRE(blocks == 1);
}
