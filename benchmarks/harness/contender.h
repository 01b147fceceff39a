/*
 * What an adapter gives the harness, and what it may use in return. Each adapter is linked with the harness
 * into a program of its own, which makes one pool, measures one run and exits.
 */
#ifndef BENCH_CONTENDER_H
#define BENCH_CONTENDER_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The adapter defines these. The start and the stop run on the main thread, which is also a submitter. */

/* `variant` is the adapter's --variant argument, or "". An unbounded pool ignores `capacity`. */
void contender_start(unsigned workers, size_t capacity, const char *variant);

/* Has a worker call bench_job(arg), and waits for room if need be. `arg` is never NULL. */
void contender_submit(void *arg);

/* Optional. Called on each submitter after its last job, for adapters that hold jobs back. */
void contender_flush(void);

/* Called once every job has run. It is not timed. */
void contender_stop(void);

/* The harness defines these. */

/* The job body, the same for every contender. */
void bench_job(void *arg);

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
