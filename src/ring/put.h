/*
 * The submitter's side of the ring: claiming tickets and publishing jobs. The orderings are named in
 * ring/ring.h.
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

/* Only a move of the tail can take room away, so a submitter that has the tail to itself counts the room once
 * for a run of claims. A run also knows its slots: loads that depend on one another after a swap are most of
 * what a submit costs. Zero is a run that is over. */
struct claim_run {
    struct cursor_cache tail;
    struct slot *next, *end; /* that it may claim while the tail is still where it left it */
};

struct claim {
    uint64_t ticket;
    struct slot *slot;
};

/* Whether the run has a slot left, and no ticket there has ever been doubted. No gate need be acquired before
 * a claim: the swap is a fence before the slot is written. */
ALWAYS_INLINE bool claim_run_is_ready(const struct claim_run *run)
{
    return likely(run->next != run->end) && likely(load_relaxed(&run->next->gate) == 0);
}

ALWAYS_INLINE bool claim_run_fail(struct claim_run *run)
{
    run->tail.trusted = false;
    run->next = run->end;
    return false;
}

/* Begins a new run if this one is over, and checks its next slot. Returns false if anything is in the way. A
 * run never passes the end of a stretch. */
ALWAYS_INLINE bool ring_ready_run(struct ring *ring, struct claim_run *run)
{
    if (likely(run->next == run->end)) {
        uint64_t tail = cached_load(&run->tail, &ring->tail);
        uint64_t room = room_between(ring, load_acquire(&ring->head_seen), tail); /* R2 */
        if (unlikely((tail & CURSOR_CLOSED) || room == 0))
            return claim_run_fail(run);
        bool is_alone = run->tail.cursor == tail;
        run->tail = (struct cursor_cache){.cursor = tail, .trusted = is_alone};
        run->next = ring_slot(ring, tail);
        run->end =
            run->next + MIN(room, is_alone ? ring->longest_run - (tail & (ring->longest_run - 1U)) : 1);
    }
    return likely(gate_is_clean(load_relaxed(&run->next->gate), ring_ticket(ring, run->tail.cursor))) ||
           claim_run_fail(run);
}

/* For a run that has just been found or made ready. */
ALWAYS_INLINE bool ring_claim_in_run(struct ring *ring, struct claim_run *run, struct claim *claim)
{
    uint64_t tail = run->tail.cursor, next = cursor_advance(tail, CURSOR_COUNT_ONE + 1);
    uint64_t landmark = ring_landmark(ring);
    claim->slot = run->next++;
    run->tail.cursor = next;
    if (unlikely(!compare_swap(&ring->tail, tail, next)))
        return claim_run_fail(run);
    claim->ticket = ticket_near(landmark, next) - 1; /* only now, so that the swap need not wait for it */
    return true;
}

/* Claims one ticket if nothing at all is in the way; otherwise use rp_ring_claim(). */
ALWAYS_INLINE bool ring_claim_quickly(struct ring *ring, struct claim_run *run, struct claim *claim)
{
    return (claim_run_is_ready(run) || ring_ready_run(ring, run)) && ring_claim_in_run(ring, run, claim);
}

/* Claims from 1 to `most` consecutive tickets and returns how many; or RP_EFULL or RP_ECLOSED. Each must then
 * be published or renounced, in order. */
int rp_ring_claim(struct ring *ring, size_t most, struct ring_terms terms, uint64_t *first);

/* True only if, at some moment during the call, the ring was open and had no room. It brings head_seen up to
 * date if need be, which ring_ready_run() does not. */
bool rp_ring_is_full(struct ring *ring);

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
ALWAYS_INLINE void ring_look_ahead(struct ring *ring, const struct claim_run *run, uint64_t ticket)
{
    /* A sequence has a top byte of 0 for the first decades. */
    if (likely(ticket % RING_STRETCH_SLOTS) || !ring->looks_ahead || !run->tail.trusted || ticket >> 55 ||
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
