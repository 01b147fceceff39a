/*
 * The worker set: starting threads, and letting them go. Those below the configured count stay. Growth adds
 * others above it, which leave when they have been idle for a while.
 */
#ifndef RP_THREADS_WORKERS_H
#define RP_THREADS_WORKERS_H

#include "family/family.h"

/* rp_pool_resize() for a root, without its checks. It also starts the first workers. */
int rp_workers_resize(struct sched *sched, unsigned count);

/* Adds up to this many. It waits for nothing, and may add none. */
void rp_workers_grow(struct sched *sched, uint64_t wanted);

/* Joins the threads that have finished. Unless it `waits` for a resize to end, it may return false instead.
 */
bool rp_workers_join(struct sched *sched, bool waits);

void rp_workers_destroy(struct sched *sched);

#endif
