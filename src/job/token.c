#include "job/token.h"

#include "sync/flag.h"
#include "sys/invariant.h"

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

/* Decides and locks a token. Returns the first of its hooks that a cancel has yet to reach, or 0. */
static uintptr_t begin_cancel(rp_token *token)
{
    tsan_release(&token->state);
    decide(token, has_passed(token->deadline) ? RP_ETIMEDOUT : RP_ECANCELED);
    lock_acquire(&token->lock);
    return load_relaxed(&token->state) & TOKEN_FIRED ? 0 : token->hooks;
}

/* Walks the tree depth first. The path back is in the parent pointers, so depth takes no stack. */
static void cancel(rp_token *root)
{
    rp_token *token = root;
    for (uintptr_t at = begin_cancel(token);;) {
        if (at & IS_CHILD) {
            token = container_of(hook_at(at), rp_token, on_parent);
            at = begin_cancel(token);
        } else if (at) {
            const struct watch *watch = container_of(hook_at(at), struct watch, hook);
            watch->fire(watch->arg);
            at = hook_at(at)->next;
        } else {
            if (!(load_relaxed(&token->state) & TOKEN_FIRED))
                rp_listeners_fire(&token->listeners);
            set_bits(&token->state, TOKEN_FIRED);
            lock_release(&token->lock);
            if (token == root)
                return;
            at = token->on_parent.next; /* The parent's lock keeps the child from being freed. */
            token = token->parent;
        }
    }
}

static uint64_t depth_of(const rp_token *token)
{
    return token ? load_relaxed(&token->state) % TOKEN_REFERENCE / TOKEN_DEPTH_ONE : 0;
}

int rp_token_init(rp_token *token, rp_token *parent, int64_t expires)
{
    if (token_is_inherited(parent))
        return RP_EFORKED;
    uint64_t depth = depth_of(parent) + 1;
    if (depth > RP_MAX_TOKEN_DEPTH)
        return RP_EINVAL;
    if (!rp_sys_fork_mark(&token->fork_mark))
        return RP_ENOMEM;
    store_relaxed(&token->state, TOKEN_REFERENCE + depth * TOKEN_DEPTH_ONE);
    token->deadline = MIN(expires, token_deadline(parent));
    token->parent = token_retain(parent);
    if (parent)
        attach(parent, &token->on_parent, IS_CHILD);
    int status = token_status(parent);
    if (status != RP_OK)
        decide(token, status);
    return RP_OK;
}

int rp_token_create(rp_token **token, rp_token *parent, rp_deadline expires)
{
    if (!token)
        return RP_EINVAL;
    *token = calloc(1, sizeof **token);
    if (!*token)
        return RP_ENOMEM;
    int result = rp_token_init(*token, parent, time_of(expires));
    if (result != RP_OK) {
        free(*token);
        *token = NULL;
    }
    return result;
}

void rp_token_cancel(rp_token *token)
{
    /* Whoever sees the cancel may release the reference that the caller is borrowing. */
    if (!token_is_inherited(token) && token_retain(token)) {
        cancel(token);
        rp_token_drop(token);
    }
}

int rp_token_status(const rp_token *token)
{
    return token_is_inherited(token) ? RP_EFORKED : token_status(token);
}

int rp_token_settle(const rp_token *token)
{
    if (!(load_relaxed(&token->state) & DECIDED) && !has_passed(token->deadline))
        return RP_OK;
    int status = decide((rp_token *)(uintptr_t)token, RP_ETIMEDOUT);
    tsan_acquire(&token->state);
    return status;
}

void rp_token_drop(rp_token *token)
{
    while (token) {
        tsan_release(&token->parent); /* not the state's address, or a release would pass for a cancel */
        uint64_t before = fetch_sub(&token->state, TOKEN_REFERENCE);
        INVARIANT(before / TOKEN_REFERENCE >= 1);
        if (before / TOKEN_REFERENCE != 1)
            return;
        tsan_acquire(&token->parent);
        rp_token *parent = token->parent;
        if (parent)
            detach(parent, &token->on_parent);
        rp_listeners_release(&token->listeners);
        rp_count_destroy(&token->jobs);
        flag_close(&token->fd);
        free(token);
        token = parent;
    }
}

void rp_token_release(rp_token *token)
{
    if (!token || token_is_inherited(token))
        return;
    if (rp_count_watch(&token->jobs))              /* For good, so that its last job lets it go. */
        fetch_sub(&token->state, TOKEN_REFERENCE); /* That was its jobs', and the caller's remains. */
    rp_token_drop(token);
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
