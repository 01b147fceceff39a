/*
 * A context is the state of one attempt on one thread: a job's, a stolen part's, or rp_pool_call's. A
 * thread's contexts nest, and are how a call knows that it would wait for its own caller. The state of the
 * thread itself is its runner; see sched/runner.h.
 */
#ifndef RP_FAMILY_CTX_H
#define RP_FAMILY_CTX_H

#include "family/family.h"

#include <ringpool/ctx.h>
#include <ringpool/pending.h>

#include <setjmp.h>

enum {
    NO_WORKER = -1
};

/* The jobs of a batch that have not yet ended. */
struct batch {
    struct record **next, **end;
};

/* A message that is set aside while a sibling part runs. */
struct stash {
    char *message;
    struct stash *outer;
};

struct rp_ctx {
    /* At rest (all zero, but `times_out` NEVER) between attempts. These first are for joins. */
    word *top, *quick_end;          /* in its deque: the next slot, and where rp_join's shortcut ends */
    const word *sleepers, *awaited; /* not 0 if an offer must wake a worker; odd if it must wake `origin` */
    char *message;
    struct deque *deque;
    struct stash *stash;
    bool touched; /* the message or one of the next four may not be at rest */
    int status;
    struct alarm *alarm; /* for rp_ctx_fd */
    rp_pending *pending; /* if the function has suspended the job */
    int64_t times_out;

    /* If the pool keeps time. Side by side, the two durations would be copied into an event with one wide
     * load, which stalls on their narrow stores. */
    int64_t waited_ns, started_at, ran_ns;

    struct sched *sched;
    struct member *member;       /* NULL in a worker's hooks */
    const struct record *record; /* rp_no_record for a plain job, between jobs, and in a call */
    struct batch batch;          /* in a runner's context; `record` is not among these */
    uint64_t tag;                /* with no record: a call's caller's, or that of a stuck job */
    struct status *published;    /* where the job is shown; NULL in a call */
    int64_t halt_at;             /* the deadline of a shutdown that runs jobs itself */
    int worker;
    void *local;
    unsigned deque_hint;
    bool in_callback; /* or in a hook: the thread is in user code, but not in the attempt */

    /* Its thread's key while it is that thread's innermost context, and otherwise 0. A thread matches only a
     * key that it stored itself, so this needs no ordering. Thieves read it, so it is far from `top`. */
    word innermost_on;
    rp_ctx *outer;         /* on this thread */
    struct runner *runner; /* if it is a runner's own */
    struct part *origin;   /* if it runs a stolen part: that, and who offered it where */
    rp_ctx *owner;
    struct deque *origin_deque;
    word *origin_pins;
    struct helper *helper; /* if it runs the part for want of a job, and not while it waits in a split */

    jmp_buf on_panic; /* a runner arms it once per loop, not per job */
};

extern HIDDEN const struct record rp_no_record;

static inline rp_ctx *ctx_innermost(void)
{
    return rp_sys_local_get();
}

/* Whether any job of the process has ever been given a tag. Until then no submit need look for one to
 * inherit. It needs no ordering: a thread that runs a tagged job has acquired its submit. */
extern HIDDEN word rp_tags_are_used;

/* The tag that a submit on this thread inherits. */
ALWAYS_INLINE uint64_t ctx_current_tag(void)
{
    const rp_ctx *ctx = unlikely(load_relaxed(&rp_tags_are_used)) ? ctx_innermost() : NULL;
    return ctx ? rp_ctx_tag(ctx) : 0;
}

/* Goes through the jobs that cannot end before the context does. */
#define EACH_JOB_OF(record_, ctx)                                                                       \
    for (const struct record *(record_) = (ctx)->record, *const *next_job_ = (void *)(ctx)->batch.next; \
         (record_); (record_) = next_job_ != (void *)(ctx)->batch.end ? *next_job_++ : NULL)

/* Makes `ctx` the calling thread's innermost context, in `member` and at rest. It has the worker index and
 * local of the thread's other contexts in that family. */
void rp_ctx_open(rp_ctx *ctx, struct sched *sched, struct member *member);

static inline void ctx_close(const rp_ctx *ctx)
{
    if (ctx->outer)
        store_relaxed(&ctx->outer->innermost_on, thread_key());
    rp_sys_local_set(ctx->outer);
}

ALWAYS_INLINE bool ctx_is_innermost(const rp_ctx *ctx)
{
    return load_relaxed(&ctx->innermost_on) == thread_key();
}

rp_ctx *rp_ctx_find_own(const rp_ctx *given);

/* The context that a public call acts on. A part may pass that of any part or job that encloses it, which
 * another thread may be using, so every call that touches a thread's state must begin with this. */
static inline rp_ctx *ctx_own(const rp_ctx *given)
{
    return likely(ctx_is_innermost(given)) ? (rp_ctx *)(uintptr_t)given : rp_ctx_find_own(given);
}

/* Runs `fn` in an open context. Returns false if it panicked. */
bool rp_ctx_try(rp_ctx *ctx, rp_job_fn fn, void *arg, int *result);

/* Puts the attempt's state back at rest. Returns its message, which the caller frees. */
char *rp_ctx_end_attempt(rp_ctx *ctx);

/* Takes the message, which may be NULL, as the attempt's. */
void rp_ctx_set_message(rp_ctx *ctx, char *message);

static inline void ctx_stash_message(rp_ctx *ctx, struct stash *stash)
{
    *stash = (struct stash){ctx->message, ctx->stash};
    ctx->message = NULL;
    ctx->stash = stash;
}

/* Makes the stashed message the context's again if it `wins`, and otherwise frees it. */
void rp_ctx_unstash_message(rp_ctx *ctx, const struct stash *stash, bool wins);

/* The calling thread's innermost context if `given` encloses that, and otherwise `given`. */
rp_ctx *rp_ctx_innermost_within(const rp_ctx *given);

/* Calls `test` for each context that cannot end before `ctx` does, on any thread, until it returns true.
 * Those are the outer ones and, for a stolen part, the one that offered it. `ctx` may be NULL. */
bool rp_ctx_any(rp_ctx *ctx, bool (*test)(rp_ctx *ctx, void *arg), void *arg);

/* Whether it belongs to a job or callback, or to a split that a worker may share. That is every context
 * but that of an rp_pool_call which has not split. */
static inline bool ctx_ties_pool(const rp_ctx *ctx)
{
    return ctx->runner || ctx->origin || ctx->deque;
}

#endif
