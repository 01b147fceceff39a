/* Pools and jobs that several of ringpool's own cases use. */
#ifndef STUDY_POOLS_H
#define STUDY_POOLS_H

#include "ringpool_common.h"
#include "study.h"

/* A wait that takes this long has hung. */
#define PATIENCE rp_in_ms(10000)

rp_pool *make_pool(rp_config config);
rp_group *make_group(unsigned flags);
void submit(rp_pool *pool, rp_job job);
rp_stats stats_of(rp_pool *pool);

/* Waits for the pool, checks that exactly that many jobs succeeded, and destroys it. */
void finish_pool(rp_pool *pool, int64_t succeeded);

/* Cancels whatever is left, checks that every accepted job ended, and destroys the pool. */
void abandon_pool(rp_pool *pool);

/* Submits `count` copies of the job, with a function that blocks until the pool is cancelled. Returns the
 * time at which the last of them started. */
int64_t occupy_workers(rp_pool *pool, int count, rp_job job);

int do_nothing(rp_ctx *ctx, void *arg);
int sleep_1ms(rp_ctx *ctx, void *arg);

#endif
