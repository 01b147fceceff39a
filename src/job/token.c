#include "job/token.h"

#include <stdlib.h>

enum {
    DECIDED = TOKEN_CANCELED | TOKEN_TIMED_OUT,
    IS_CHILD = 1 /* in a hook's address */
};

static struct hook *hook_at(uintptr_t address)
{
    return (struct hook *)(address & ~(uintptr_t)IS_CHILD);
}

static void attach(rp_token *token, struct hook *hook, uintptr_t tag)
{
    lock_acquire(&token->lock);
    struct hook *first = hook_at(token->hooks), *last = first ? first->previous : NULL;
    *hook = (struct hook){0, last};
    *(last ? &last->next : &token->hooks) = (uintptr_t)hook | tag;
    hook_at(token->hooks)->previous = hook;
    lock_release(&token->lock);
}

static void detach(rp_token *token, const struct hook *hook)
{
    lock_acquire(&token->lock);
    struct hook *first = hook_at(token->hooks);
    *(hook == first ? &token->hooks : &hook->previous->next) = hook->next;
    (hook->next ? hook_at(hook->next) : first)->previous = hook->previous;
    lock_release(&token->lock);
}

/* Returns the status that stands. A swap fails only because another thread's change went in. */
static int decide(rp_token *token, int status)
{
    uint64_t bit = status == RP_ECANCELED ? TOKEN_CANCELED : TOKEN_TIMED_OUT, state;
    while (!((state = load_acquire(&token->state)) & DECIDED)) /* pairs with another's swap */
        if (compare_swap(&token->state, state, state | bit))
            return status;
    return state & TOKEN_CANCELED ? RP_ECANCELED : RP_ETIMEDOUT;
}

/* Recurses at most RP_MAX_TOKEN_DEPTH deep. */
static void cancel(rp_token *token)
{
    tsan_release(&token->state);
    decide(token, has_passed(token->deadline) ? RP_ETIMEDOUT : RP_ECANCELED);
    lock_acquire(&token->lock);
    if (!(load_relaxed(&token->state) & TOKEN_FIRED)) {
        for (uintptr_t at = token->hooks; at; at = hook_at(at)->next) {
            if (at & IS_CHILD) {
                cancel(container_of(hook_at(at), rp_token, on_parent));
            } else {
                const struct watch *watch = container_of(hook_at(at), struct watch, hook);
                watch->fire(watch->arg);
            }
        }
        set_bits(&token->state, TOKEN_FIRED);
    }
    lock_release(&token->lock);
}

static uint64_t depth_of(const rp_token *token)
{
    return token ? load_relaxed(&token->state) % TOKEN_REFERENCE / TOKEN_DEPTH_ONE : 0;
}

int rp_token_create(rp_token **token, rp_token *parent, rp_deadline expires)
{
    if (!token)
        return RP_EINVAL;
    *token = NULL;
    uint64_t depth = depth_of(parent) + 1;
    if (depth > RP_MAX_TOKEN_DEPTH)
        return RP_EINVAL;
    rp_token *child = calloc(1, sizeof *child);
    if (!child)
        return RP_ENOMEM;
    store_relaxed(&child->state, TOKEN_REFERENCE + depth * TOKEN_DEPTH_ONE);
    child->deadline = MIN(time_of(expires), token_deadline(parent));
    child->parent = token_retain(parent);
    if (parent)
        attach(parent, &child->on_parent, IS_CHILD);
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
    if (!token || (!(load_relaxed(&token->state) & DECIDED) && !has_passed(token->deadline)))
        return RP_OK;
    /* Records an expiry, so that a racing cancel cannot change the answer. */
    int status = decide((rp_token *)(uintptr_t)token, RP_ETIMEDOUT);
    tsan_acquire(&token->state);
    return status;
}

void rp_token_release(rp_token *token)
{
    while (token) {
        tsan_release(&token->parent); /* not the state's address, or a release would pass for a cancel */
        if (fetch_sub(&token->state, TOKEN_REFERENCE) / TOKEN_REFERENCE != 1)
            return;
        tsan_acquire(&token->parent);
        rp_token *parent = token->parent;
        if (parent)
            detach(parent, &token->on_parent);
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
    attach(token, &watch->hook, 0);
}

void rp_token_unwatch(rp_token *token, struct watch *watch)
{
    if (token)
        detach(token, &watch->hook);
}
