/*
 * Fork-join: splitting one job into parts that idle workers may help with.
 *
 * Parts are not jobs: they take no room, move no counter, are never refused and nest as deep as the stack
 * allows. The thread that splits can always do all the parts itself, so splitting never deadlocks and never
 * waits behind a backlog. A part must not wait for a sibling.
 *
 * A thread that waits in a split runs only parts of that split, or parts split off from them. So nothing else
 * runs under its locks or on its stack.
 *
 * A part's context has the job's status, deadline, attempt, data, pool, group and token, and the worker index
 * and local of the thread that runs it. A part may as well use the context of a part or job that encloses it:
 * the call acts on the calling thread's own. A part's rp_ctx_fail message goes with its result. After
 * rp_ctx_panic in a part, parts not yet started may be dropped, those that had started end first, and then
 * the attempt ends as panicked: the split does not return.
 *
 *     static int scale(rp_ctx *ctx, void *numbers, size_t begin, size_t end)
 *     {
 *         for (size_t i = begin; i < end; i++)
 *             ((float *)numbers)[i] *= 2;
 *         return 0;
 *     }
 *     ...
 *     rp_parallel_for(pool, count, 0, scale, numbers);
 */
#ifndef RINGPOOL_FORKJOIN_H
#define RINGPOOL_FORKJOIN_H

#include <ringpool/job.h>

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Runs both functions, perhaps at once, even after a failure or cancellation. Returns when both have: left's
 * result unless that is 0, else right's. If nobody steals, it takes no lock, allocation or system call. */
int rp_join(rp_ctx *ctx, rp_job_fn left, void *left_arg, rp_job_fn right, void *right_arg);

typedef int (*rp_range_fn)(rp_ctx *ctx, void *arg, size_t begin, size_t end);

/* Covers [0, count) with ranges, in no fixed order. RP_OK means that every index was covered exactly once.
 * Directly inside a job of the pool it splits that job; anywhere else it acts through rp_pool_call.
 *
 * With a `grain`, every range begins at a multiple of it and is exactly that long, except the last. With 0,
 * ranges begin at one index and are sized by time, to well under a millisecond unless the cost jumps.
 *
 * Any range that has not started can go to another thread, and a helping worker goes to a waiting job between
 * ranges. After a range fails or the job is cancelled, each thread starts at most one more range, and it
 * returns that result or status.
 *
 * If `fn`'s earlier loops suggest that this one is too short to repay a wake, it wakes no worker until its
 * ranges have shown otherwise. */
int rp_parallel_for(rp_pool *pool, size_t count, size_t grain, rp_range_fn fn, void *arg);

/* Runs `fn` at once on this thread, with a context that has the pool's status and can split. Returns its
 * result, or RP_EPANIC. It is not a job, and nothing reports it. RP_ECLOSED on a closed pool, except inside
 * that pool's own jobs or those that may submit follow-ups. Destroy waits for it. In `fn`, stop and shutdown
 * give RP_EDEADLK, and destroy is as from a job. */
int rp_pool_call(rp_pool *pool, rp_job_fn fn, void *arg);

#ifdef __cplusplus
}
#endif

#endif
