/*
 * Maintenance is what a family must do at some time, whether or not a worker is free: a lane's timers and
 * reaping, a rate's next token, a token's expiry, and ending dead jobs. The timetable is a heap of the
 * members by when theirs is next due. The service thread keeps to it, and sched/maintenance.h does the work.
 */
#ifndef RP_FAMILY_TIMETABLE_H
#define RP_FAMILY_TIMETABLE_H

#include "family/family.h"

/* Call when the member's maintenance may have become due earlier. It starts the service thread if it must. */
void rp_timetable_add(struct member *member);

/* Call for EVENT_CANCELLED, before that. While those keep coming, their jobs gather for some milliseconds to
 * share a wake.
 */
void rp_timetable_note_cancel(struct member *member);

/* These two need the scheduler's lock, and start no thread. */
void rp_timetable_add_at(struct member *member, int64_t time);
void rp_timetable_remove(struct member *member);

/* Whether a caller that serves only this member has jobs to end, or to look for. */
bool rp_timetable_is_due_for_caller(const struct member *member);

/* Hands the maintenance to the workers until the service thread next waits. A callback may be slow, or may
 * itself wait for a timer. */
void rp_timetable_hand_to_workers(struct sched *sched);

/* Asks for every member to be added again. Async-signal-safe. */
void rp_timetable_ask_rescan(struct sched *sched);

static inline bool timetable_must_rescan(const struct sched *sched)
{
    return load_acquire(&sched->service.rescan); /* Handshake P, with the asking. */
}

/* Whether that was asked for; the caller then does it. */
static inline bool timetable_take_rescan(struct sched *sched)
{
    return load_relaxed(&sched->service.rescan) && exchange(&sched->service.rescan, 0);
}

#endif
