/* Changing how a member shares the workers while it runs. These are the public calls without their checks. */
#ifndef RP_SCHED_CONTROLS_H
#define RP_SCHED_CONTROLS_H

#include "family/family.h"

/* Follows a change that was made under the scheduler's lock, and unlocks. */
void rp_controls_apply(struct member *member);

/* `for_good` is a shutdown's resume. */
void rp_unpause(struct member *member, bool for_good);

int rp_set_rate(struct member *member, double rate, unsigned burst);
void rp_set_limit(struct member *member, unsigned limit);

#endif
