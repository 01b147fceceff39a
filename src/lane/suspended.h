/*
 * The holds of a suspended job: its function, its handle, a time to resume at, and its on_cancel. One lock
 * guards them all, except that a swap can spend a handle that is the only hold. When the last is released,
 * the job goes to its shard's queue of resumed jobs. Each function that returns an unsigned number returns
 * events.
 */
#ifndef RP_LANE_SUSPENDED_H
#define RP_LANE_SUSPENDED_H

#include "lane/taker.h"

#include <ringpool/pending.h>

/* What an attempt leaves with its job while it has no thread. The pointers are from malloc, or NULL. */
struct attempt_state {
    char *message, *note;
    struct alarm *alarm;
    int64_t times_out, waited_ns;
    int64_t started_at; /* 0 until somebody looks, unless the pool keeps time */
    int status;
    bool is_reported; /* as stuck */
};

/* It lives in the memory of a short record. */
struct rp_pending {
    struct link link;
    struct lane *lane;
    struct record *record;
    void (*on_cancel)(void *arg);
    rp_job_fn next; /* NULL if the attempt is over, with `result` */
    int64_t wakes_at;
    int result;
    bool has_failed;
    char for_the_cache[3]; /* the record's own bytes, which must be left alone */
    struct attempt_state attempt;
    uint32_t timer_run;
    bool has_timer, was_notified;
};

_Static_assert(sizeof(struct rp_pending) <= sizeof(struct record) &&
                   offsetof(struct rp_pending, for_the_cache) == offsetof(struct record, size),
               "it fits around a record's size");

/* For a job that has a record, and whose function the taker's thread is in. Returns NULL if memory ran out.
 */
rp_pending *rp_suspended_begin(struct taker *taker, struct record *record, void (*on_cancel)(void *arg));

/* Call when that function has returned, and `attempt` has been filled in. */
void rp_suspended_note_returned(struct taker *taker, rp_pending *job, int result);

/* Spends the handle. `when` is 0 for at once. */
unsigned rp_suspended_spend(rp_pending *job, rp_job_fn next, int result, int64_t when);

/* Call when its on_cancel has returned. */
unsigned rp_suspended_note_notified(rp_pending *job);

/* Call when it has been taken to go on. It frees the handle, and returns a copy. */
rp_pending rp_suspended_end(struct taker *taker, struct record *record);

static inline struct lane *pending_lane(const rp_pending *job)
{
    return job->lane;
}

/* Maintenance. The second lowers `*deadline` to when it must next look. */
unsigned rp_suspended_fire(struct lane *lane, int64_t now);
unsigned rp_suspended_reap(struct lane *lane, int64_t *deadline);
void rp_suspended_shrink(struct lane *lane);

/* Looking. While the lock is held, no job becomes suspended or ceases to be. */

static inline void suspended_lock(struct lane *lane)
{
    lock_acquire(&lane->suspended.lock);
}

static inline void suspended_unlock(struct lane *lane)
{
    lock_release(&lane->suspended.lock);
}

/* These three need it. The first gives the job after this one, or the first for NULL; or NULL. */
rp_pending *rp_suspended_next(struct lane *lane, const rp_pending *job);
int64_t rp_suspended_ran_ns(rp_pending *job, int64_t now);
void rp_suspended_describe(rp_pending *job, int64_t now, rp_running *running);

/* Looks at up to `*left` jobs, going on from its last call, for one that has run so long and has not been
 * reported. */
bool rp_suspended_find_stuck(struct lane *lane, int64_t stuck_ns, uint64_t *left, rp_running *running);

#endif
