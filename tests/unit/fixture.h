/*
 * What the unit tests share. Criterion runs each test in a process of its own, so globals start as zeros.
 *
 * No test depends on speed. Where a deadline must fall after some event, the test widens the window until it
 * did (see WIDENING); where it must not pass at all, it is FAR away.
 */
#ifndef TESTS_UNIT_FIXTURE_H
#define TESTS_UNIT_FIXTURE_H

#include "support/gate.h"
#include "support/sanitizers.h"
#include "support/threads.h"
#include "support/watchdog.h"

#include <criterion/criterion.h>
#include <ringpool/ringpool.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Every test of the suite has a watchdog, and its pool, tokens and groups are freed after it. */
#define SUITE(name) TestSuite(name, .init = fixture_init, .fini = fixture_fini)
void fixture_init(void);
void fixture_fini(void);

/* Assertions that end the test. Unlike cr_assert, they are safe in any thread or forked child. */
#define EXPECT(...) ((__VA_ARGS__) ? (void)0 : fail_at(__FILE__, __LINE__, "false: %s", #__VA_ARGS__))
#define EXPECT_IN(actual, low, high) \
    expect_in((int64_t)(actual), (int64_t)(low), (int64_t)(high), #actual, __FILE__, __LINE__)
#define EXPECT_EQ(actual, expected) \
    expect_eq((int64_t)(actual), (int64_t)(expected), #actual, __FILE__, __LINE__)
#define EXPECT_GE(actual, low) EXPECT_IN(actual, low, INT64_MAX)
#define EXPECT_OK(actual) EXPECT_EQ(actual, RP_OK)
#define EXPECT_STR(actual, expected) expect_str(actual, expected, __FILE__, __LINE__)
#define EXPECT_CONTAINS(text, part) expect_contains(text, part, __FILE__, __LINE__)
__attribute__((noreturn, format(printf, 3, 4))) void fail_at(const char *file, int line, const char *format,
                                                             ...);
void expect_in(int64_t actual, int64_t low, int64_t high, const char *text, const char *file, int line);
void expect_eq(int64_t actual, int64_t expected, const char *text, const char *file, int line);
void expect_str(const char *actual, const char *expected, const char *file, int line);
void expect_contains(const char *text, const char *part, const char *file, int line);

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define AS_ARG(number) ((void *)(uintptr_t)(number))
#define AS_NUMBER(arg) ((unsigned)(uintptr_t)(arg))

/* ---- Time ---- */

#define FAR_NS (3600 * NS_PER_S)
#define FAR rp_in_ns(FAR_NS)
#define PAST rp_in_ms(0)
#define BRIEFLY rp_in_ms(2)
#define PATIENTLY rp_in_ms(PATIENCE_MS)

/* Runs `call`, which uses `deadline`, and expects RP_ETIMEDOUT no earlier than that. */
#define EXPECT_TIMES_OUT(call)            \
    do {                                  \
        rp_deadline deadline = BRIEFLY;   \
        EXPECT_EQ(call, RP_ETIMEDOUT);    \
        EXPECT_GE(now_ns(), deadline.ns); \
    } while (0)

/* Calls scenario(window_ns) with ever wider windows until it returns true: its set-up fitted in one. */
#define WIDENING(scenario)                                       \
    for (int64_t window_ = 4 * NS_PER_MS; !(scenario)(window_);) \
    window_ *= 2

/* ---- The pool under test ---- */

extern rp_pool *pool;
extern struct tally reports; /* calls of the `report` that OPEN_POOL supplies if the config has none */

/* Destroys the previous pool, zeroes the tallies and probes, and creates the next. */
#define OPEN_POOL(...) open_pool((rp_config){__VA_ARGS__})
void open_pool(rp_config config);

/* Releases held workers and destroys the pool. */
void destroy_pool(void);

/* Holds this many more workers in plain jobs, and returns once they all are. */
void hold_workers(unsigned count);
void release_workers(void);

/* Releases held workers, waits for the pool and checks that the counters agree as they must at rest. */
void drain(void);

/* A shutdown that loses its CPU keeps its deadline, and leaves a caller-driven pool's jobs to a later call.
 */
void finish_discarding(void);

#define SUBMIT_BY(deadline, ...) rp_submit_job(pool, &(rp_job){__VA_ARGS__}, deadline)
#define SUBMIT(...) SUBMIT_BY(RP_FOREVER, __VA_ARGS__)
#define TRY_SUBMIT(...) SUBMIT_BY(RP_NO_WAIT, __VA_ARGS__)
#define REGISTER(name, ...) rp_register(pool, name, &(rp_definition){__VA_ARGS__})
rp_stats stats(void);

/* A token or group that lasts until the test ends. */
rp_token *new_token(rp_token *parent, rp_deadline expires);
rp_group *new_group(rp_token *parent, unsigned flags);

/* A policy that retries every failure. */
#define RETRY(...) (&(rp_retry){.should_retry = always_retry, __VA_ARGS__})
bool always_retry(void *user, const rp_outcome *attempt);

/* ---- Jobs ---- */

enum {
    JOB_ERROR = -42
};

extern struct tally ran; /* entries into count_job and the probe jobs */
int count_job(rp_ctx *ctx, void *arg);
int fail_job(rp_ctx *ctx, void *arg); /* returns JOB_ERROR */

/* Expects arg to be the number of jobs that ran before it. */
int in_order_job(rp_ctx *ctx, void *arg);

/* Returns once AS_NUMBER(arg) jobs have been entered, so that many must run at once. */
int meet_job(rp_ctx *ctx, void *arg);

/* Records what happens to one job. */
struct probe {
    struct tally runs, endings;
    struct gate go;
    unsigned position;  /* value of `ran` after its latest start, so from 1 */
    int64_t started_ns; /* of its latest attempt */
    rp_outcome outcome; /* with copies of the strings */
    char name[RP_MAX_NAME_BYTES + 1], message[64];
};

extern struct probe probes[8];

/* The fields of a job that runs `job` on probes[index]. */
#define PROBE(job, index) .fn = (job), .arg = &probes[index], .done = probe_done
int probe_succeeds(rp_ctx *ctx, void *probe);
int probe_fails(rp_ctx *ctx, void *probe);  /* with JOB_ERROR and the message "attempt N" */
int probe_holds(rp_ctx *ctx, void *probe);  /* waits for `go`, then returns the status */
int probe_sleeps(rp_ctx *ctx, void *probe); /* returns the status when it changes */
int probe_holds_and_fails(rp_ctx *ctx, void *probe);
void probe_done(void *probe, const rp_outcome *outcome);
void probe_done_and_hold(void *probe, const rp_outcome *outcome);

#define AWAIT_START(index) tally_await(&probes[index].runs, 1)

/* Waits for the probe's ending, and expects that it had one, like this. */
#define EXPECT_ENDING(index, end, result, attempts) \
    expect_ending(&probes[index], end, result, attempts, __FILE__, __LINE__)
#define EXPECT_SUCCEEDED(index) EXPECT_ENDING(index, RP_END_SUCCEEDED, 0, 1)
#define EXPECT_DISCARDED(index, result) EXPECT_ENDING(index, RP_END_DISCARDED, result, 0)
void expect_ending(struct probe *probe, rp_end end, int result, unsigned attempts, const char *file,
                   int line);

/* ---- Calls for call_start ---- */

int submit_plain(void *unused); /* rp_submit of count_job */
int submit_job(void *job);      /* with no deadline */
int wait_for_pool(void *unused);
int run_one(void *unused); /* rp_pool_run */
int shut_down_pool(void *unused);
int stop_pool(void *unused);

/* ---- Descriptors ---- */

bool is_readable(int fd);

/* Blocks until AS_NUMBER(fd) is readable, and returns RP_OK. */
int await_readable(void *fd);

#endif
