#include "job/listener.h"

#include <stdlib.h>

enum {
    IS_TABLE = 1, /* in a set's address */
    FEWEST_SLOTS = 8
};

/* A set of several, by open addressing. At most half its slots are used, so every probe ends. */
struct listener_table {
    size_t size, used;
    struct listener *slots[];
};

/* The members of a set, among NULLs. A set of one is its own slot. */
struct slots_view {
    struct listener *const *slots;
    size_t size;
    struct listener_table *table; /* or NULL */
};

static struct listener_table *table_of(const void *set)
{
    return (uintptr_t)set & IS_TABLE ? (struct listener_table *)((uintptr_t)set - IS_TABLE) : NULL;
}

static struct slots_view view_of(struct listener *const *set)
{
    struct listener_table *table = table_of(*set);
    return table ? (struct slots_view){table->slots, table->size, table} : (struct slots_view){set, 1, NULL};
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

/* The listener's slot, or the free one where it belongs. */
static struct listener **slot_for(struct listener_table *table, const struct listener *listener)
{
    size_t i = (size_t)((uintptr_t)listener * UINT64_C(0x9E3779B97F4A7C15) >> 40) % table->size;
    while (table->slots[i] && table->slots[i] != listener)
        i = (i + 1) % table->size;
    return &table->slots[i];
}

/* Moves a set to a table with room to spare, or returns NULL. It drops closed listeners on the way, or a
 * long-lived token would collect one for each pool. */
static struct listener_table *rebuild(struct listener *set)
{
    struct slots_view old = view_of(&set);
    size_t size = FEWEST_SLOTS;
    for (size_t i = 0; i < old.size; i++)
        size += old.slots[i] && !load_relaxed(&old.slots[i]->closed) ? 4 : 0;
    struct listener_table *table = calloc(1, sizeof *table + size * sizeof(struct listener *));
    if (!table)
        return NULL;
    table->size = size;
    for (size_t i = 0; i < old.size; i++) {
        if (old.slots[i] && load_relaxed(&old.slots[i]->closed)) {
            release(old.slots[i]);
        } else if (old.slots[i]) {
            *slot_for(table, old.slots[i]) = old.slots[i];
            table->used++;
        }
    }
    free(old.table);
    return table;
}

/* Needs the lock, and a set that is not empty. */
static bool add_to_table(word *set, struct listener *listener)
{
    struct listener *first = load_pointer_acquire(set); /* Pairs with the swap that added the first. */
    struct listener_table *table = table_of(first);
    if (first == listener || (table && *slot_for(table, listener)))
        return true;
    if ((!table || 2 * table->used >= table->size) && !(table = rebuild(first)))
        return false;
    fetch_add(&listener->references, 1);
    *slot_for(table, listener) = listener;
    table->used++;
    store_relaxed(set, (uintptr_t)table + IS_TABLE);
    return true;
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
    bool added = add_to_table(&set->first, listener);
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
    struct listener *first = load_pointer_acquire(&set->first);
    struct slots_view view = view_of(&first);
    for (size_t i = 0; i < view.size; i++) {
        struct listener *listener = view.slots[i];
        if (!listener)
            continue;
        tsan_acquire(set);
        lock_acquire(&listener->lock);
        if (!load_relaxed(&listener->closed))
            listener->fire(listener->arg);
        lock_release(&listener->lock);
    }
}

void rp_listeners_release(const struct listeners *set)
{
    struct listener *first = (struct listener *)(uintptr_t)load_relaxed(&set->first);
    struct slots_view view = view_of(&first);
    for (size_t i = 0; i < view.size; i++)
        if (view.slots[i])
            release(view.slots[i]);
    free(view.table);
}
