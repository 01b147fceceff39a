/*
 * A runner is one thread's state while it works for a scheduler: a worker's or the service thread's whole
 * life, or one call such as rp_pool_run. They all run the loop in sched/run.h, and differ in their duties and
 * in when they stop.
 */
#ifndef RP_SCHED_RUNNER_H
#define RP_SCHED_RUNNER_H

#include "lane/taker.h"
#include "split/parts.h"

enum duty {
    DUTY_JOBS = 1,  /* runs jobs */
    DUTY_PARTS = 2, /* helps with parts when it has no job */
    DUTY_DEAD = 4,  /* does maintenance and ends dead jobs; a worker does while the service thread is away */
    DUTY_DISCARD = 8,  /* discards jobs that are live */
    DUTY_SERVICE = 16, /* is the service thread */
    DUTY_OWN = 32,     /* runs the jobs that its thread is waiting for, and no others */
    DUTY_OWN_DEAD = 64 /* ends those of them that are dead */
};

/* Pending beside its lane's events: it has waited, and must wake another thread if work remains. */
enum {
    EVENT_OWES_WAKE = 256
};

struct runner;

/* Whether to stop. It must be cheap, and whatever makes it true must wake the runner. */
typedef bool (*until_fn)(struct runner *runner, bool out_of_work);

/* Its time in one member, from being let in until it chooses again; see sched/slice.h. */
struct slice {
    bool is_open;
    bool is_over;             /* it must choose again after the job that it is taking */
    bool is_counted;          /* in member.running */
    bool has_token;           /* of the member's rate, for its one attempt */
    bool only_resumed;        /* the member's limit or rate lets no new attempt start */
    uint64_t attempts_before; /* with a token: the runner's, when it took that */
    int64_t ends_at;          /* NEVER unless the member has rivals */
};

/* What it remembers between waits; see sched/idle.h. */
struct idling {
    struct backoff backoff;
    unsigned rank;     /* as in struct wait_condition */
    bool is_seeking;   /* it is counted in workers.seeking */
    bool has_helped;   /* with a part, since it last slept */
    bool has_new_help; /* likewise, since it last waited */
    uint64_t attempts_at_wait, attempts_at_wake;
    int64_t woke_at;
};

struct runner {
    struct sched *sched;
    struct member *scope;      /* the one member that it serves, or NULL for the family */
    const struct job_set *own; /* with DUTY_OWN or DUTY_OWN_DEAD */
    unsigned lenders;          /* with DUTY_OWN: as in struct blocked */
    unsigned duties;
    until_fn until;
    int64_t deadline;    /* it sleeps no longer than this */
    int64_t gives_up_at; /* the deadline of a shutdown or stop, after which it leaves endings to others */
    word *counted_in;    /* the count of threads that take jobs in which it stands for its thread, or NULL */

    struct status *status;
    uint64_t first_sequence; /* of that status */
    uint64_t most;           /* attempts, or else drops, after which a call stops */
    uint64_t drops;          /* jobs that it has ended without running them */
    uint64_t drops_in_a_row, most_in_a_row;
    int64_t
        sweeps_until; /* the service thread ends one member's dead jobs until this, before it chooses again */
    bool is_sweeping; /* it is in the callbacks of one job, and will go on to discard the rest */

    struct slice slice;
    struct idling idle;
    struct helper helper;
    struct {
        uint64_t mark;
        struct runner *next;
    } held; /* for blocking/held.c */

    struct taker taker; /* in ctx.member's lane, which that keeps alive */
    rp_ctx ctx;
};

/* Where it shows and counts its jobs. These stay the same during a slice, so a loop keeps them in registers.
 */
struct accounts {
    struct status *status;
    struct counters *counters;
};

ALWAYS_INLINE struct accounts accounts_of(const struct runner *runner)
{
    return (struct accounts){runner->status, thread_counters(taker_thread(&runner->taker))};
}

/* How many attempts it has begun. */
static inline uint64_t runner_attempts(const struct runner *runner)
{
    return runner->status ? (load_relaxed(&runner->status->sequence) - runner->first_sequence + 1) / 2 : 0;
}

/* Visits a member, or none, in place of the last. The caller keeps it alive meanwhile. A flush must have come
 * since the runner last did anything, and it must have no slice elsewhere. It takes no lock. */
void rp_runner_visit(struct runner *runner, struct member *member);

/* Hands on all that it holds in the member that it visits. */
void rp_runner_flush(struct runner *runner);

void rp_runner_notify(struct runner *runner);

/* Delivers its lane's pending events. */
ALWAYS_INLINE void runner_deliver(struct runner *runner)
{
    if (unlikely(taker_events(&runner->taker) & ~(unsigned)EVENT_OWES_WAKE))
        rp_runner_notify(runner);
}

static inline void runner_owe_wake(struct runner *runner)
{
    taker_add_events(&runner->taker, EVENT_OWES_WAKE);
}

/* The same, and it pays any wake that it owes. */
void rp_runner_pay(struct runner *runner);

void rp_runner_prepare(struct runner *runner);

/* Call after taking something, and before running it. */
ALWAYS_INLINE void runner_prepare_to_work(struct runner *runner)
{
    if (unlikely(taker_events(&runner->taker)))
        rp_runner_prepare(runner);
}

/* Tells growth whether a worker is on its way to a job. */
static inline void runner_note_seeking(struct runner *runner, bool is_seeking)
{
    struct sched *sched = runner->sched;
    if (likely(!sched->max_workers) || runner->idle.is_seeking == is_seeking ||
        (is_seeking && runner->counted_in != &sched->workers.serving))
        return;
    runner->idle.is_seeking = is_seeking;
    fetch_add(&sched->workers.seeking, is_seeking ? 1 : UINT64_MAX);
}

/* Whether the thread has a place under the member's limit. */
static inline bool ctx_has_place(const rp_ctx *ctx, const struct member *member)
{
    while (ctx && !(ctx->member == member && ctx->runner && ctx->runner->slice.is_counted))
        ctx = ctx->outer;
    return ctx != NULL;
}

#endif
