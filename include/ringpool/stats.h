/*
 * Counters and metrics. At rest, submitted == completed == succeeded + failed. Under load no gauge shows an
 * impossible value, no total falls, and completed <= submitted. Reading them does not stop the workers.
 *
 *     char text[8192];
 *     if (rp_prometheus(text, sizeof text, &pool, 1) < sizeof text)
 *         fputs(text, stdout);
 */
#ifndef RINGPOOL_STATS_H
#define RINGPOOL_STATS_H

#include <ringpool/job.h>
#include <ringpool/result.h>

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rp_stats {
    uint64_t submitted; /* jobs accepted */
    uint64_t started;   /* jobs whose function was entered */
    uint64_t completed; /* jobs that have ended */
    uint64_t succeeded;
    uint64_t failed;    /* includes discarded and panicked jobs */
    uint64_t discarded; /* jobs that never ran */
    uint64_t panics;    /* attempts that panicked */
    uint64_t retries;   /* attempts after a job's first */
    uint64_t rejected;  /* calls refused for lack of room */
    uint64_t merged;    /* calls answered with RP_EALREADY */
    uint64_t active;    /* jobs running now, with their callbacks */
    uint64_t queued;    /* jobs waiting now, for a worker, key, delay or backoff, or to end */
    unsigned workers;   /* the configured count; 0 for a caller-driven pool */
    size_t capacity;    /* the bound; for a hand-off pool, the worker count */
    unsigned threads;   /* workers alive now; 0 for a child */
    bool paused;
    uint64_t suspended; /* those of the active jobs that hold no worker; see pending.h */
    size_t limit;       /* the bound in force: the capacity, unless target_wait_ns has lowered it */
} rp_stats;

/* Fills `stats`; with zeros for a pool inherited through fork. */
void rp_pool_stats(rp_pool *pool, rp_stats *stats) RP_RELEASE_SYMBOL(rp_pool_stats);

/* Waiting plus running jobs. */
size_t rp_pool_size(rp_pool *pool);

/* Describes up to `max` of the attempts in progress, longest first, and returns how many there are. A job is
 * listed once, however it is split, and so is a batch. It stops no worker. */
size_t rp_pool_running(rp_pool *pool, rp_running *jobs, size_t max) RP_RELEASE_SYMBOL(rp_pool_running);

/*
 * Writes the pools' metrics in the Prometheus text format. Like snprintf, it writes at most `size` bytes with
 * the terminator and returns the full length. The metrics are ringpool_jobs_<field>_total for each total
 * above, ringpool_jobs_active, ringpool_jobs_queued, ringpool_jobs_suspended, ringpool_workers,
 * ringpool_capacity, ringpool_limit, ringpool_threads, ringpool_paused, ringpool_job_longest_running_seconds
 * and, with `timing`, the histograms ringpool_job_wait_seconds (from when a job was due) and
 * ringpool_job_run_seconds. Each is labelled pool="<name>". A name that an earlier pool of the page has gets
 * -2, -3 and so on, skipping names in use. If memory runs out it writes an empty page and returns 0.
 */
size_t rp_prometheus(char *buffer, size_t size, rp_pool *const *pools, size_t count);

#ifdef __cplusplus
}
#endif

#endif
