/*
 * What an adapter gives the harness, and what it may use in return. Each adapter is linked with the harness
 * into a program of its own, which makes one pool, measures one run and exits.
 */
#ifndef BENCH_CONTENDER_H
#define BENCH_CONTENDER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A mixed job has one of this many functions, and is in one of this many groups. */
enum {
    BENCH_FUNCTIONS = 4,
    BENCH_GROUPS = 64,
};

/* A mixed job's argument, of 32 bytes. Only the harness looks inside. */
struct bench_request {
    void *arg;
    uint64_t random, question, answer;
};

typedef void (*bench_function)(struct bench_request *request);

/* The adapter defines these. The start and the stop run on the main thread, which is also a submitter. */

/* `variant` is the adapter's --variant argument, or "". An unbounded pool ignores `capacity`. */
void contender_start(unsigned workers, size_t capacity, const char *variant);

/* Has a worker call bench_job(arg), and waits for room if need be. `arg` is never NULL. */
void contender_submit(void *arg);

/* Optional. Called on each submitter after its last job, for adapters that hold jobs back. */
void contender_flush(void);

/* Called once every job has run. It is not timed. */
void contender_stop(void);

/* An adapter that runs the mixed workload defines these too. */

/* Optional. Called before contender_start, to make the groups. */
void contender_start_mixed(void);

/* Copies the request, and has a worker call bench_functions[function] and then bench_done with that copy.
 * Waits for room if need be. */
void contender_submit_mixed(unsigned function, const struct bench_request *request, unsigned group);

/* Waits until bench_done has returned for each of the group's jobs. It is called once for each group, on the
 * main thread, after the last submit. */
void contender_wait_group(unsigned group);

/* The harness defines these. */

/* The job body, the same for every contender. */
void bench_job(void *arg);

/* A mixed job's functions, and its callback. */
extern const bench_function bench_functions[BENCH_FUNCTIONS];
void bench_done(const struct bench_request *request);

/* For pools made of a queue and threads: starts `count` threads in `loop`, and joins them. */
void bench_start_workers(unsigned count, void *(*loop)(void *unused));
void bench_join_workers(void);

/* Zeroed memory, or the run fails. */
void *bench_allocate(size_t count, size_t size);

/* Fails the run with a message. */
__attribute__((noreturn, format(printf, 1, 2))) void bench_fail(const char *format, ...);

/* Ends the run with the reason why it cannot be made here. That is not a failure. */
__attribute__((noreturn, format(printf, 1, 2))) void bench_skip(const char *format, ...);

#ifdef __cplusplus
}
#endif

/* What a pool made of a queue keeps in it: a function as well as its argument, as a general pool must. */
struct bench_task {
    void (*fn)(void *arg);
    void *arg;
};

#endif
