/*
 * Chores are what a family must do at some time, whether or not a worker is free: a lane's timers and
 * reaping, a rate's next token, a token's expiry, and ending dead jobs. Members stand in a heap by their next
 * chore.
 */
#ifndef RP_SCHED_CHORES_H
#define RP_SCHED_CHORES_H

#include "sched/run.h"

/* Call when the member's next chore may have become earlier. It starts the service thread if it must. */
void rp_chores_schedule(struct member *member);

/* These two need the scheduler's lock, and start no thread. */
void rp_chores_schedule_at(struct member *member, int64_t time);
void rp_chores_cancel(struct member *member);

/* Whether a caller that serves only this member has jobs to end, or to look for. */
bool rp_chores_are_due(const struct member *member);

/* Does the chores that are due in the runner's scope, until it has taken a job that must end without running.
 */
bool rp_chores_find_dead(struct runner *runner, struct ring_item *job);

#endif
