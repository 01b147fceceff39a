/*
 * Sharing workers among a family: which member goes next. The run queue holds the members that have
 * a job which may start, by priority and then by virtual run time, as in Linux's fair scheduler. Idle members
 * are in no list, and a submitter announces one without a lock.
 *
 * These need the scheduler's lock, unless they say otherwise.
 */
#ifndef RP_SCHED_SHARE_H
#define RP_SCHED_SHARE_H

#include "family/family.h"

/* Takes a member's priority, limit and rate from its config. Returns false if memory ran out. */
bool rp_share_add(struct member *member);
void rp_share_forget(struct member *member);

/* Call after changing anything that decides whether a member may start jobs. Every worker then chooses again,
 * and the caller owes a wake. */
void rp_share_review(struct member *member);

/* Queues the members that have been announced. Returns the scheduler's state as it was before that. */
uint64_t rp_share_harvest(struct sched *sched);

/* The member to serve next, or `only` that if it is given; NULL if there is none, or if the workers are not
 * shared. */
struct member *rp_share_next(struct sched *sched, struct member *only);

/* Whether a pause or its limit lets no more threads in. */
bool rp_share_is_held_back(const struct member *member);

/* Counts a thread in. Returns the time if the member has rivals of its own priority, or else NEVER. */
int64_t rp_share_enter(struct member *member);

/* Call when a thread has taken what seems to be the last job of a member with rivals. They must not be
 * charged while it runs, as if another waited. The caller owes a wake. */
void rp_share_note_empty(struct member *member);

/* Takes a token of the member's rate. Returns when that may be used, which is very soon. */
int64_t rp_share_take_token(struct member *member);

/* Counts a thread out. Returns whether that has put the member back in the run queue. */
bool rp_share_leave(struct member *member, bool refunds);

/* About how many more workers could start a job now. With `only_overdue`, that job must have been waiting for
 * one since the last such call. It takes the lock itself. */
uint64_t rp_share_backlog(struct sched *sched, bool only_overdue);

#endif
