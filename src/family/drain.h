/*
 * A drain: a pool that is closed to other threads, and still accepts follow-ups from the jobs that it is
 * waiting for. Whoever waits for the drain seals the pool once none is left.
 */
#ifndef RP_FAMILY_DRAIN_H
#define RP_FAMILY_DRAIN_H

#include "family/family.h"

/* Whether the calling thread is in a job, part or callback whose follow-ups this member still accepts. */
bool rp_drain_accepts_caller(const struct member *member);

/* Whether a closed member may accept a continuation. */
bool rp_drain_accepts_continuation(const struct member *member);

/* Call when a destroy begins, and for each follow-up that is accepted. A destroy that they keep going for
 * long says so. */
void rp_drain_note_destroy(struct member *member);
void rp_drain_note_follow_up(struct member *member);

/* Has a member that was destroyed from inside its family finish that on a thread of its own. If none can be
 * started, the second call tries again, as maintenance. */
void rp_drain_detach(struct member *member);
void rp_drain_start_thread(struct member *member);

/* Destroys the children that are still waiting for such a thread. Call it once the root's own have gone. */
void rp_drain_finish_children(struct member *root);

#endif
