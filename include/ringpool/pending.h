/*
 * Jobs that finish later. A job that starts an asynchronous operation suspends itself and returns. It then
 * holds no worker, but keeps its key, its place under a child's limit, its group, its name, its ordered turn
 * and its copied argument. Any job may suspend, on every kind of pool.
 *
 * Until its `next` or its ending starts, a suspended job counts as active and against the bound, which it
 * re-enters as a retry does. Waits, shutdown and stop wait for it, and its timeout runs on. A pause does not
 * wait for it, and holds back its `next` and its ending until a resume, shutdown, stop or cancel.
 *
 *     static void on_reply(void *job, int error)
 *     {
 *         rp_complete(job, error);
 *     }
 *
 *     static int charge(rp_ctx *ctx, void *order)
 *     {
 *         rp_pending *job = rp_ctx_suspend(ctx, NULL);
 *         if (!job)
 *             return RP_ENOMEM;
 *         start_request(order, on_reply, job);
 *         return 0;
 *     }
 */
#ifndef RINGPOOL_PENDING_H
#define RINGPOOL_PENDING_H

#include <ringpool/deadline.h>
#include <ringpool/job.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The handle of a suspended job. Exactly one rp_complete, rp_resume or rp_resume_at must spend it. */
typedef struct rp_pending rp_pending;

/*
 * Makes the attempt go on when its function returns. If the function then returns non-zero or panics, that
 * becomes the attempt's outcome once the handle is spent, and no `next` runs. It gives NULL, and changes
 * nothing, in a part, a split, a batch or rp_pool_call, if already suspended, or with no memory.
 *
 * `on_cancel`, unless NULL, is a callback that gets the job's `arg`. It is called once if the job's status is
 * not RP_OK, or the function has failed, while the handle is unspent and the function has returned. That
 * takes about 50 ms at most, even if every worker is busy; on a caller-driven pool it happens in rp_pool_run.
 * It should abort the operation, and may spend the handle. It may run just after another thread has spent it,
 * but always before `next` or the ending. So the two must agree who spends it, as by an atomic exchange.
 */
rp_pending *rp_ctx_suspend(rp_ctx *ctx, void (*on_cancel)(void *arg));

/*
 * Any thread may make these calls, even before the function has returned, and even during rp_pool_destroy.
 * They never wait for a job or for room, never fail and run no user code. All that came before one is visible
 * to what follows it.
 */

/* Ends the attempt as if the function had returned `result`. Retries, periods and callbacks work as usual. */
void rp_complete(rp_pending *job, int result);

/* Runs next(ctx, arg) on a worker, as part of the same attempt and after the function has returned. It may
 * suspend again. It needs no room and no rate, and runs even after a close, stop or cancel. */
void rp_resume(rp_pending *job, rp_job_fn next);

/* The same at `when`, or as soon as the job's status is not RP_OK. With RP_FOREVER, only then. */
void rp_resume_at(rp_pending *job, rp_job_fn next, rp_deadline when);

#ifdef __cplusplus
}
#endif

#endif
