/* Joining a family, and leaving it. None of this runs user code. */
#ifndef RP_POOL_MEMBERSHIP_H
#define RP_POOL_MEMBERSHIP_H

#include "family/family.h"

/* Makes a lane for the member's config, and a scheduler unless there is a parent. It starts no thread.
 * Returns RP_OK; or RP_ENOMEM, RP_EINVAL or RP_ECLOSED, with nothing left behind. */
int rp_family_join(struct member *member, struct member *parent);

/* Takes a drained member out of its family, and waits for its calls in flight. */
void rp_family_leave(struct member *member);

/* Then frees all that it owns. */
void rp_family_dismantle(struct member *member);

static inline bool family_is_full(const struct member *member)
{
    return load_relaxed(&member->sched->children) == RP_MAX_CHILDREN;
}

#endif
