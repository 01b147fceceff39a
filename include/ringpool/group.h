/*
 * Groups: wait for a set of jobs, learn the first failure, cancel them together. A group of one job is a
 * future. A group may span pools and take more jobs after a wait; its result and cancellation stay.
 *
 * A job may wait for a group, and never hangs for want of a worker. When every worker that max_workers
 * allows, or every place under a child's limit, is in a group wait or a submit with no deadline, a waiting
 * worker runs its own group's runnable jobs, and no others. It obeys pauses, rates, keys and limits, and
 * lends its own place. Other threads and parts never do this, nor does a wait with a deadline.
 *
 *     rp_group *group;
 *     rp_group_create(&group, NULL, RP_CANCEL_ON_FAILURE);
 *     for (size_t i = 0; i < count; i++)
 *         rp_submit_job(pool, &(rp_job){.fn = fetch, .arg = &parts[i], .group = group}, RP_FOREVER);
 *     rp_group_wait(group, RP_FOREVER);
 *     int result = rp_group_result(group);
 *     rp_group_release(group);
 */
#ifndef RINGPOOL_GROUP_H
#define RINGPOOL_GROUP_H

#include <ringpool/deadline.h>
#include <ringpool/job.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    RP_CANCEL_ON_FAILURE = 1, /* the first failure cancels the group */
    /* Jobs run in parallel and end one at a time, in the order accepted, so `done` can write output in order
     * without a lock. A job that waits for its turn to end occupies no worker, keeps its outcome, and counts
     * as queued and against the bound, which it re-enters as a retry does. A discarded job ends in its turn
     * too, however late that is. A failure counts when its turn comes, so the group's result is that of a
     * serial loop. With RP_CANCEL_ON_FAILURE, each later job that ran ends as RP_END_FAILED with
     * RP_ECANCELED, so the output has no gap. Submitting a job with a key or a period, or to a second pool
     * while jobs are unfinished, is RP_EINVAL. */
    RP_ORDERED = 2
};

/* The group is cancelled when `parent`, which may be NULL, is. RP_EINVAL for an unknown flag; RP_ENOMEM. */
int rp_group_create(rp_group **group, rp_token *parent, unsigned flags);

/* RP_OK once none of its jobs is unfinished, whatever their results; or RP_ETIMEDOUT. RP_EDEADLK from one of
 * its own jobs or their callbacks. From any other job, part or callback, a wait with no deadline gives
 * RP_EDEADLK once one of the jobs could not end until it returned, as behind the caller's key. If the group
 * is cancelled, it first waits for all that can end.
 *
 * It spins for up to 50 us before it sleeps, unless that has lately not paid on this thread. */
int rp_group_wait(rp_group *group, rp_deadline deadline);

/* A descriptor that is readable exactly while rp_group_wait would not block; or RP_ENOMEM. It lasts as long
 * as the caller's reference. */
int rp_group_fd(rp_group *group);

/* The result of the first job that did not succeed (a discard is one), else 0. */
int rp_group_result(const rp_group *group);

/* Cancels its jobs, present and future, and not its parent. Runs no callback. */
void rp_group_cancel(rp_group *group);

/* Drops the caller's reference, at any time: unfinished jobs keep their own. A submit borrows it, so none may
 * be starting on another thread, except from one of the group's jobs. NULL is fine. */
void rp_group_release(rp_group *group);

#ifdef __cplusplus
}
#endif

#endif
