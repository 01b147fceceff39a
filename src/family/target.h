/*
 * A bound in time. While the jobs of a member with target_wait_ns wait too long, its lane's limit is lowered
 * to the number that it starts in that time. No job carries a time stamp, and no submit or take pays
 * anything: the service thread polls how far the lane's queues have moved. family/polls.h says when.
 */
#ifndef RP_FAMILY_TARGET_H
#define RP_FAMILY_TARGET_H

#include "family/family.h"

/* These two need the scheduler's lock. Call the first whenever a member may have jobs that wait. */
static inline void target_watch(struct member *member)
{
    if (unlikely(member->config.target_wait_ns) && !member->target.link.next && !member->has_left)
        list_append(&member->sched->targets, &member->target.link);
}

void rp_target_unwatch(struct member *member);

/* Sets the limits of the members that are watched. It needs the lock, and returns whether to poll again even
 * if a worker is idle. */
bool rp_targets_adjust(struct sched *sched);

/* Call when a thread has found nothing to do in a lane whose limit is lowered. It takes the lock. */
void rp_target_relax(struct member *member);

#endif
