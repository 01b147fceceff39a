/*
 * Tokens, and watches on them. A deadline needs no thread: a child copies its parent's, and whoever waits on
 * a token also waits for that time. Only an explicit cancel fires watches and listeners.
 *
 * Locks are taken parent first, then child, then whatever a watch or listener takes.
 */
#ifndef RP_JOB_TOKEN_H
#define RP_JOB_TOKEN_H

#include "job/listener.h"
#include "sync/count.h"
#include "sys/clock.h"
#include "sys/fork.h"

#include <ringpool/result.h>
#include <ringpool/token.h>

/* A place in a token's list of what its cancel reaches. The oldest goes first, so that a pool has halted
 * before the same cancel reaches its jobs through tokens that were made later. */
struct hook {
    uintptr_t next;        /* 0, or a hook's address, which says in its low bit whether that is a child's */
    struct hook *previous; /* the first one's is the last */
};

/* `fire` runs on the cancelling thread with the token locked, so it runs no user code and never waits. */
struct watch {
    struct hook hook;
    void (*fire)(void *arg);
    void *arg;
};

/* The fields of a token's state, from the low bits up. */
enum {
    TOKEN_CANCELED = 1, /* one of these two is set, once */
    TOKEN_TIMED_OUT = 2,
    TOKEN_FIRED = 4, /* set and read under the lock */
    TOKEN_DEPTH_ONE = 16,
    TOKEN_REFERENCE = 1 << 15
};

_Static_assert(RP_MAX_TOKEN_DEPTH < TOKEN_REFERENCE / TOKEN_DEPTH_ONE, "the depth fits its field");

/* Packed, because among very many tokens the time goes on cache and TLB misses. */
struct rp_token {
    word state;
    int64_t deadline;
    struct fork_mark fork_mark;
    rp_token *parent;
    struct hook on_parent;
    struct lock lock;
    uintptr_t hooks; /* as `next`; the lock guards the whole list */
    struct listeners listeners;
    struct job_count jobs;
    word fd; /* a group's, as in sync/flag.h; the group's lock guards raising, lowering and closing it */
};

/* Makes a token in zeroed memory from malloc, which its last release frees. Returns what
 * rp_token_create() does. */
int rp_token_init(rp_token *token, rp_token *parent, int64_t expires);

/* The token's status. It records an expiry, so that a racing cancel cannot change the answer. */
int rp_token_settle(const rp_token *token);

/* Drops a reference. NULL is fine. */
void rp_token_drop(rp_token *token);

/* A token counts its unfinished jobs, which together hold one reference. */

/* Has a cancel fire the listener. Returns false if memory ran out. */
ALWAYS_INLINE bool token_subscribe(rp_token *token, struct listener *listener)
{
    return listeners_have(&token->listeners, listener) ||
           rp_listeners_add(&token->listeners, &token->lock, listener);
}

ALWAYS_INLINE void token_enter(rp_token *token, unsigned thread)
{
    if (count_enter(&token->jobs, thread))
        fetch_add(&token->state, TOKEN_REFERENCE);
}

ALWAYS_INLINE void token_leave(rp_token *token, unsigned thread, uint64_t jobs)
{
    if (count_leave(&token->jobs, thread, jobs) != COUNT_HAS_JOBS)
        rp_token_drop(token);
}

/* These take NULL for a token that is never cancelled. */

/* Public calls leave such a token alone: threads that no longer exist may have held its locks. */
static inline bool token_is_inherited(const rp_token *token)
{
    return token && unlikely(fork_mark_is_inherited(&token->fork_mark));
}

static inline rp_token *token_retain(rp_token *token)
{
    if (token)
        fetch_add(&token->state, TOKEN_REFERENCE);
    return token;
}

static inline int token_status(const rp_token *token)
{
    bool is_plainly_live = !token || (!(load_relaxed(&token->state) & (TOKEN_CANCELED | TOKEN_TIMED_OUT)) &&
                                      token->deadline == NEVER);
    return likely(is_plainly_live) ? RP_OK : rp_token_settle(token);
}

static inline int64_t token_deadline(const rp_token *token)
{
    return token ? token->deadline : NEVER;
}

/* Check the status afterwards: a watch does not fire for an earlier cancel. */
void rp_token_watch(rp_token *token, struct watch *watch, void (*fire)(void *arg), void *arg);

/* On return the watch is not firing and never will. */
void rp_token_unwatch(rp_token *token, struct watch *watch);

#endif
