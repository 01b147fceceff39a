/*
 * Inside a job. The context is valid on the job's own thread, and in its parts, until its function returns.
 *
 * Cancellation is cooperative: a long job checks its status, sleeps through rp_ctx_sleep, or polls rp_ctx_fd
 * beside its own descriptors.
 *
 *     while (more_to_do(arg) && rp_ctx_status(ctx) == RP_OK)
 *         do_some(arg);
 *     return rp_ctx_status(ctx);
 */
#ifndef RINGPOOL_CTX_H
#define RINGPOOL_CTX_H

#include <ringpool/deadline.h>
#include <ringpool/job.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The context of the innermost job, part or rp_pool_call that this thread is running, or NULL. A callback has
 * none of its own. */
rp_ctx *rp_ctx_current(void);

/* RP_OK; RP_ECANCELED once the job's token, group or pool is cancelled; or RP_ETIMEDOUT once a deadline that
 * applies has passed. */
int rp_ctx_status(const rp_ctx *ctx);

/* Sleeps until `until` and returns RP_OK, or returns the status as soon as that changes. */
int rp_ctx_sleep(rp_ctx *ctx, rp_deadline until);

/* A descriptor that is readable once the status is not RP_OK, valid for this attempt; or RP_ENOMEM. */
int rp_ctx_fd(rp_ctx *ctx);

/* The earliest of the attempt's timeout, the job's expiry and the deadlines of its token, group and pool. */
rp_deadline rp_ctx_deadline(const rp_ctx *ctx);

/* The number of this attempt, from 1. */
unsigned rp_ctx_attempt(const rp_ctx *ctx);

/* The worker's index, or -1 on a caller's thread. A child pool's jobs get the parent's worker. */
int rp_ctx_worker(const rp_ctx *ctx);

/* What worker_init stored, or NULL on a caller's thread. */
void *rp_ctx_local(const rp_ctx *ctx);

/* The job's tag; see rp_job. */
uint64_t rp_ctx_tag(const rp_ctx *ctx);

/* The definition's data, or NULL for a job with no name. */
void *rp_ctx_data(const rp_ctx *ctx);

/* The job's pool, and its group and token as submitted, or NULL. All are borrowed. */
rp_pool *rp_ctx_pool(const rp_ctx *ctx);
rp_group *rp_ctx_group(const rp_ctx *ctx);
rp_token *rp_ctx_token(const rp_ctx *ctx);

/* Copies `message` (NULL is fine) into this attempt's outcome and returns `result`. If memory runs out, the
 * outcome has no message. */
int rp_ctx_fail(rp_ctx *ctx, int result, const char *message);

/* Says what this attempt is doing, for rp_pool_running and the report of a stuck job. The text is copied, and
 * cut to 63 bytes; NULL clears it. */
void rp_ctx_note(rp_ctx *ctx, const char *text);

/* Abandons the attempt, which ends as RP_END_PANICKED; the worker carries on. It jumps out of the job: no
 * lock is released and no C++ destructor runs. C++ jobs return RP_EPANIC instead. */
__attribute__((__noreturn__)) void rp_ctx_panic(rp_ctx *ctx, const char *message);

#ifdef __cplusplus
}
#endif

#endif
