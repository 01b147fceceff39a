/* A family's members: what is done to all of them, and telling them of events. None of this runs user code.
 */
#ifndef RP_FAMILY_MEMBERS_H
#define RP_FAMILY_MEMBERS_H

#include "family/family.h"

/* Acts on a lane's events. It is async-signal-safe for EVENT_FINISHED alone. */
void rp_family_notify(struct member *member, unsigned events);

/* Each of the following covers a member and, for the root, its children. */

/* Refuses new jobs, other than follow-ups; see family/drain.h. */
void rp_family_drain(struct member *member);

/* Refuses all new jobs. Async-signal-safe. */
void rp_family_close(struct member *member);

/* Closes, and marks waiting jobs for discarding; with `cancels`, it cancels running ones too. The caller then
 * sweeps, or calls rp_family_hand_over(). */
void rp_family_abandon(struct member *member, bool cancels);

/* Leaves any discarding to the pool's threads. */
void rp_family_hand_over(struct member *member);

/* Both of those, for when the pool's token is cancelled. */
void rp_family_halt(void *member);

/* Halts the pool if its token has been cancelled or has expired. */
void rp_family_heed_token(struct member *member);

/* Whether no job is unfinished and no work is outstanding; and whether, besides, all is closed and any
 * workers have gone. */
bool rp_family_may_be_sealed(struct member *member);
bool rp_family_has_ended(void *member);

/* These wait until no job is unfinished, and until each of those two holds. They return false at the
 * deadline.
 */
bool rp_family_await_idle(struct member *member, int64_t deadline);
bool rp_family_await_sealable(struct member *member, int64_t deadline);
bool rp_family_await_end(struct member *member, int64_t deadline);

/* Calls `visit` for each, which must be brief. Async-signal-safe. */
void rp_family_visit(struct member *member, void (*visit)(struct member *member, void *arg), void *arg);

/* The same for every member that is left, even if the root is not. */
void rp_family_visit_all(struct sched *sched, void (*visit)(struct member *member, void *arg), void *arg);

/* Returns the first of them whose number is at least `from`, with a call in flight in `*thread`; or NULL. */
struct member *rp_family_enter_next(struct member *member, unsigned from, struct lane_thread **thread);

#endif
