/* Pausing a member, and waiting for its running jobs. */
#ifndef RP_BLOCKING_PAUSE_H
#define RP_BLOCKING_PAUSE_H

#include "family/family.h"

/* rp_pool_pause() without its checks. */
int rp_pause(struct member *member, int64_t deadline);

#endif
