/*
 * A group is a token, whose jobs it waits for, and their first failure. It lives as long as its token, so a
 * reference to that is a reference to the group.
 */
#ifndef RP_JOB_GROUP_H
#define RP_JOB_GROUP_H

#include "job/token.h"
#include "sync/eventcount.h"
#include "sync/flag.h"
#include "sync/list.h"

#include <ringpool/group.h>
#include <ringpool/latch.h>

struct rp_group {
    rp_token token;
    bool cancel_on_failure, ordered;
    word result; /* an int's bits; it leaves 0 once */
    struct eventcount waiters;
    word has_dependents; /* it is watched for good, as some job has waited for it; see lane/after.h */
    word mark;           /* for finding deadlocks */

    struct lock lock;        /* guards the rest; it is taken before any lock of a lane */
    struct link *dependents; /* a circle of those that wait now */
    rp_subscription *subscriptions;
    bool raised;
    struct link turns; /* if ordered: the jobs that have not ended, in the order accepted */
    const void *pool;  /* of those jobs, while there are any */
    word parked;       /* how many of them only wait for their turn; it may be read without the lock */
};

static inline rp_token *group_token(rp_group *group)
{
    return group ? &group->token : NULL;
}

/* The first check of every public call: RP_OK, RP_EINVAL or RP_EFORKED. */
static inline int group_check(const rp_group *group)
{
    if (!group)
        return RP_EINVAL;
    return token_is_inherited(&group->token) ? RP_EFORKED : RP_OK;
}

/* Makes the descriptor, if there is one, agree with the count. */
void rp_group_refresh_fd(rp_group *group);

/* Call when its count has reached zero. It drops the reference that its jobs held. */
void rp_group_note_idle(rp_group *group);

/* See lane/after.h for leaving. */
ALWAYS_INLINE void group_enter(rp_group *group, unsigned thread)
{
    token_enter(&group->token, thread);
    if (unlikely(flag_fd(&group->token.fd) >= 0))
        rp_group_refresh_fd(group);
}

/* Keeps its count exact until group_unwatch(). */
static inline void group_watch(rp_group *group)
{
    if (rp_count_watch(&group->token.jobs))
        rp_group_note_idle(group);
}

static inline void group_unwatch(rp_group *group)
{
    count_unwatch(&group->token.jobs);
}

/* Has its last job leave under the lock from now on, so that it finds whatever depends on the group. */
static inline void group_expect_dependents(rp_group *group)
{
    if (!load_acquire(&group->has_dependents)) { /* Pairs with the release below: the count is exact. */
        group_watch(group);
        store_release(&group->has_dependents, 1);
    }
}

/* For a group that is watched. */
static inline uint64_t group_unfinished(const rp_group *group)
{
    return count_jobs(&group->token.jobs);
}

/* The order of ending. These need the lock. */

static inline bool group_is_bound_elsewhere(const rp_group *group, const void *pool)
{
    return !list_is_empty(&group->turns) && group->pool != pool;
}

static inline void group_append_turn(rp_group *group, struct link *turn, const void *pool)
{
    group->pool = pool;
    list_append(&group->turns, turn);
}

static inline bool group_is_turn_of(const rp_group *group, const struct link *turn)
{
    return group->turns.next == turn;
}

/* Ends the first turn, and returns the next or NULL. */
static inline struct link *group_pass_turn(rp_group *group)
{
    list_pop(&group->turns);
    return list_is_empty(&group->turns) ? NULL : group->turns.next;
}

void rp_group_note_failure(rp_group *group, int result);

/* See rp_job_set_await(). The group must be watched. */
bool rp_group_await(rp_group *group, const word *interrupted, int64_t deadline);

#endif
