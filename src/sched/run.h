/*
 * A runner is one thread's state while it works for a scheduler: a worker's or the service thread's whole
 * life, or one call such as rp_pool_run. They all run the same loop, and differ in their duties and in when
 * they stop.
 */
#ifndef RP_SCHED_RUN_H
#define RP_SCHED_RUN_H

#include "lane/take.h"
#include "sched/ctx.h"

enum duty {
    DUTY_JOBS = 1,  /* runs jobs */
    DUTY_PARTS = 2, /* helps with parts when it has no job */
    DUTY_DEAD = 4,  /* fires timers and ends dead jobs; a worker has this while the service thread is away */
    DUTY_DISCARD = 8,  /* discards jobs that are live */
    DUTY_SERVICE = 16, /* is the service thread */
    DUTY_OWN = 32      /* runs the jobs that its thread is waiting for, and no others */
};

struct runner;

/* Whether to stop. It must be cheap, and whatever makes it true must wake the runner. */
typedef bool (*until_fn)(struct runner *runner, bool out_of_work);

struct runner {
    struct taker taker; /* in ctx.member's lane, which that keeps alive */
    struct status *status;
    bool owes_wake;                /* see sync/idle.h */
    bool tells_growth, is_seeking; /* whether it is ever counted in workers.seeking, and whether it is now */

    /* A stint is its time in one member, from being let in until it chooses again. */
    bool in_stint;
    bool is_counted; /* in member.running */
    bool one_job;    /* the stint ends after a job, as the member is rationed or has rivals */
    bool has_token;  /* of the member's rate, and no attempt has used it yet */
    int64_t stint_start;

    /* It has emptied the ring. If it looked again at once, it would follow the submitter through each line.
     */
    bool has_caught_up;

    struct sched *sched;
    struct member *scope; /* the one member that it serves, or NULL for the family */
    unsigned duties;
    const struct job_set *own; /* with DUTY_OWN */
    until_fn until;
    int64_t deadline;     /* it sleeps no longer than this */
    unsigned first_entry; /* its rank in struct wait_condition */
    word *counted_in;     /* the count of threads that take jobs in which it stands for its thread, or NULL */
    struct backoff backoff;

    uint64_t attempts, drops, parts; /* that it has run */
    uint64_t streak_from;            /* see streak_begin() */
    uint64_t attempts_at_wait, attempts_at_wake;
    int64_t woke_at;
    uint64_t dead_streak;
    bool is_sweeping; /* it is in the callbacks of one job, and will go on to discard the rest */
    bool has_helped;  /* with a part, since it last slept */

    uint64_t blocked_mark; /* these two are for sched/deadlock.c */
    struct runner *next_held;

    /* Of the attempt, if the lane keeps time. Side by side, the two durations would be copied into an event
     * with one wide load, which stalls on their narrow stores. */
    int64_t waited_ns, started_at, ran_ns;
    struct record stand_in; /* for a job that has no record of its own */
    rp_ctx ctx;
};

void rp_runner_open(struct runner *runner, struct sched *sched, struct member *scope, unsigned duties);
void rp_runner_close(struct runner *runner);

static inline void runner_note_seeking(struct runner *runner, bool is_seeking)
{
    if (likely(!runner->tells_growth) || runner->is_seeking == is_seeking)
        return;
    runner->is_seeking = is_seeking;
    fetch_add(&runner->sched->workers.seeking, is_seeking ? 1 : UINT64_MAX);
}

/* Does the runner's duties until `until` holds. Afterwards nobody waits for anything that the runner has. */
void rp_run_until(struct runner *runner, until_fn until);

/* Whether a runner that is helping with a part should look for other work. */
bool rp_runner_is_needed(struct runner *runner);

#endif
