/* Running and discarding jobs on the caller's own thread. */
#ifndef RP_POOL_CALLER_H
#define RP_POOL_CALLER_H

#include "pool/state.h"

/* Runs jobs until the closed pool has drained. Returns false at the deadline. */
bool rp_caller_drain(rp_pool *pool, int64_t deadline);

/* Discards every waiting job of a closed pool. */
void rp_caller_sweep(rp_pool *pool);

#endif
