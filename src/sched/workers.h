/*
 * The worker set: starting threads, and letting them go. Those below the configured count stay. Growth adds
 * others above it, which leave when they have been idle for a while.
 */
#ifndef RP_SCHED_WORKERS_H
#define RP_SCHED_WORKERS_H

#include "sched/sched.h"

/* rp_pool_resize() for a root, without its checks. It also starts the first workers. */
int rp_workers_resize(struct sched *sched, unsigned count);

/* Adds up to this many. It waits for nothing, and may add none. */
void rp_workers_grow(struct sched *sched, uint64_t wanted);

/* The acquire is handshake P, with a worker that begins to leave. */
static inline uint64_t workers_serving(const struct sched *sched)
{
    return load_acquire(&sched->workers.serving);
}

/* How many there are or could soon be. The acquire is handshake P, with a growth that fails. */
static inline uint64_t workers_allowed(const struct sched *sched)
{
    uint64_t serving = workers_serving(sched);
    /* Once it has rested, growth tries again for any job that waits. */
    return has_passed(load_time(&sched->workers.rest_until)) ? MAX(serving, sched->max_workers) : serving;
}

/* Each of these will take a job as soon as it gets a CPU, so growth leaves one for it. The acquire pairs with
 * runner_note_seeking(): a job that a worker took before it stopped seeking is seen to be gone. */
static inline uint64_t workers_seeking(const struct sched *sched)
{
    return load_acquire(&sched->workers.seeking);
}

static inline unsigned workers_configured(const struct sched *sched)
{
    return (unsigned)load_relaxed(&sched->workers.configured);
}

static inline unsigned workers_alive(const struct sched *sched)
{
    return (unsigned)load_relaxed(&sched->workers.alive);
}

/* Whether every worker_exit has returned. */
bool rp_workers_have_gone(struct sched *sched);

/* Joins the threads that have finished. Unless it `waits` for a resize to end, it may return false instead.
 */
bool rp_workers_join(struct sched *sched, bool waits);

void rp_workers_destroy(struct sched *sched);

#endif
