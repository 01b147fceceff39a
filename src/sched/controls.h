/* Changing how a member shares the workers while it runs. These are the public calls without their checks. */
#ifndef RP_SCHED_CONTROLS_H
#define RP_SCHED_CONTROLS_H

#include "sched/sched.h"

int rp_pause(struct member *member, int64_t deadline);

/* `for_good` is a shutdown's resume. */
void rp_resume(struct member *member, bool for_good);

int rp_set_rate(struct member *member, double rate, unsigned burst);
void rp_set_limit(struct member *member, unsigned limit);

#endif
