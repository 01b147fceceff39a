/*
 * Tokens, and watches on them. A deadline needs no thread: a child copies its parent's, and whoever waits on
 * a token also waits for that time. Only an explicit cancel fires watches.
 *
 * Locks are taken parent first, then child, then whatever a watch takes.
 */
#ifndef RP_JOB_TOKEN_H
#define RP_JOB_TOKEN_H

#include "core/lock.h"
#include "sys/clock.h"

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
    TOKEN_DEPTH_ONE = 8,
    TOKEN_REFERENCE = 1 << 14
};

_Static_assert(RP_MAX_TOKEN_DEPTH < TOKEN_REFERENCE / TOKEN_DEPTH_ONE, "the depth fits its field");

/* Packed, because among very many tokens the time goes on cache and TLB misses. */
struct rp_token {
    word state;
    int64_t deadline;
    rp_token *parent;
    struct hook on_parent;
    struct lock lock;
    uintptr_t hooks; /* as `next`; the lock guards the whole list */
};

_Static_assert(sizeof(rp_token) == 56, "with malloc's header, a token takes 64 bytes");

/* These take NULL for a token that is never cancelled. */

static inline rp_token *token_retain(rp_token *token)
{
    if (token)
        fetch_add(&token->state, TOKEN_REFERENCE);
    return token;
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
