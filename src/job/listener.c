#include "job/listener.h"

#include <stdlib.h>

enum {
    IS_LIST = 1 /* in a set's address */
};

/* The rest is again a set, so the last listener needs no node. */
struct node {
    struct listener *listener;
    uint64_t rest;
};

static struct node *node_of(uint64_t set)
{
    return set & IS_LIST ? (struct node *)(uintptr_t)(set & ~(uint64_t)IS_LIST) : NULL;
}

static struct listener *first_of(uint64_t set)
{
    return node_of(set) ? node_of(set)->listener : (struct listener *)(uintptr_t)set;
}

static uint64_t rest_of(uint64_t set)
{
    return node_of(set) ? node_of(set)->rest : 0;
}

struct listener *rp_listener_create(void (*fire)(void *arg), void *arg)
{
    struct listener *listener = malloc(sizeof *listener);
    if (listener)
        *listener = (struct listener){.references = {1}, .fire = fire, .arg = arg};
    return listener;
}

static void release(struct listener *listener)
{
    tsan_release(&listener->references);
    if (fetch_sub(&listener->references, 1) != 1)
        return;
    tsan_acquire(&listener->references);
    free(listener);
}

void rp_listener_close(struct listener *listener)
{
    lock_acquire(&listener->lock);
    store_relaxed(&listener->closed, 1);
    lock_release(&listener->lock);
}

void rp_listener_destroy(struct listener *listener)
{
    if (!listener)
        return;
    rp_listener_close(listener);
    release(listener);
}

/* Frees the first of a set, and returns the rest. */
static uint64_t drop_first(uint64_t set)
{
    struct node *node = node_of(set);
    if (!node) {
        release((struct listener *)(uintptr_t)set);
        return 0;
    }
    uint64_t rest = node->rest;
    release(node->listener);
    free(node);
    return rest;
}

/* Needs the lock. Drops closed listeners on the way, or a long-lived token would collect one for each pool.
 */
static bool add_to_list(word *set, struct listener *listener)
{
    uint64_t all = load_relaxed(set), *place = &all;
    while (node_of(*place) && first_of(*place) != listener) {
        if (load_relaxed(&first_of(*place)->closed))
            *place = drop_first(*place);
        else
            place = &node_of(*place)->rest;
    }
    bool present = first_of(*place) == listener;
    struct node *node = present ? NULL : malloc(sizeof *node);
    if (node) {
        fetch_add(&listener->references, 1);
        *node = (struct node){listener, all};
        all = (uintptr_t)node + IS_LIST;
    }
    store_relaxed(set, all);
    return present || node;
}

/* Each copy of the library in a process counts from a place of its own. */
static uint64_t new_serial(void)
{
    static word count;
    return ((uint64_t)(uintptr_t)&count << 24) + fetch_add(&count, 1);
}

bool rp_listeners_add(struct listeners *set, struct lock *lock, struct listener *listener)
{
    tsan_release(set);
    if (!load_relaxed(&set->first) && compare_swap(&set->first, 0, (uintptr_t)listener)) {
        fetch_add(&listener->references, 1); /* The caller keeps both the set and the listener alive. */
        return true;
    }
    lock_acquire(lock);
    tsan_acquire(set);
    bool added = add_to_list(&set->first, listener);
    if (!load_relaxed(&set->serial))
        store_relaxed(&set->serial, new_serial());
    uint64_t serial = load_relaxed(&set->serial);
    lock_release(lock);
    if (added) /* The release pairs with listeners_have(). */
        store_release(&listener->joined[serial % LISTENER_MEMORY], serial);
    return added;
}

void rp_listeners_fire(const struct listeners *set)
{
    /* Handshake P, with the swap in rp_listeners_add(), after which a submitter reads the token's status. */
    for (uint64_t rest = load_acquire(&set->first); rest; rest = rest_of(rest)) {
        struct listener *listener = first_of(rest);
        tsan_acquire(set);
        lock_acquire(&listener->lock);
        if (!load_relaxed(&listener->closed))
            listener->fire(listener->arg);
        lock_release(&listener->lock);
    }
}

void rp_listeners_release(const struct listeners *set)
{
    for (uint64_t rest = load_relaxed(&set->first); rest;)
        rest = drop_first(rest);
}
