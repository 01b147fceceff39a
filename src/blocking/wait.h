/* Waiting for a group or a latch. A worker that must not be left waiting runs those jobs itself. */
#ifndef RP_BLOCKING_WAIT_H
#define RP_BLOCKING_WAIT_H

#include "job/set.h"

/* RP_OK, RP_ETIMEDOUT or RP_EDEADLK. */
int rp_wait_for(struct job_set set, int64_t deadline);

#endif
