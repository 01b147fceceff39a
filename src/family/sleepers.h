/*
 * The submits and waits with no deadline that a family's own threads are in. blocking/deadlock.h judges them.
 * One of them, the poller, does that again whenever the family loses a thread or a place.
 */
#ifndef RP_FAMILY_SLEEPERS_H
#define RP_FAMILY_SLEEPERS_H

#include "family/ctx.h"
#include "lane/keys.h"

enum verdict {
    VERDICT_NONE,
    VERDICT_POLL,       /* it has become the poller */
    VERDICT_RUN_OWN,    /* no other thread will start the jobs that it waits for in member `run_in` */
    VERDICT_END_OWN,    /* nor end those of them that are dead */
    VERDICT_RETRY,      /* its key has room */
    VERDICT_PASS_LIMIT, /* nobody could make room under its target's lowered limit, so it may go past that */
    VERDICT_DEADLOCKED
};

/* Set the fields above the gap that apply, and zero the rest. */
struct blocked {
    struct sched *sched; /* from rp_deadlock_family() */
    rp_ctx *ctx;         /* the thread's innermost */
    void (*wake)(void *arg);
    void *wake_arg;
    struct member *target;     /* of a submit */
    struct key_request *key;   /* if that waits for room in a key, and not in the bound; set for each sleep */
    const struct job_set *set; /* of a wait */
    int64_t rests_until;       /* a rate or a limit lets it start none of those before this */

    word verdict;
    unsigned run_in;
    unsigned lenders; /* how many places under that member's limit sleepers had, at the verdict */
    struct link link;
    bool is_listed, is_asleep, is_stuck;
    unsigned sleeps;
};

/* Call before the thread returns, or does anything slow. It may register again. */
void rp_sleepers_leave(struct blocked *blocked);

/* Call after a read-modify-write that left fewer threads or places, or began or ended a pause. */
void rp_sleepers_recheck(struct sched *sched);

/* Call before submitting a job with `after`. From the first on, a sleeper that has a group must poll. */
static inline void sleepers_note_dependent(struct sched *sched)
{
    if (!load_relaxed(&sched->has_dependents) && !exchange(&sched->has_dependents, 1))
        rp_sleepers_recheck(sched);
}

static inline bool blocked_has_verdict(const struct blocked *blocked)
{
    return load_relaxed(&blocked->verdict); /* Handshake P, with a review; only the lock's holder reads on. */
}

/* Needs the scheduler's `blocked_lock`. `reviewer` is the calling thread, or NULL. */
void rp_sleepers_give_verdict(struct blocked *blocked, enum verdict verdict, const struct blocked *reviewer);

#endif
