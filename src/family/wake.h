/*
 * The only code that wakes a worker, or a thread in rp_pool_run. Call these after the read-modify-write that
 * gave the reason. None takes a lock.
 */
#ifndef RP_FAMILY_WAKE_H
#define RP_FAMILY_WAKE_H

#include "family/family.h"

/* Whether one wake is under way and no other may be added. With more threads than CPUs that can last for a
 * whole time slice, and so for many submits. */
ALWAYS_INLINE bool wake_suffices(const struct sched *sched)
{
    return idle_is_waking(&sched->idle) && (int64_t)load_relaxed(&sched->wake_credit) <= 0;
}

/* Whether a submitter must call rp_wake_for_job(). The acquire is handshake P, with sched/share.c. */
ALWAYS_INLINE bool wake_is_owed(const struct member *member)
{
    const struct sched *sched = member->sched;
    return unlikely(load_acquire(&member->queue_state) | idle_state(&sched->helpers)) ||
           (unlikely(idle_needs_waking(&sched->idle)) && !wake_suffices(sched));
}

/* A job of this member has become runnable, or been allowed to start. */
void rp_wake_for_job(struct member *member);

/* One has resumed, which needs no place and no rate. */
void rp_wake_for_resumed(struct member *member);

/* So many parts are on offer in the member with this number. */
void rp_wake_for_parts(struct sched *sched, uint64_t member_number, uint64_t parts);

/* Something, such as maintenance or a thread to start, needs whichever worker is free. */
void rp_wake_any(struct sched *sched);

/* Call after rp_share_review() and the unlocking. A worker that looked in the middle of it may have gone to
 * sleep, or woken nobody. */
void rp_wake_after_review(struct sched *sched);

/* The closed root may have no job left to wait for. Async-signal-safe. */
void rp_wake_for_closing(struct sched *sched, const struct member *root);

/* Async-signal-safe. */
void rp_wake_everyone(struct sched *sched);

/* Call after a read-modify-write that gave the service thread something to do earlier. Async-signal-safe. */
static inline void wake_service(struct sched *sched)
{
    rp_eventcount_notify(&sched->service.wakeups);
}

/* Pays the wake that a thread which is in this member owes after a wait. Returns false if no work remains,
 * parts aside. */
bool rp_wake_for_the_rest(struct sched *sched, struct member *member);

/* Call when a thread is about to sleep, with how many jobs it has run since it woke; and when it has slept.
 */
void rp_wake_note_sleeping(struct sched *sched, uint64_t jobs, int64_t woke_at);
void rp_wake_note_slept(struct sched *sched, int64_t slept_ns);

/* Whether some job may be there for a worker, or for a caller. It never misses one. */
bool rp_sched_may_have_job(const struct sched *sched, bool only_in_root);

/* Whether the root has a job that a caller may start. It never misses one. */
bool rp_root_may_have_job(const struct member *root);

#endif
