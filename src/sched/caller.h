/* Calls that run or discard jobs on the caller's thread. These are the public calls without their checks. */
#ifndef RP_SCHED_CALLER_H
#define RP_SCHED_CALLER_H

#include "family/sleepers.h"

int rp_caller_run(struct member *root, int max, int64_t deadline);

/* Runs a closed, caller-driven pool's jobs. Returns whether all had ended by the deadline. If it `halts`, a
 * job that is running then is cancelled. */
bool rp_caller_drain(struct member *root, int64_t deadline, bool halts);

size_t rp_caller_discard(struct member *member, size_t max);

/* Acts on a waiting worker's verdict: runs one of the jobs that it waits for, if one may start. Returns what
 * rp_slice_begin_own() gives as the reason why not, or 0. With `ends_dead`, it ends a dead one instead. */
int64_t rp_caller_run_own(const struct blocked *waiter, bool ends_dead);

/* Ends the jobs of an abandoned member and its children, and leaves to others what remains at the deadline.
 */
void rp_caller_sweep(struct member *member, int64_t deadline);

/* rp_pool_fd(), and making that agree with a change that no runner made. */
int rp_caller_fd(struct member *root);
void rp_caller_refresh_fd(struct member *root);

#endif
