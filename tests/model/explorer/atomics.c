/*
 * Atomic operations. Where memory is weak, a load may return any of a word's last few stores, back to the
 * newest one that its thread is bound to see: one that was written or read in an epoch visible to it. A
 * read-modify-write takes the newest store, between two fences.
 *
 * Stores are ordered as they ran, and a load reads only a store that has run. So the machine never shows load
 * buffering, or two threads' stores landing in opposite orders on two words; scenarios/litmus.c has both.
 */
#include "explorer/shadow.h"

#include <inttypes.h>
#include <string.h>

enum {
    MOST_STALE_LOADS = 3 /* of one word by one thread in a row, since a store arrives in the end */
};

static struct store *store_numbered(struct shadow *shadow, unsigned number)
{
    return &shadow->stores[number % STORES_KEPT];
}

static struct store *newest(struct shadow *shadow)
{
    return store_numbered(shadow, shadow->store_count - 1);
}

static struct store *add_store(struct shadow *shadow, uint64_t value)
{
    struct store *store = store_numbered(shadow, shadow->store_count++);
    *store = (struct store){.value = value};
    return store;
}

static void see(struct store *store)
{
    if (!store->first_seen.of[run.thread])
        store->first_seen.of[run.thread] = this_moment().epoch;
}

static bool is_visible(const struct store *store)
{
    const struct clock *visible = &observers[run.thread].knows.visible;
    bool found = false;
    for (unsigned thread = 0; thread < MOST_THREADS; thread++)
        found |= (store->first_seen.of[thread] > 0) & (store->first_seen.of[thread] <= visible->of[thread]);
    return found;
}

static void approach(const word *address, bool writes, struct site *site)
{
    if (writes)
        run.last_write = run.steps + 1;
    step(heap_is_contended(address, writes));
    if (!heap_may_touch(address, sizeof *address))
        fail("use after free of %s in %s", site->word, site->function);
    site->reached = true;
}

static struct shadow *history_of(const word *address, unsigned kind, const void *code)
{
    struct shadow *shadow = shadow_access((uintptr_t)address, UINT8_MAX, ATOMIC | kind, code);
    /* The values differ if code with no hooks has written the word. */
    if (shadow->store_count == 0 || newest(shadow)->value != address->bits) {
        shadow->store_count = 0;
        memset(shadow->stale_loads, 0, sizeof shadow->stale_loads);
        add_store(shadow, address->bits);
    }
    return shadow;
}

static uint64_t traced(const struct site *site, const char *what, uint64_t value)
{
    TRACE("%s:%d: %s %s %#" PRIx64, site->function, site->line, site->word, what, value);
    return value;
}

static struct store *choose_store(struct shadow *shadow)
{
    unsigned last = shadow->store_count - 1, oldest = last;
    uint8_t *stale_loads = &shadow->stale_loads[run.thread];
    while (*stale_loads < MOST_STALE_LOADS && oldest > 0 && last - oldest < STORES_KEPT - 1 &&
           !is_visible(store_numbered(shadow, oldest)))
        oldest--;
    unsigned chosen = oldest == last ? last : oldest + ask(ASK_STORE, BIT(last - oldest + 1) - 1);
    *stale_loads = chosen == last ? 0 : *stale_loads + 1;
    return store_numbered(shadow, chosen);
}

uint64_t model_load(const word *from, struct site *site)
{
    approach(from, false, site);
    if (!machine_is_weak())
        return traced(site, "is", from->bits);
    struct shadow *shadow = history_of(from, 0, __builtin_return_address(0));
    struct store *store = choose_store(shadow);
    struct observer *self = &observers[run.thread];
    see(store);
    learn(site->ordered ? &self->knows : &self->unacquired, &store->released);
    return traced(site, store == newest(shadow) ? "is" : "is stale, and seems", store->value);
}

void model_store(word *to, uint64_t value, struct site *site)
{
    approach(to, true, site);
    if (machine_is_weak()) {
        struct store *store = add_store(history_of(to, WRITES, __builtin_return_address(0)), value);
        see(store);
        store->released = observers[run.thread].at_fence;
        if (site->ordered)
            release_to(&store->released);
    }
    to->bits = traced(site, "<-", value);
}

/* The new store carries on the release sequence of the one that it replaces. */
static void read_and_modify(word *target, bool writes, uint64_t value, const void *code)
{
    if (machine_is_weak()) {
        acquire_from(&observers[run.thread].unacquired);
        struct shadow *shadow = history_of(target, writes ? WRITES : 0, code);
        acquire_from(&newest(shadow)->released);
        struct store *store = writes ? add_store(shadow, value) : newest(shadow);
        see(store);
        fence();
        if (writes)
            store->released = observers[run.thread].at_fence;
    }
    if (writes)
        target->bits = value;
}

bool model_compare_swap(word *target, uint64_t expected, uint64_t desired, struct site *site)
{
    approach(target, true, site);
    bool swaps = target->bits == expected;
    read_and_modify(target, swaps, desired, __builtin_return_address(0));
    traced(site, swaps ? "swapped to" : "not swapped, is", target->bits);
    return swaps;
}

uint64_t model_change(word *target, enum change change, uint64_t operand, struct site *site)
{
    approach(target, true, site);
    uint64_t before = target->bits;
    const uint64_t after[] = {[CHANGE_SET] = operand,
                              [CHANGE_ADD] = before + operand,
                              [CHANGE_OR] = before | operand,
                              [CHANGE_AND] = before & operand};
    read_and_modify(target, true, traced(site, "changed to", after[change]), __builtin_return_address(0));
    return before;
}
