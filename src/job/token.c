#include "job/token.h"

#include <stdlib.h>

static void decide(rp_token *token, int status)
{
    compare_swap(&token->status, 0, (uint64_t)-status);
}

/* Recurses through the watches of children, at most RP_MAX_TOKEN_DEPTH deep. */
static void cancel(void *arg)
{
    rp_token *token = arg;
    tsan_release(&token->status);
    decide(token, has_passed(token->deadline) ? RP_ETIMEDOUT : RP_ECANCELED);
    lock_acquire(&token->lock);
    for (struct link *link = token->watches.next; !token->fired && link != &token->watches;
         link = link->next) {
        struct watch *watch = container_of(link, struct watch, link);
        watch->fire(watch->arg);
    }
    token->fired = true;
    lock_release(&token->lock);
}

int rp_token_create(rp_token **token, rp_token *parent, rp_deadline expires)
{
    if (!token)
        return RP_EINVAL;
    *token = NULL;
    if (parent && parent->depth >= RP_MAX_TOKEN_DEPTH)
        return RP_EINVAL;
    rp_token *child = calloc(1, sizeof *child);
    if (!child)
        return RP_ENOMEM;
    store_relaxed(&child->references, 1);
    child->deadline = MIN(time_of(expires), token_deadline(parent));
    child->parent = token_retain(parent);
    child->depth = parent ? parent->depth + 1 : 1;
    list_init(&child->watches);
    rp_token_watch(parent, &child->on_parent, cancel, child);
    int inherited = rp_token_status(parent);
    if (inherited != RP_OK)
        decide(child, inherited);
    *token = child;
    return RP_OK;
}

void rp_token_cancel(rp_token *token)
{
    /* Whoever sees the cancel may release the reference that the caller is borrowing. */
    if (token_retain(token)) {
        cancel(token);
        rp_token_release(token);
    }
}

int rp_token_status(const rp_token *token)
{
    if (!token)
        return RP_OK;
    if (!load_acquire(&token->status)) { /* pairs with decide() */
        if (!has_passed(token->deadline))
            return RP_OK;
        decide((rp_token *)(uintptr_t)token, RP_ETIMEDOUT); /* so that a racing cancel cannot change it */
    }
    tsan_acquire(&token->status);
    return -(int)load_relaxed(&token->status);
}

void rp_token_release(rp_token *token)
{
    while (token) {
        tsan_release(&token->references);
        if (fetch_sub(&token->references, 1) != 1)
            return;
        tsan_acquire(&token->references);
        rp_token *parent = token->parent;
        rp_token_unwatch(parent, &token->on_parent);
        free(token);
        token = parent;
    }
}

void rp_token_watch(rp_token *token, struct watch *watch, void (*fire)(void *arg), void *arg)
{
    if (!token)
        return;
    watch->fire = fire;
    watch->arg = arg;
    lock_acquire(&token->lock);
    list_insert_before(&token->watches, &watch->link);
    lock_release(&token->lock);
}

void rp_token_unwatch(rp_token *token, struct watch *watch)
{
    if (!token)
        return;
    lock_acquire(&token->lock);
    list_remove(&watch->link);
    lock_release(&token->lock);
}
