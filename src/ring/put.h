/*
 * The submitter's side of the ring: claiming tickets and publishing jobs. The orderings are named in
 * ring/ring.h.
 */
#ifndef RP_RING_PUT_H
#define RP_RING_PUT_H

#include "ring/cursor_cache.h"
#include "ring/ring.h"

#include <string.h>

/* What one submit may do. */
struct ring_terms {
    unsigned kept;      /* how much of the room it must leave for a blocked submitter */
    bool ignores_bound; /* only for rp_ring_admit() */
    bool ignores_close; /* its caller has made sure that the job will still be taken */
    uint64_t capacity;  /* in place of the ring's, which may be lower; or 0 */
};

/* The bound, for jobs that wait outside the ring. */

/* Returns RP_OK, RP_EFULL or RP_ECLOSED. */
int rp_ring_admit(struct ring *ring, struct ring_terms terms);

/* Admits a retry, whether or not the ring is full or closed. */
void rp_ring_readmit(struct ring *ring);

/* A submitter that has the tail to itself counts the room once for a run of claims, which holds for as long
 * as the tail and head_seen are what it counted from. A run also knows its slots: loads that depend on one
 * another after a swap are most of what a submit costs. Zero is a run that is over. */
struct claim_run {
    struct cursor_cache tail;
    uint64_t head_seen;
    struct slot *next, *end; /* that it may claim */
};

struct claim {
    uint64_t ticket;
    struct slot *slot;
};

/* Whether the run has a slot left, and no ticket there has ever been doubted. No gate need be acquired before
 * a claim: the swap is a fence before the slot is written. The tail alone could have come round again, while
 * the submitter was idle, to a ring with less room. */
ALWAYS_INLINE bool claim_run_is_ready(const struct ring *ring, const struct claim_run *run)
{
    return likely(run->next != run->end) && likely(load_relaxed(&run->next->gate) == 0) &&
           likely(load_relaxed(&ring->head_seen) == run->head_seen);
}

ALWAYS_INLINE bool claim_run_fail(struct claim_run *run)
{
    run->tail.trusted = false;
    run->next = run->end;
    return false;
}

enum {
    NOT_TRIED = 1 /* in place of a submit's result, which only a whole try can now give */
};

/* Begins a new run, which never passes the end of a block. Returns RP_OK; RP_EFULL, where rp_ring_claim()
 * would have on no terms; or NOT_TRIED if anything else is in the way. */
int rp_ring_begin_run(struct ring *ring, struct claim_run *run);

/* For a run that has just been found or made ready. */
ALWAYS_INLINE bool ring_claim_in_run(struct ring *ring, struct claim_run *run, struct claim *claim)
{
    uint64_t tail = run->tail.cursor, next = cursor_advance(tail, CURSOR_COUNT_ONE + 1);
    claim->slot = run->next++;
    run->tail.cursor = next;
    uint64_t epoch_base = ring_epoch_base(ring);
    if (unlikely(!compare_swap(&ring->tail, tail, next)))
        return claim_run_fail(run);
    claim->ticket = ticket_near(epoch_base, next) - 1; /* only now, so that the swap need not wait for it */
    return true;
}

/* The same for a job that needs only room, and no ticket. */
ALWAYS_INLINE bool ring_admit_in_run(struct ring *ring, struct claim_run *run)
{
    uint64_t tail = run->tail.cursor;
    run->tail.cursor += CURSOR_COUNT_ONE;
    run->end--;
    return likely(compare_swap(&ring->tail, tail, run->tail.cursor)) || claim_run_fail(run);
}

/* Claims from 1 to `most` consecutive tickets, whose slots lie side by side, and returns how many; or
 * RP_EFULL or RP_ECLOSED. Each must then be published or renounced, in order. */
int rp_ring_claim(struct ring *ring, size_t most, struct ring_terms terms, uint64_t *first);

/* For ring_fill(). */
void rp_ring_publish_unusually(const struct ring *ring, struct claim claim);

/* Returns whether a ticket that its caller has filled stands. It may be asked of one that was not in doubt.
 */
bool rp_ring_resolve_doubt(struct ring *ring, uint64_t ticket);

/* What goes beside a job's slot: rows, and `arg_size` bytes from its argument. */
struct luggage {
    unsigned flags; /* as in its label, where the compiler could not see through them */
    const void *rows;
    size_t arg_size;
};

ALWAYS_INLINE void ring_write_arg(const struct ring *ring, struct slot *slot, const unsigned char *bytes,
                                  size_t size)
{
    uint64_t next;
    size_t whole = size / sizeof next;
    struct row *row = NULL;
#pragma GCC unroll 8
    for (size_t i = 0; i < 2 * (size_t)ROW_WORDS; i++) {
        if (i == whole)
            break;
        if (i % ROW_WORDS == 0) {
            row = ring_row(ring, slot, ARG_ARRAY + (unsigned)i / ROW_WORDS);
            prefetch_for_write((uintptr_t)row + RING_PREFETCH_BYTES);
        }
        memcpy(&next, bytes + i * sizeof next, sizeof next);
        store_relaxed(&row->words[i % ROW_WORDS], next);
    }
    if (size % sizeof next == 0)
        return;
    next = 0;
    for (size_t at = size; at-- > whole * sizeof next;) /* Both supported processors are little-endian. */
        next = next << 8 | bytes[at];
    store_relaxed(&ring_row(ring, slot, ARG_ARRAY + (unsigned)whole / ROW_WORDS)->words[whole % ROW_WORDS],
                  next);
}

/* Returns false if the ticket is in doubt, which its caller must resolve. `is_unusual` is the ring's. */
ALWAYS_INLINE bool ring_fill(const struct ring *ring, struct claim claim, struct ring_item item,
                             struct luggage luggage, bool is_unusual)
{
    struct slot *slot = claim.slot;
    /* Near the end this asks for a line that is not a slot, which is harmless. */
    prefetch_for_write((uintptr_t)slot + RING_PREFETCH_BYTES);
    ring_write_rows(ring, slot, luggage.flags & ~(unsigned)ARG_FLAGS, luggage.rows);
    if (luggage.arg_size)
        ring_write_arg(ring, slot, item.arg, luggage.arg_size);
    store_relaxed(&slot->label, item.label);
    store_relaxed(&slot->arg, (uintptr_t)item.arg);
    if (unlikely(is_unusual))
        rp_ring_publish_unusually(ring, claim);
    else
        store_release(&slot->sequence, claim.ticket); /* R1 */
    compiler_barrier();                               /* R3 */
    /* This need not acquire: an open gate ends the submit, and any other is read again. */
    return likely(gate_is_open(load_relaxed(&slot->gate), claim.ticket));
}

/* Returns false if the ticket was abandoned: the job is then still the caller's. */
ALWAYS_INLINE bool ring_publish(struct ring *ring, struct claim claim, struct ring_item item,
                                struct luggage luggage)
{
    return ring_fill(ring, claim, item, luggage, ring->unusual) || rp_ring_resolve_doubt(ring, claim.ticket);
}

/* Gives up a claimed ticket, to keep a batch in order after an earlier one was abandoned. */
void rp_ring_renounce(struct ring *ring, uint64_t ticket);

/* Publishes claimed tickets in order, and returns how many stand. The rest have been given up. */
ALWAYS_INLINE int ring_publish_all(struct ring *ring, uint64_t first, int claimed, uint64_t label,
                                   void *const *args, struct luggage luggage)
{
    struct claim claim = {first, ring_slot(ring, first)};
    bool is_unusual = ring->unusual;
    int published = 0;
    for (; published < claimed; published++, claim.ticket++, claim.slot++) {
        if (!ring_fill(ring, claim, (struct ring_item){label, args[published]}, luggage, is_unusual) &&
            !rp_ring_resolve_doubt(ring, claim.ticket))
            break;
    }
    for (int i = published + 1; i < claimed; i++)
        rp_ring_renounce(ring, first + (uint64_t)i);
    return published;
}

#endif
