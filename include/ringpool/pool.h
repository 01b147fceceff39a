/*
 * The pool: creating it, sizing it and the ways to stop it.
 *
 * Closing is atomic with submitting: a racing submit is either refused with RP_ECLOSED or its job ends as
 * job.h says. Closing releases blocked submitters. A closed pool refuses its own jobs' children too, so
 * recursive work waits first and closes after. Every stop call may be repeated, from many threads, in any
 * order, and after RP_ETIMEDOUT the pool is still valid.
 *
 * From a job or its callbacks, waiting for, shutting down or stopping that job's pool gives RP_EDEADLK and
 * changes nothing.
 *
 *     rp_pool *pool;
 *     if (rp_pool_create(&pool, &(rp_config){.workers = 4, .capacity = 256}) != RP_OK)
 *         return 1;
 *     rp_submit(pool, job, arg);
 *     rp_pool_shutdown(pool, rp_in_ms(5000));
 *     rp_pool_destroy(pool);
 */
#ifndef RINGPOOL_POOL_H
#define RINGPOOL_POOL_H

#include <ringpool/deadline.h>
#include <ringpool/job.h>

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rp_config {
    const char *name; /* thread names and the metrics label; default "ringpool" */
    unsigned workers; /* 0 = usable CPUs: the affinity mask and the cgroup quota, rounded up */
    size_t capacity;  /* waiting jobs, exactly, including those behind a key, delay or backoff; 0 = 1024 */
    bool capacity_counts_running; /* the bound covers waiting plus running jobs */
    bool handoff;       /* no buffer: the bound is the worker count, running jobs included; no `capacity` */
    bool caller_driven; /* no workers: see rp_pool_run; no `workers`, `handoff` or resize */
    rp_token *token;    /* when it is cancelled or expires, so is the pool */
    const rp_retry *retry; /* the policy for idempotent jobs that bring none */
    void (*report)(void *user, const rp_outcome *outcome); /* every job that did not succeed, once */
    void (*observer)(void *user, const rp_event *event);
    bool timing; /* keep wait-time and run-time histograms for rp_prometheus */
    /* Runs on each new worker. A non-zero result fails the create or resize, which returns it. */
    int (*worker_init)(void *user, unsigned index, void **local);
    /* Runs on each leaving worker whose worker_init succeeded. */
    void (*worker_exit)(void *user, unsigned index, void *local);
    void *user;           /* passed to the callbacks above and to should_retry */
    size_t stack_size;    /* of the pool's threads; 0 = the system's default */
    const unsigned *cpus; /* worker i is pinned to cpus[i % cpu_count] */
    size_t cpu_count;
} rp_config;

/* NULL if rp_pool_create would accept the config, else a static sentence that names the bad field. */
const char *rp_config_check(const rp_config *config);

/* Starts the workers and waits for every worker_init. Their threads block asynchronous signals. On failure
 * (RP_EINVAL, RP_ENOMEM or worker_init's error) *pool is NULL and nothing is left behind. */
int rp_pool_create(rp_pool **pool, const rp_config *config);

/* Closes, drains and frees the pool. NULL is fine. Calls already blocked on the pool are released and waited
 * for, but no new call may race with it. Never call it from the pool's own job or callback. */
void rp_pool_destroy(rp_pool *pool);

/* Waits until no accepted job is unfinished, and changes nothing. RP_OK or RP_ETIMEDOUT. */
int rp_pool_wait(rp_pool *pool, rp_deadline deadline);

/* Refuses new jobs; accepted ones still run. Async-signal-safe. */
void rp_pool_close(rp_pool *pool);

/* Closes and drains, honouring delays and retries. RP_OK means that every job has ended and every worker_exit
 * has returned. At the deadline it cancels the pool and returns RP_ETIMEDOUT. On a caller-driven pool it runs
 * the remaining jobs itself. */
int rp_pool_shutdown(rp_pool *pool, rp_deadline deadline);

/* Closes, discards waiting jobs and waits for running ones, which it never cancels. RP_OK as for shutdown, or
 * RP_ETIMEDOUT. */
int rp_pool_stop(rp_pool *pool, rp_deadline deadline);

/* Closes, discards waiting jobs and cancels running ones, without waiting for them. */
void rp_pool_cancel(rp_pool *pool);

/* Discards up to `max` waiting jobs, oldest runnable first, then those behind a delay, backoff or key.
 * Returns how many. The pool stays open. */
size_t rp_pool_discard(rp_pool *pool, size_t max);

/* Sets the worker count, 1 or more. Surplus workers leave after their current job. If a new worker cannot
 * start, the count stays as it was and the error is returned. RP_ECLOSED on a closed pool. */
int rp_pool_resize(rp_pool *pool, unsigned workers);

/* Runs up to `max` (1 or more) waiting jobs on this thread, waiting until the deadline for the first. Returns
 * how many ran (0 if it only discarded), RP_ETIMEDOUT, or RP_ECLOSED once the pool is closed and none waits.
 * It is how a caller-driven pool runs, and on any other pool it helps the workers. */
int rp_pool_run(rp_pool *pool, int max, rp_deadline deadline);

/* A descriptor that is readable while rp_pool_run would not block. RP_EINVAL unless the pool is
 * caller-driven; RP_ENOMEM if it cannot be made. It can also be readable with nothing to run, so run with
 * RP_NO_WAIT, which clears it. */
int rp_pool_fd(rp_pool *pool);

#ifdef __cplusplus
}
#endif

#endif
