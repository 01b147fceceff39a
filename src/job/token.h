/*
 * Tokens, and watches on them. A deadline needs no thread: a child copies its parent's, and whoever waits on
 * a token also waits for that time. Only an explicit cancel fires watches.
 *
 * Locks are taken parent first, then child, then whatever a watch takes.
 */
#ifndef RP_JOB_TOKEN_H
#define RP_JOB_TOKEN_H

#include "core/list.h"
#include "core/lock.h"
#include "sys/clock.h"

#include <ringpool/result.h>
#include <ringpool/token.h>

/* `fire` runs on the cancelling thread with the token locked, so it runs no user code and never waits. */
struct watch {
    struct link link;
    void (*fire)(void *arg);
    void *arg;
};

struct rp_token {
    word status; /* a negated result; it leaves RP_OK once */
    int64_t deadline;
    word references;
    rp_token *parent;
    unsigned depth;
    struct watch on_parent;
    struct lock lock; /* guards the rest */
    bool fired;
    struct link watches;
};

/* These take NULL for a token that is never cancelled. */

static inline rp_token *token_retain(rp_token *token)
{
    if (token)
        fetch_add(&token->references, 1);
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
