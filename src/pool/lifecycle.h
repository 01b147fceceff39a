/* A job from the moment it is taken: its attempts, its return to backoff, and its one ending. */
#ifndef RP_POOL_LIFECYCLE_H
#define RP_POOL_LIFECYCLE_H

#include "pool/ctx.h"

/* The record for what came out of the ring, where a NULL function marks a job with options. */
static inline struct record *record_of(rp_ctx *ctx, const struct ring_item *item)
{
    if (!item->fn)
        return item->arg;
    ctx->plain.fn = item->fn;
    ctx->plain.arg = item->arg;
    ctx->plain.attempts = 0;
    ctx->plain.waiting_since = item->stamp;
    return &ctx->plain;
}

/* Runs one attempt, or ends the job if it is no longer wanted. A panic jumps to ctx->on_panic, where the
 * caller passes RP_EPANIC to rp_attempt_returned(). */
void rp_job_run(rp_ctx *ctx, struct record *record);

/* Retries or ends ctx->record. */
void rp_attempt_returned(rp_ctx *ctx, int result);

/* Ends a job without another attempt. */
void rp_job_drop(rp_ctx *ctx, struct record *record);

/* Drops what a record refers to, except its group. */
void rp_record_let_go(rp_pool *pool, struct record *record);

#endif
