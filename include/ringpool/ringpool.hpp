/*
 * ringpool for C++17: the only header to include, but for coro.hpp and asio.hpp. It adds no code to the
 * library, and the rules of the C calls hold. Every object gives its C handle through get().
 *
 *     rp::pool pool;
 *     pool.post([text = std::string("hello")] { std::puts(text.c_str()); });
 *     rp::future<int> answer = pool.submit([] { return 42; });
 *     pool.wait();
 *
 * Throw instead of calling rp_ctx_panic, which runs no destructors.
 */
#ifndef RINGPOOL_RINGPOOL_HPP
#define RINGPOOL_RINGPOOL_HPP

#include <ringpool/ringpool.h>

#include <ringpool/batch.hpp>
#include <ringpool/deadline.hpp>
#include <ringpool/forkjoin.hpp>
#include <ringpool/future.hpp>
#include <ringpool/group.hpp>
#include <ringpool/options.hpp>
#include <ringpool/pending.hpp>
#include <ringpool/pool.hpp>
#include <ringpool/result.hpp>
#include <ringpool/token.hpp>

#endif
