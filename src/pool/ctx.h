/*
 * A context is one thread's visit to a pool to run jobs or callbacks: a worker's whole life, or one call such
 * as rp_pool_run. The public rp_ctx is the same object, seen during an attempt. A thread's contexts nest, and
 * are how a call knows that it would wait for its own caller.
 */
#ifndef RP_POOL_CTX_H
#define RP_POOL_CTX_H

#include "pool/state.h"

#include <ringpool/ctx.h>

#include <setjmp.h>

enum {
    NO_WORKER = -1,
    /* Admissions settled at once at the latest. All threads' together must stay well under a count's wrap. */
    MOST_UNSETTLED = 1024
};

/* Watches on everything that can cancel an attempt. */
struct attempt_watch {
    struct record_watch record;
    struct watch pool;
};

struct rp_ctx {
    rp_pool *pool;
    struct counters *counters;
    struct record *record; /* the job being run or ended; `plain` for a plain job, and between jobs */
    uint64_t unsettled;    /* admissions that are over but not yet in rp_pool.settled */
    bool owes_wake;        /* see core/idle.h */
    bool is_taker;         /* counted in rp_pool.takers, here or by an outer context */
    bool holds_room;       /* its job still counts against the bound */
    bool in_hook;          /* inside worker_init or worker_exit */
    bool sweeping;         /* discarding every waiting job */
    bool dropped_some;
    int worker;
    void *local;
    rp_ctx *outer;
    uint64_t attempts_run; /* not counting those on a worker's shortcut */
    int64_t halt_at;       /* the deadline of a shutdown that runs jobs itself */
    struct habit habit;
    struct record *spent[RECORD_SIZES]; /* chains for the depot */
    unsigned spent_count[RECORD_SIZES];

    /* The attempt. At rest (false, RP_OK, NULL, -1, NEVER) unless `touched` or the job has options. */
    bool touched;
    int status;
    char *message;
    int fd;
    int64_t times_out;
    int64_t started_at, waited_ns, ran_ns; /* if the pool keeps time */
    struct attempt_watch fd_watch;
    jmp_buf on_panic; /* armed once per loop, not per job */

    struct record plain;
};

/* Makes `ctx` the calling thread's innermost context. */
void rp_ctx_open(rp_ctx *ctx, rp_pool *pool, int worker, struct counters *counters);

/* Hands on all that it holds, and any wake that it owes. */
void rp_ctx_close(rp_ctx *ctx);

static inline rp_ctx *ctx_innermost(void)
{
    return rp_sys_local_get();
}

/* The calling thread's innermost context in this pool, or NULL. */
rp_ctx *rp_ctx_in(const rp_pool *pool);

/* Puts the attempt's state back at rest. Returns its message, which the caller frees. */
char *rp_ctx_end_attempt(rp_ctx *ctx);

static inline void ctx_count(const rp_ctx *ctx, word *counter, uint64_t amount)
{
    counter_add(counter, amount, ctx->worker == NO_WORKER);
}

static inline void ctx_settle(rp_ctx *ctx)
{
    if (ctx->unsettled > 0)
        rp_pool_settle(ctx->pool, ctx->unsettled);
    ctx->unsettled = 0;
}

ALWAYS_INLINE void ctx_note_over(rp_ctx *ctx)
{
    if (unlikely(++ctx->unsettled == MOST_UNSETTLED))
        ctx_settle(ctx);
}

/* Call after taking a job and before running it. */
ALWAYS_INLINE void ctx_pass_wake_on(rp_ctx *ctx)
{
    if (likely(!ctx->owes_wake))
        return;
    ctx->owes_wake = false;
    if (parking_is_occupied(&ctx->pool->idlers.parking) && pool_has_work(ctx->pool))
        rp_idlers_wake(&ctx->pool->idlers);
}

#endif
