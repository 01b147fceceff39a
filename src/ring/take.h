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

ALWAYS_INLINE bool is_vetoed(const struct veto *veto)
{
    /* The acquires of the head and the sequence keep these loads after those. */
    return (load_relaxed(veto->flags) & veto->mask) | (load_relaxed(veto->version) ^ veto->seen);
}

ALWAYS_INLINE bool slot_has_job(const struct slot *slot, uint64_t ticket)
{
    return likely(load_acquire(&slot->sequence) == ticket) &&       /* R1 */
           likely(gate_is_open(load_acquire(&slot->gate), ticket)); /* R4 */
}

/* Where a taker last left the head. Zero is an empty cache. */
struct head_cache {
    struct cursor_cache head;
    uint32_t lost_at; /* the low bits of the ticket at which a swap last lost a race */
    uint64_t ticket;  /* of that cursor */
};

/* Copies the job in the slot at the cache's head, and swaps the head past it. Its rows go to `rows` even if
 * that fails. With NULL for those, it leaves a job that has any flag. */
ALWAYS_INLINE bool ring_take_cached(struct ring *ring, struct head_cache *cache, const struct slot *slot,
                                    struct ring_item *item, void *rows)
{
    item->label = load_relaxed(&slot->label);
    item->arg = (void *)(uintptr_t)load_relaxed(&slot->arg);
    if (label_flags(item->label)) {
        if (!rows)
            return false;
        ring_read_rows(ring, slot, label_flags(item->label), rows);
    }
    uint64_t head = cache->head.cursor, next = cursor_advance(head, ring->take_step);
    if (unlikely(!compare_swap(&ring->head, head, next))) /* R2 */
        return cache->head.trusted = false;
    cache->head.cursor = next;
    cache->ticket++;
    return true;
}

/* For ring_take(): it loads the head into the cache, and returns false if that is locked. */
ALWAYS_INLINE bool ring_load_head(const struct ring *ring, struct head_cache *cache)
{
    uint64_t head = cached_load(&cache->head, &ring->head);
    if (unlikely(head & CURSOR_LOCKED))
        return false;
    cache->head = (struct cursor_cache){head, cache->head.cursor == head};
    cache->ticket = ring_ticket(ring, head);
    return true;
}

/* For ring_take(), which has lost its swap so many times before. */
void rp_ring_back_off(const struct ring *ring, struct head_cache *cache, unsigned losses);

/* Takes the job at the head if it is plainly there and `veto`, which may be NULL, allows. The head is then in
 * `cache`. For a job that is not plainly there, see rp_ring_clear_head(). Each repeat follows another taker's
 * progress. */
ALWAYS_INLINE bool ring_take(struct ring *ring, struct head_cache *cache, const struct veto *veto,
                             struct ring_item *item, void *rows)
{
    for (unsigned losses = 0;; cache->head.trusted = false) {
        bool is_guess = cache->head.trusted, has_rival = !is_guess && cache->head.cursor;
        if (!is_guess && !ring_load_head(ring, cache))
            return false;
        struct slot *slot = ring_slot(ring, cache->head.cursor);
        if (!slot_has_job(slot, cache->ticket)) {
            /* If it is the same, it has been acquired. If not, the next round acquires it. The cursor alone
             * could have come round again while the taker was idle. */
            if (load_relaxed(&ring->head) == cache->head.cursor &&
                ring_ticket(ring, cache->head.cursor) == cache->ticket)
                return false;
            continue;
        }
        if (unlikely(veto && is_vetoed(veto)))
            return false;
        if (has_rival) { /* Takers alternate, which hides the stream from the processor's own prefetcher. */
            __builtin_prefetch(ring_slot(ring, cache->ticket + 2));
            __builtin_prefetch(ring_slot(ring, cache->ticket + 4));
        }
        if (likely(ring_take_cached(ring, cache, slot, item, rows))) {
            tsan_acquire(slot);
            return true;
        }
        if (!is_guess)
            rp_ring_back_off(ring, cache, losses++);
    }
}

/* The argument of a job a few tickets after the head, as a hint of what to prefetch. It may be stale. */
ALWAYS_INLINE uintptr_t ring_preview(const struct ring *ring, const struct head_cache *cache)
{
    return load_relaxed(&ring_slot(ring, cache->ticket + RING_PREFETCH_SLOTS)->arg);
}

/* Decides a claimed ticket, which is abandoned if its submitter does not publish soon. */
void rp_ring_decide(struct ring *ring, uint64_t ticket);

/* Moves the head past void tickets. Returns how many of them had been counted: their room is now free. */
unsigned rp_ring_pass_voids(struct ring *ring);

/* Gets the head past whatever stops ring_take() on a ring that is not empty, abandoning the ticket there
 * if its submitter does not publish soon. Returns as rp_ring_pass_voids() does. */
unsigned rp_ring_clear_head(struct ring *ring);

#endif
