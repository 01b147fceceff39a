/*
 * The submitter's side of the ring: claiming tickets and publishing jobs. The orderings are named in
 * ring/ring.h. `kept` is how much of the room the caller must leave for a blocked submitter.
 */
#ifndef RP_RING_PUT_H
#define RP_RING_PUT_H

#include "ring/cursor_cache.h"
#include "ring/ring.h"

static inline uint64_t room_between(const struct ring *ring, uint64_t head, uint64_t tail)
{
    uint64_t capacity = load_acquire(&ring->capacity); /* P, with a resize of a hand-off pool */
    uint64_t counted = counts_between(head, tail);
    uint64_t used = tickets_between(head, tail);
    return counted >= capacity || used > ring->mask ? 0 : MIN(capacity - counted, ring->mask + 1 - used);
}

/* The slot is found before the swap, so that the stores can follow that at once. */
struct claim {
    uint64_t ticket;
    struct slot *slot;
};

/* Claims one ticket if nothing at all is in the way; otherwise use rp_ring_claim(). Only a move of the tail
 * can take room away, so a submitter that has the tail to itself counts the room once for a run of claims. */
ALWAYS_INLINE bool ring_claim_quickly(struct ring *ring, struct cursor_cache *cache, struct claim *claim)
{
    uint64_t tail = cache->cursor;
    if (unlikely(cache->room == 0)) {
        tail = cached_load(cache, &ring->tail);
        uint64_t room = room_between(ring, load_acquire(&ring->head_seen), tail); /* R2 */
        cache->trusted = cache->cursor == tail && room > 0;
        if (unlikely((tail & CURSOR_CLOSED) || room == 0))
            return false;
        cache->room = (uint8_t)MIN(room, cache->trusted ? ring->longest_run : 1);
    }
    uint64_t next = cursor_advance(tail, CURSOR_COUNT_ONE + 1);
    *claim = (struct claim){ring_ticket(ring, tail), ring_slot(ring, tail)};
    /* The gate need not be acquired: the swap is a fence before the slot is written. */
    bool is_clean = gate_is_clean(load_relaxed(&claim->slot->gate), claim->ticket);
    cache->cursor = next;
    cache->room--;
    if (likely(is_clean && compare_swap(&ring->tail, tail, next)))
        return true;
    cache->trusted = false;
    cache->room = 0;
    return false;
}

/* Claims from 1 to `most` consecutive tickets and returns how many; or RP_EFULL or RP_ECLOSED. Each must then
 * be published or renounced, in order. */
int rp_ring_claim(struct ring *ring, size_t most, unsigned kept, uint64_t *first);

ALWAYS_INLINE struct slot *slot_fill(const struct ring *ring, struct slot *slot, rp_job_fn fn, void *arg)
{
    /* Near the end this asks for a line that is not a slot, which is harmless. */
    prefetch_for_write((uintptr_t)slot + ring->prefetch_bytes);
    store_relaxed(&slot->fn, (uintptr_t)fn);
    store_relaxed(&slot->arg, (uintptr_t)arg);
    return slot;
}

/* For a ring that is not `unusual`. Returns false if the ticket needs rp_ring_resolve_doubt(). */
ALWAYS_INLINE bool ring_publish_quickly(const struct ring *ring, struct claim claim, rp_job_fn fn, void *arg)
{
    struct slot *slot = slot_fill(ring, claim.slot, fn, arg);
    store_release(&slot->sequence, claim.ticket); /* R1 */
    compiler_barrier();                           /* R3 */
    /* This need not acquire: an open gate ends the submit, and any other is read again. */
    return likely(gate_is_open(load_relaxed(&slot->gate), claim.ticket));
}

/* Call after publishing. Takers leave a submitter shared copies of the slots, and its next claim would wait
 * while it gained each line in turn. So one that has the tail to itself gains a stretch of lines at once. Not
 * in a trickle: the taker would have each line back before its job came, and the claim would then miss too.
 * Some processors ignore a prefetch of a shared line, hence the stores. Others heed it but make the stores
 * one at a time, so slot_fill() has also prefetched these lines. */
ALWAYS_INLINE void ring_look_ahead(struct ring *ring, const struct cursor_cache *cache, uint64_t ticket)
{
    /* A sequence has a top byte of 0 for the first decades. */
    if (likely(ticket % RING_STRETCH_SLOTS) || !ring->looks_ahead || !cache->trusted || ticket >> 55 ||
        load_relaxed(&ring->trickles))
        return;
    for (unsigned i = 0; i < RING_STRETCH_SLOTS; i += CACHE_LINE / sizeof(struct slot))
        own_line_of(&ring_slot(ring, ticket + RING_PREFETCH_SLOTS + i)->sequence);
}

/* These return false if the ticket was abandoned: the job is then still the caller's. */
bool rp_ring_resolve_doubt(struct ring *ring, uint64_t ticket);
bool rp_ring_publish_unusually(struct ring *ring, uint64_t ticket, rp_job_fn fn, void *arg);

ALWAYS_INLINE bool ring_publish(struct ring *ring, uint64_t ticket, rp_job_fn fn, void *arg)
{
    if (unlikely(ring->unusual))
        return rp_ring_publish_unusually(ring, ticket, fn, arg);
    return ring_publish_quickly(ring, (struct claim){ticket, ring_slot(ring, ticket)}, fn, arg) ||
           rp_ring_resolve_doubt(ring, ticket);
}

/* Gives up a claimed ticket, to keep a batch in order after an earlier one was abandoned. */
void rp_ring_renounce(struct ring *ring, uint64_t ticket);

/* Publishes claimed tickets in order, and returns how many stand. The rest have been given up. */
ALWAYS_INLINE int ring_publish_all(struct ring *ring, uint64_t first, int claimed, rp_job_fn fn,
                                   void *const *args)
{
    int published = 0;
    while (published < claimed && ring_publish(ring, first + (uint64_t)published, fn, args[published]))
        published++;
    for (int i = published + 1; i < claimed; i++)
        rp_ring_renounce(ring, first + (uint64_t)i);
    return published;
}

#endif
