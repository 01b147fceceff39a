/*
 * Finding the submits and waits that could never return. One with no deadline, from inside a family,
 * registers while it sleeps. What its contexts hold stays held until it returns: a thread that takes jobs, a
 * child's place, a key, an ordered turn, room. It is deadlocked if it could not return while all such calls
 * sleep, leaving out those that could return themselves.
 *
 * A review looks at them all, and wakes those for which it has a verdict. It runs when a call goes to sleep,
 * and when the family loses a thread or a place. Jobs that pile up behind what is held tell nobody, so while
 * that could matter one of the sleepers, the poller, repeats the review now and then.
 */
#ifndef RP_SCHED_DEADLOCK_H
#define RP_SCHED_DEADLOCK_H

#include "lane/keys.h"
#include "sched/ctx.h"

enum verdict {
    VERDICT_NONE,
    VERDICT_POLL,    /* it has become the poller */
    VERDICT_RUN_OWN, /* no other thread will start the jobs that it waits for in member `run_in` */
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
    int64_t rests_until;       /* a rate lets it run none of those before this */

    word verdict;
    unsigned run_in;
    struct link link;
    bool is_listed, is_asleep, is_stuck;
    unsigned sleeps;
};

/* The family with which the calling thread must register, or NULL. That is `preferred` if it is inside that.
 */
struct sched *rp_deadlock_family(struct sched *preferred);

/* These two bracket each sleep, which must also end once `verdict` is not 0. The first returns how long that
 * may last. */
int64_t rp_deadlock_begin_sleep(struct blocked *blocked);
enum verdict rp_deadlock_end_sleep(struct blocked *blocked);

/* Call before the thread returns, or does anything slow. It may register again. */
void rp_deadlock_leave(struct blocked *blocked);

/* Call after a read-modify-write that left fewer threads or places, or began or ended a pause. */
void rp_deadlock_recheck(struct sched *sched);

static inline bool blocked_has_verdict(const struct blocked *blocked)
{
    return load_relaxed(&blocked->verdict); /* Handshake P, with a review; only the lock's holder reads on. */
}

/* Whether a job that a pause of this member waits for is itself waiting for something that a pause withholds.
 */
bool rp_deadlock_blocks_pause(struct member *member);

/* Whether the thread has a place under the member's limit. */
bool rp_ctx_has_place(const rp_ctx *ctx, const struct member *member);

#endif
