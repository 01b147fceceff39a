/* A worker's loop. */
#ifndef RP_POOL_WORKER_H
#define RP_POOL_WORKER_H

#include "pool/ctx.h"

/* Runs jobs until the pool has drained or this worker is surplus. It may be called again. */
void rp_worker_serve(rp_ctx *ctx);

#endif
