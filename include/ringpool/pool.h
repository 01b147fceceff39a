/*
 * The pool: creating it, sizing it and the ways to stop it.
 *
 * Closing is atomic with submitting: a racing submit is either refused with RP_ECLOSED or its job ends as
 * job.h says. Closing releases blocked submitters. Every stop call may be repeated, from many threads, in any
 * order, and after RP_ETIMEDOUT the pool is still valid.
 *
 * Shutdown and destroy drain the pool. They refuse other threads at once, but accept follow-ups, under the
 * usual bound: submits from the jobs, parts and callbacks of the pools that they drain. A follow-up that is
 * periodic, or has a not_before still to come, is refused. Close, stop, cancel and a shutdown's deadline
 * refuse them all, so rp_pool_close is how to end an endless chain.
 *
 * From a job or its callbacks, waiting for, shutting down or stopping that job's pool gives RP_EDEADLK and
 * changes nothing. So does waiting for its parent.
 *
 * A child pool, made with `parent`, is a whole pool whose jobs run on the parent's workers. Closing, pausing,
 * stopping, cancelling, shutting down or waiting for the parent covers its children. Counters, the bound, the
 * rate, stuck_ns, rp_pool_running, rp_pool_discard and rp_pool_run concern one pool's own jobs.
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
#include <ringpool/result.h>

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What a worker does when it has no job. In every mode an idle pool uses no CPU, and the throughput under a
 * backlog is the same. */
typedef enum {
    RP_IDLE_BALANCED, /* it spins briefly, and then sleeps */
    /* One keeps spinning while jobs have lately been less than about 250 us apart, so they start without a
     * wake. That costs at most one CPU, and none from about a millisecond after they stop. */
    RP_IDLE_LOW_LATENCY,
    /* While jobs keep coming it naps, and only a submitter that fills the pool wakes it, so a job may wait
     * about 100 us while a worker idles. It spins only in the few milliseconds after the pool was full. */
    RP_IDLE_LOW_CPU
} rp_idle;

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

    /* Scales with the cores, and gives up the order of jobs that have no key or ordered group. No job
     * starves, and the bound holds, but a submit that races with a take may be refused as if it had come
     * first. Conflicts with `handoff`, `capacity_counts_running` and `caller_driven`. */
    bool unordered;

    /* Makes a child pool. `workers` is then the most of its jobs that run at once; 0 = no limit. The parent
     * must be open, and not a child, caller-driven or hand-off. Conflicts with `caller_driven`, `handoff` and
     * the settings for threads: max_workers, unblock_signals, worker_init, worker_exit, stack_size, cpus. */
    rp_pool *parent;
    int priority; /* children only: higher goes first, and may starve lower; the parent's own jobs have 0 */
    /* Children only: the share of worker time among equal priorities; 0 = 1, which the parent has. */
    unsigned weight;

    double rate;    /* in any t seconds, at most burst + rate * t attempts start; 0 = no limit */
    unsigned burst; /* how many may start at once after a rest; 0 = 10 ms of the rate, and at least 1 */

    unsigned key_limit;  /* jobs with one key that may run at once, taken in order; 0 = 1 */
    size_t key_capacity; /* jobs with one key that are accepted and not running; 0 = only the pool's bound */

    /* Adds workers, up to this many, once a runnable job has waited a millisecond or two and none is idle;
     * 0 = never. Not below `workers`, and not with `handoff` or `caller_driven`. */
    unsigned max_workers;
    int64_t idle_ns; /* an added worker leaves after this long without a job; 0 = 10 s */

    int64_t stuck_ns; /* an attempt that runs this long is reported, once; 0 = never; no `caller_driven` */
    void (*stuck)(void *user, const rp_running *job); /* on the service thread; NULL = a line on stderr */

    /* Workers get the signal mask of the thread that creates the pool: for jobs that start programs, which
     * inherit it. */
    bool unblock_signals;

    /* Keeps the wait for a worker near this; 0 = no target. While jobs wait longer, the bound falls to about
     * as many as the workers start in this time, but not below the worker count. Jobs that wait for a key or
     * a time have room beside those. It returns to `capacity` when a worker finds nothing to do, though
     * not within this time of a backlog's expiring, and a pause does not move it. Submitters see only a full
     * pool: no accepted job is dropped, and the lower bound never causes RP_EDEADLK. Not with `handoff` or
     * `caller_driven`. */
    int64_t target_wait_ns;

    /* Anything but the default conflicts with `parent` and `caller_driven`, and RP_IDLE_LOW_CPU with
     * `handoff` too. Children get their parent's. */
    rp_idle idle;
} rp_config;

/* NULL if rp_pool_create would accept the config, else a static sentence that names the bad field. */
const char *rp_config_check(const rp_config *config) RP_RELEASE_SYMBOL(rp_config_check);

/* Starts the workers and waits for every worker_init. The pool's threads have the calling thread's affinity,
 * scheduling policy and nice value, whoever later causes one to start. They block asynchronous signals, but
 * SIGPROF and SIGVTALRM only if the calling thread does. On failure (RP_EINVAL, RP_ENOMEM, worker_init's
 * error, or RP_ECLOSED for a closed parent) *pool is NULL and nothing is left behind. */
int rp_pool_create(rp_pool **pool, const rp_config *config) RP_RELEASE_SYMBOL(rp_pool_create);

/*
 * Drains and frees the pool. NULL is fine. Calls already blocked on the pool are released and waited for, but
 * only the jobs that it drains may begin new ones. Parent and child may be destroyed in either order, or at
 * once: a child that outlives its parent is drained and closed. The first follow-up that it accepts after
 * 10 s gets a line on stderr.
 *
 * From a job or callback of the pool, its parent, its children or its siblings, it returns at once, and the
 * pool drains and frees itself. `user` and the jobs' data must outlive that. A caller-driven pool does so
 * before the outermost call that ran the job or callback returns.
 */
void rp_pool_destroy(rp_pool *pool);

/* Waits until no accepted job is unfinished, and changes nothing. RP_OK or RP_ETIMEDOUT. */
int rp_pool_wait(rp_pool *pool, rp_deadline deadline);

/* Refuses new jobs, follow-ups too; accepted ones still run. Async-signal-safe. */
void rp_pool_close(rp_pool *pool);

/* Drains, honouring delays and retries. RP_OK means that every job has ended and every worker_exit has
 * returned. At the deadline it cancels the pool and returns RP_ETIMEDOUT. On a caller-driven pool it runs the
 * remaining jobs itself. It ends a pause for good.
 *
 * Shutdown and stop overrun their deadline by at most about 20 ms and one callback. The pool's threads, or a
 * later call, finish the discarding. */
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
 * start, the count stays as it was and the error is returned. RP_ECLOSED on a closed pool. For a child it
 * sets the most jobs that run at once, and 0 is no limit. */
int rp_pool_resize(rp_pool *pool, unsigned workers);

/*
 * Takes no more jobs, then waits until none is running, callbacks and parts included; jobs that are
 * themselves in this call do not count. Submits, delays and cancellation go on. Pauses do not nest, and a
 * child's own pause is separate from its parent's.
 *
 * The pool stays paused after RP_ETIMEDOUT, and after RP_EDEADLK, which means that a running job waits
 * with no deadline for room, or for jobs, that only a resume could bring, of this pool or another of its
 * family. RP_ECANCELED if a resume or shutdown comes during the wait; RP_ECLOSED after a shutdown.
 */
int rp_pool_pause(rp_pool *pool, rp_deadline deadline);
void rp_pool_resume(rp_pool *pool);

/* Sets `rate` and `burst`, on any pool and at once for jobs that already wait. It adds no burst. A rate of 0
 * lifts the limit. A drain honours the rate; stop, cancel and discard do not. */
int rp_pool_set_rate(rp_pool *pool, double rate, unsigned burst);

/* Runs up to `max` (1 or more) waiting jobs on this thread, waiting until the deadline for the first. Returns
 * how many ran (0 if it only discarded), RP_ETIMEDOUT, or RP_ECLOSED once none waits and none can come.
 * It is how a caller-driven pool runs, and on any other pool but a child it helps the workers. It obeys a
 * pause and a rate. */
int rp_pool_run(rp_pool *pool, int max, rp_deadline deadline);

/* A descriptor that is readable while rp_pool_run would not block. RP_EINVAL unless the pool is
 * caller-driven; RP_ENOMEM if it cannot be made. It can also be readable with nothing to run, so run with
 * RP_NO_WAIT, which clears it. */
int rp_pool_fd(rp_pool *pool);

/* A descriptor that is readable while the bound has room or the pool is closed; or RP_ENOMEM. It can also be
 * readable with no room: a submit that gets RP_EFULL clears it. */
int rp_pool_room_fd(rp_pool *pool);

#ifdef __cplusplus
}
#endif

#endif
