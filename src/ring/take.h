/* The taker's side of the ring. The orderings are named in ring/ring.h. */
#ifndef RP_RING_TAKE_H
#define RP_RING_TAKE_H

#include "ring/cursor_cache.h"
#include "ring/ring.h"

/* Reasons not to take the job at the head. They are tested after the head and its slot have been read, so a
 * taker cannot miss one that was raised before the head moved there or the job was published. */
struct veto {
    const word *flags; /* any bit of `mask` in this word vetoes */
    uint64_t mask;
    const word *version; /* so does any value but `seen` in this one */
    uint64_t seen;
};

enum take_mode {
    TAKE_BARE,  /* the caller knows of no stamps, no sanitizer and no counting of running jobs */
    TAKE_USUAL, /* the job gives back its room, unless running jobs count */
    TAKE_MOVING /* the job goes on waiting elsewhere, so it keeps its room */
};

ALWAYS_INLINE bool is_vetoed(const struct veto *veto)
{
    /* The acquires of the head and the sequence keep these loads after those. */
    return veto && ((load_relaxed(veto->flags) & veto->mask) | (load_relaxed(veto->version) ^ veto->seen));
}

ALWAYS_INLINE bool slot_has_job(const struct slot *slot, uint64_t ticket)
{
    return likely(load_acquire(&slot->sequence) == ticket) &&       /* R1 */
           likely(gate_is_open(load_acquire(&slot->gate), ticket)); /* R4 */
}

/* Takes the job at the head if it is plainly there and `veto`, which may be NULL, allows. For a job that is
 * not plainly there, see rp_ring_clear_head(). */
ALWAYS_INLINE bool ring_take(struct ring *ring, struct cursor_cache *cache, enum take_mode mode,
                             const struct veto *veto, struct ring_item *item)
{
    bool bare = mode == TAKE_BARE;
    uint64_t step = bare ? CURSOR_COUNT_ONE + 1 : mode == TAKE_MOVING ? 1 : ring->take_step;
    for (unsigned losses = 0;; cache->trusted = false) {
        bool guessed = cache->trusted;
        uint64_t head = cached_load(cache, &ring->head);
        uint64_t ticket = ring_ticket(ring, head);
        struct slot *slot = ring_slot(ring, head);
        if (!slot_has_job(slot, ticket)) {
            if (load_acquire(&ring->head) == head) /* R5 */
                return false;
            continue;
        }
        if (unlikely(is_vetoed(veto)))
            return false;

        item->fn = (rp_job_fn)(uintptr_t)load_relaxed(&slot->fn);
        item->arg = (void *)(uintptr_t)load_relaxed(&slot->arg);
        item->stamp = !bare && ring->stamps ? (int64_t)load_relaxed(&ring->stamps[ticket & ring->mask]) : 0;
        if (!guessed && cache->cursor) {
            /* Takers alternate, which hides the stream from the processor's own prefetcher. */
            __builtin_prefetch(ring_slot(ring, ticket + 2));
            __builtin_prefetch(ring_slot(ring, ticket + 4));
        }
        uint64_t next = cursor_advance(head, step);
        if (likely(cached_swap(cache, &ring->head, head, next))) { /* R2 */
            item->ticket = ticket;
            item->position = cursor_count(next);
            if (!bare)
                tsan_acquire(slot);
            return true;
        }
        /* Another taker got on, so the ring is lock-free. A lone collision is cheaper to retry than to sit
         * out. */
        if (guessed)
            continue;
        if (losses > 0 || (uint32_t)ticket - cache->lost_at < RING_CROWDED_TICKETS)
            rp_spin_after_loss(ring->spin_rate, losses);
        losses++;
        cache->lost_at = (uint32_t)ticket;
    }
}

/* Where a taker that has the head to itself left it. A stale place takes nothing: its ticket is checked in
 * the slot, and its cursor by the swap. */
struct head_place {
    uint64_t cursor, ticket;
};

/* What ring_take() with TAKE_BARE comes to if the head is at `place` and its job is plain. It gives only `fn`
 * and `arg`. False says nothing about the ring. */
ALWAYS_INLINE bool ring_take_plain(struct ring *ring, struct cursor_cache *cache, struct head_place *place,
                                   const struct veto *veto, struct ring_item *item)
{
    struct slot *slot = ring_slot(ring, place->cursor);
    if (!slot_has_job(slot, place->ticket) || unlikely(is_vetoed(veto)))
        return false;
    item->fn = (rp_job_fn)(uintptr_t)load_relaxed(&slot->fn);
    item->arg = (void *)(uintptr_t)load_relaxed(&slot->arg);
    uint64_t next = cursor_advance(place->cursor, CURSOR_COUNT_ONE + 1);
    if (unlikely((intptr_t)item->fn <= 0))
        return false;
    if (unlikely(!compare_swap(&ring->head, place->cursor, next))) { /* R2 */
        cache->trusted = false;
        return false;
    }
    *place = (struct head_place){next, place->ticket + 1};
    return true;
}

/* Call when a run of takes ends, with whether it had only one job. `streak` is the taker's own. */
static inline void ring_note_run(struct ring *ring, uint8_t *streak, bool was_lone)
{
    *streak = was_lone ? (uint8_t)MIN(*streak + 1, RING_STRETCH_SLOTS) : 0;
    bool trickles = *streak == RING_STRETCH_SLOTS;
    if (trickles == was_lone && load_relaxed(&ring->trickles) != trickles)
        store_relaxed(&ring->trickles, trickles);
}

/* The argument of a job a few tickets on, if it has no function, as a hint of what to prefetch. It may be
 * stale. */
ALWAYS_INLINE uintptr_t ring_preview(const struct ring *ring, uint64_t ticket)
{
    const struct slot *slot = ring_slot(ring, ticket + RING_PREFETCH_SLOTS);
    if (load_relaxed(&slot->sequence) != ticket + RING_PREFETCH_SLOTS)
        return 0;
    __builtin_prefetch(ring_slot(ring, ticket + 3 * (uint64_t)RING_PREFETCH_SLOTS));
    return load_relaxed(&slot->fn) ? 0 : load_relaxed(&slot->arg);
}

/* Moves the head past void tickets. Returns how many of them had been counted: their room is now free. */
unsigned rp_ring_pass_voids(struct ring *ring);

/* Gets the head past whatever stops ring_take() on a ring that is not empty, abandoning the ticket there if
 * its submitter does not publish soon. Returns as rp_ring_pass_voids() does. */
unsigned rp_ring_clear_head(struct ring *ring);

#endif
