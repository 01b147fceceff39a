/*
 * Atomic operations, under total store order on the machines that have store buffers. A store waits in its
 * thread's buffer, where only that thread sees it, until a read-modify-write, a system call or a membarrier
 * drains it. It may land sooner, but that is only asked when another thread touches the same word.
 */
#include "explorer/machine.h"

#include <inttypes.h>
#include <string.h>

enum {
    BUFFER_STORES = 32
};

static struct buffer {
    unsigned count;
    struct store {
        word *to;
        uint64_t value;
        struct site site;
    } stores[BUFFER_STORES];
} buffers[MOST_THREADS];

static uint32_t buffering; /* threads whose buffers are not empty */

bool stores_are_buffered(unsigned thread)
{
    return (buffering & BIT(thread)) != 0;
}

static void land(unsigned thread, unsigned count)
{
    struct buffer *buffer = &buffers[thread];
    TRACE("%u stores of thread %u land", count, thread);
    for (const struct store *store = buffer->stores; store < buffer->stores + count; store++) {
        heap_require_live(store->to, store->site);
        store->to->bits = store->value;
    }
    buffer->count -= count;
    if (buffer->count == 0)
        buffering &= ~BIT(thread);
    else
        memmove(buffer->stores, buffer->stores + count, buffer->count * sizeof(struct store));
}

void stores_drain(unsigned thread)
{
    if (stores_are_buffered(thread))
        land(thread, buffers[thread].count);
}

static void offer_others_stores(const word *address)
{
    for (uint32_t left = buffering & ~BIT(run.thread); left; left &= left - 1) {
        const struct buffer *buffer = &buffers[LOWEST(left)];
        for (unsigned i = 0; i < buffer->count;) {
            if (buffer->stores[i++].to != address)
                continue;
            if (!ask_whether(ASK_SHOW_STORE))
                break;
            land(LOWEST(left), i);
            i = 0;
        }
    }
}

static void approach(const word *address, bool writes, bool fences, struct site site)
{
    step(heap_touch(address, writes) || (fences && stores_are_buffered(run.thread)));
    heap_require_live(address, site);
    offer_others_stores(address);
    if (fences)
        stores_drain(run.thread);
}

static uint64_t traced(struct site site, const char *what, uint64_t value)
{
    TRACE("%s: %s %s %#" PRIx64, site.function, site.word, what, value);
    return value;
}

uint64_t model_load(const word *from, struct site site)
{
    approach(from, false, false, site);
    const struct buffer *own = &buffers[run.thread];
    for (unsigned i = own->count; i-- > 0;)
        if (own->stores[i].to == from)
            return traced(site, "is", own->stores[i].value);
    return traced(site, "is", from->bits);
}

void model_store(word *to, uint64_t value, struct site site)
{
    approach(to, true, false, site);
    traced(site, "<-", value);
    if (!(run.machine & (BUFFERED | FENCED | SANDBOXED))) {
        to->bits = value;
        return;
    }
    struct buffer *own = &buffers[run.thread];
    if (own->count == BUFFER_STORES)
        land(run.thread, 1);
    own->stores[own->count++] = (struct store){to, value, site};
    buffering |= BIT(run.thread);
}

bool model_compare_swap(word *target, uint64_t expected, uint64_t desired, struct site site)
{
    approach(target, true, true, site);
    bool swaps = target->bits == expected;
    if (swaps)
        target->bits = desired;
    traced(site, swaps ? "swapped to" : "not swapped, is", target->bits);
    return swaps;
}

uint64_t model_change(word *target, enum change change, uint64_t operand, struct site site)
{
    approach(target, true, true, site);
    uint64_t before = target->bits;
    const uint64_t after[] = {[CHANGE_SET] = operand,
                              [CHANGE_ADD] = before + operand,
                              [CHANGE_OR] = before | operand,
                              [CHANGE_AND] = before & operand};
    target->bits = traced(site, "changed to", after[change]);
    return before;
}
