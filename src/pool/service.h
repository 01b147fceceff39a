/*
 * The service thread, started on first need. It fires timers and minds the deadline of the pool's token. It
 * also ends jobs that were cancelled on a timer or by that token, since every worker may be stuck; but in a
 * caller-driven pool it runs no callback.
 */
#ifndef RP_POOL_SERVICE_H
#define RP_POOL_SERVICE_H

#include "pool/state.h"

/* RP_OK once it is running, else RP_ENOMEM. */
int rp_service_need(rp_pool *pool);

/* Call once the pool has drained and its guests have left. */
void rp_service_stop(rp_pool *pool);

#endif
