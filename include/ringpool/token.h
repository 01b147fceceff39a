/*
 * Cancellation tokens. They form a tree: cancelling one, or passing its deadline, reaches its descendants and
 * every job, group and pool that refers to them. Whichever happens first decides the status for good.
 *
 *     rp_token *request;
 *     rp_token_create(&request, server, rp_in_ms(500));
 *     rp_submit_job(pool, &(rp_job){.fn = query, .token = request}, RP_FOREVER);
 *     rp_token_release(request); // the job keeps its own reference
 */
#ifndef RINGPOOL_TOKEN_H
#define RINGPOOL_TOKEN_H

#include <ringpool/deadline.h>
#include <ringpool/job.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `parent` may be NULL. A child never outlasts its parent's deadline, and the child of a cancelled token is
 * born cancelled. RP_EINVAL beyond depth 1,024; RP_ENOMEM. */
int rp_token_create(rp_token **token, rp_token *parent, rp_deadline expires);

/* Cancels the token and its descendants. Runs no callback and may be repeated. Not async-signal-safe. */
void rp_token_cancel(rp_token *token);

/* RP_OK, RP_ECANCELED or RP_ETIMEDOUT. A NULL token is never cancelled. */
int rp_token_status(const rp_token *token);

/* Drops the caller's reference and cancels nothing. Jobs, pools and children keep their own. NULL is fine. */
void rp_token_release(rp_token *token);

#ifdef __cplusplus
}
#endif

#endif
