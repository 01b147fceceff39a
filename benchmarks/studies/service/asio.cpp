// A strand for each account. A strand orders handlers and not whole requests, so each account also has a
// queue. The limit on calls and the log's queue are under mutexes, which saves two hops between strands.
#include "service.h"

#include <boost/asio/bind_executor.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <queue>
#include <thread>
#include <vector>

namespace asio = boost::asio;

namespace
{

using executor = asio::io_context::executor_type;
using clock_type = std::chrono::steady_clock;

asio::io_context context;
auto open_work = asio::make_work_guard(context);
std::vector<std::thread> threads;

struct account {
    asio::strand<executor> strand{context.get_executor()};
    asio::basic_waitable_timer<clock_type, asio::wait_traits<clock_type>, executor> timer{context};
    std::queue<request *> requests; // The first is being served.
};
std::deque<account> accounts(ACCOUNTS);

std::mutex calls_lock;
int calls;
std::queue<account *> waiting_to_call;

std::mutex log_lock;
std::condition_variable log_changed;
std::vector<void *> to_commit;
bool stopping;

void write_log()
{
    for (std::vector<void *> batch;; batch.clear()) {
        std::unique_lock lock(log_lock);
        log_changed.wait(lock, [] { return stopping || !to_commit.empty(); });
        if (to_commit.empty())
            return;
        batch.swap(to_commit);
        lock.unlock();
        for (size_t first = 0; first < batch.size(); first += MOST_COMMIT)
            requests_commit(&batch[first], std::min<size_t>(MOST_COMMIT, batch.size() - first));
    }
}

void append(request *finished)
{
    std::unique_lock lock(log_lock);
    to_commit.push_back(finished);
    bool is_first = to_commit.size() == 1;
    lock.unlock();
    if (is_first)
        log_changed.notify_one();
}

void call(account &owner);

void serve(account &owner)
{
    request_work(owner.requests.front());
    std::unique_lock lock(calls_lock);
    if (calls == MOST_CALLS) {
        waiting_to_call.push(&owner);
        return;
    }
    calls++;
    lock.unlock();
    call(owner);
}

void pass_on_call()
{
    std::unique_lock lock(calls_lock);
    if (waiting_to_call.empty()) {
        calls--;
        return;
    }
    account *next = waiting_to_call.front();
    waiting_to_call.pop();
    lock.unlock();
    asio::dispatch(next->strand, [next] { call(*next); });
}

void call(account &owner)
{
    request_begin_call(owner.requests.front());
    owner.timer.expires_after(std::chrono::nanoseconds(CALL_NS));
    owner.timer.async_wait(asio::bind_executor(owner.strand, [&owner](boost::system::error_code) {
        request_end_call(owner.requests.front());
        pass_on_call();
        append(owner.requests.front());
        owner.requests.pop();
        if (!owner.requests.empty())
            serve(owner);
    }));
}

} // namespace

void service_start()
{
    threads.emplace_back(write_log);
    // Leaving a CPU to the clients and the log gives more requests a second, for less CPU.
    for (unsigned i = 1; i < std::max(std::thread::hardware_concurrency(), 2U); i++)
        threads.emplace_back([] { context.run(); });
}

void service_accept(struct request *request)
{
    account &owner = accounts[request->account];
    asio::post(owner.strand, [&owner, request] {
        owner.requests.push(request);
        if (owner.requests.size() == 1)
            serve(owner);
    });
}

void service_stop()
{
    open_work.reset();
    {
        std::lock_guard lock(log_lock);
        stopping = true;
    }
    log_changed.notify_one();
    for (std::thread &thread : threads)
        thread.join();
}
