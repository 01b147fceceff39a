#include "ring/put.h"

#include <ringpool/result.h>

#define EPOCH_LAG (UINT64_C(1) << 20) /* tickets; rarely written, and far inside a cursor's range */

/* Returns the head. Swaps, not stores, keep a thread that thaws here from setting either word far back.
 * Submitters come here at least once a lap, which keeps the epoch base near. */
static uint64_t refresh_head_seen(struct ring *ring)
{
    /* These two pair with the swaps below, so the head is at least as new as either. */
    uint64_t seen = load_acquire(&ring->head_seen);
    uint64_t epoch_base = load_acquire(&ring->epoch_base);
    uint64_t head = load_acquire(&ring->head); /* R2 */
    if (head != seen)
        compare_swap(&ring->head_seen, seen, head);
    uint64_t lag = tickets_between(epoch_base, head);
    if (lag >= EPOCH_LAG)
        compare_swap(&ring->epoch_base, epoch_base, epoch_base + lag);
    return head;
}

/* The room after `tail`, less what is kept: exactly, if that is less than `wanted`. */
static uint64_t room_after(struct ring *ring, uint64_t tail, uint64_t wanted, struct ring_terms terms)
{
    uint64_t capacity = terms.capacity ? terms.capacity : ring_capacity(ring);
    uint64_t room = room_under(ring, capacity, load_acquire(&ring->head_seen), tail); /* R2 */
    if (room < wanted + terms.kept)
        room = room_under(ring, capacity, refresh_head_seen(ring), tail);
    return room > terms.kept ? room - terms.kept : 0;
}

int rp_ring_begin_run(struct ring *ring, struct claim_run *run)
{
    uint64_t tail = cached_load(&run->tail, &ring->tail);
    uint64_t capacity = ring_capacity(ring);         /* A lower one must not be set against an older head. */
    run->head_seen = load_acquire(&ring->head_seen); /* R2 */
    uint64_t room = room_under(ring, capacity, run->head_seen, tail);
    if (room == 0)
        room = room_under(ring, capacity, run->head_seen = refresh_head_seen(ring), tail);
    if (unlikely((tail & CURSOR_CLOSED) || room == 0)) {
        claim_run_fail(run);
        /* If the tail is the same, it was so when the head was acquired. The head may pass an older one. */
        return load_relaxed(&ring->tail) == (tail & ~CURSOR_CLOSED) ? RP_EFULL : NOT_TRIED;
    }
    bool is_alone = run->tail.cursor == tail;
    run->tail = (struct cursor_cache){.cursor = tail, .trusted = is_alone};
    run->next = ring_slot(ring, tail);
    run->end = run->next + MIN(room, is_alone ? ring->longest_run - (tail & (ring->longest_run - 1U)) : 1);
    if (likely(gate_is_clean(load_relaxed(&run->next->gate), ring_ticket(ring, tail))))
        return RP_OK;
    claim_run_fail(run);
    return NOT_TRIED;
}

/* cursor_advance(), for a tail that may be closed. */
static uint64_t tail_advance(uint64_t tail, uint64_t step)
{
    return cursor_advance(tail & ~CURSOR_CLOSED, step) | (tail & CURSOR_CLOSED);
}

/* Voids the tail's ticket, whose slot is not clean, and moves the tail past it. Anyone can finish this. */
static void skip_ticket(struct ring *ring, uint64_t tail, uint64_t ticket)
{
    word *gate = &ring_slot(ring, ticket)->gate;
    uint64_t before = load_relaxed(gate); /* Only swaps act on this, and each is a fence. */
    if (gate_is_clean(before, ticket))
        return;
    uint64_t skipped =
        ticket << GATE_SHIFT | GATE_VOID | GATE_DEAD | GATE_UNCOUNTED | (before & GATE_ODD_LAP);
    if (before >> GATE_SHIFT >= ticket || compare_swap(gate, before, skipped))
        compare_swap(&ring->tail, tail, tail_advance(tail, 1));
}

/* How many of the slots from `ticket` on are clean. The gates need not be acquired: the swap of the tail is a
 * fence before any slot is written. It stops at the end of the array. */
static uint64_t count_clean(const struct ring *ring, uint64_t ticket, uint64_t most)
{
    const struct slot *first = ring_slot(ring, ticket);
    uint64_t clean = 0;
    most = MIN(most, ring->mask + 1 - (ticket & ring->mask));
    for (uint64_t gate; clean < most; clean++)
        if (unlikely(gate = load_relaxed(&first[clean].gate)) && !gate_is_clean(gate, ticket + clean))
            break;
    return clean;
}

int rp_ring_claim(struct ring *ring, size_t most, struct ring_terms terms, uint64_t *first)
{
    most = MIN(most, RING_MOST_CLAIMED);
    unsigned losses = 0;
    /* Every other repeat follows another thread's progress. */
    for (uint64_t skips = 0; skips <= ring->mask * 2 + 1;) {
        uint64_t tail = load_acquire(&ring->tail); /* R5 */
        if (!terms.ignores_close && ring_says_closed(ring, tail))
            return RP_ECLOSED;
        uint64_t room = room_after(ring, tail, most, terms);
        uint64_t ticket = ring_ticket(ring, tail);
        if (load_relaxed(&ring->tail) != tail) { /* If it is the same, it was acquired above. */
            rp_spin_after_loss(ring->spin_rate, losses++);
            continue;
        }
        if (room == 0)
            return RP_EFULL;
        uint64_t clean = count_clean(ring, ticket, MIN(most, room));
        if (clean == 0) {
            skip_ticket(ring, tail, ticket);
            skips += load_relaxed(&ring->tail) == tail_advance(tail, 1);
        } else if (compare_swap(&ring->tail, tail, tail_advance(tail, clean * (CURSOR_COUNT_ONE + 1)))) {
            *first = ticket;
            return (int)clean;
        } else {
            rp_spin_after_loss(ring->spin_rate, losses++);
        }
    }
    return RP_EFULL; /* frozen submitters own every slot */
}

void rp_ring_publish_unusually(const struct ring *ring, struct claim claim)
{
    tsan_release(claim.slot);
    if (ring->fenced)
        exchange(&claim.slot->sequence, claim.ticket); /* R1, R3 */
    else
        store_release(&claim.slot->sequence, claim.ticket); /* R1 */
}

/* Ends a slot's quarantine. The gate's own ticket stays void, since the head may not have passed it. */
static uint64_t revived(uint64_t gate)
{
    return gate & ~(uint64_t)(GATE_DEAD | GATE_ODD_LAP);
}

bool rp_ring_resolve_doubt(struct ring *ring, uint64_t ticket)
{
    struct slot *slot = ring_slot(ring, ticket);
    for (;;) {
        uint64_t gate = load_acquire(&slot->gate); /* R4 */
        if (gate == (ticket << GATE_SHIFT | GATE_ASKED)) {
            if (compare_swap(&slot->gate, gate, ticket << GATE_SHIFT))
                return true;
            continue;
        }
        /* The job may have been taken long ago, and the slot have died under a later owner. If that was in
         * the next lap, the parity differs; if later still, the next lap's owner has changed the sequence. */
        bool ours = (gate & (GATE_DEAD | GATE_ODD_LAP)) == (GATE_DEAD | lap_parity(ring, ticket)) &&
                    load_relaxed(&slot->sequence) == ticket;
        if (!ours)
            return true;
        if (compare_swap(&slot->gate, gate, revived(gate)))
            return false;
    }
}

void rp_ring_renounce(struct ring *ring, uint64_t ticket)
{
    struct slot *slot = ring_slot(ring, ticket);
    /* Every owner must change the sequence, for rp_ring_resolve_doubt(). This is no ticket of this slot. */
    store_relaxed(&slot->sequence, ticket - 1);
    uint64_t gate;
    do
        gate = load_relaxed(&slot->gate); /* The swap checks it, and is a fence. */
    while (!compare_swap(&slot->gate, gate,
                         gate & GATE_DEAD ? revived(gate) : ticket << GATE_SHIFT | GATE_VOID));
}

int rp_ring_admit(struct ring *ring, struct ring_terms terms)
{
    for (unsigned losses = 0;; losses++) {
        if (losses > 1)
            rp_spin_after_loss(ring->spin_rate, 0);
        uint64_t tail = load_acquire(&ring->tail); /* R5 */
        if (!terms.ignores_close && ring_says_closed(ring, tail))
            return RP_ECLOSED;
        if (room_after(ring, tail, 1, terms) > 0 || terms.ignores_bound) {
            if (compare_swap(&ring->tail, tail, tail + CURSOR_COUNT_ONE))
                return RP_OK;
        } else if (load_relaxed(&ring->tail) == tail) { /* If it is the same, it was acquired above. */
            return RP_EFULL;
        }
    }
}

void rp_ring_readmit(struct ring *ring)
{
    fetch_add(&ring->tail, CURSOR_COUNT_ONE);
    refresh_head_seen(ring); /* or retries alone could carry the count a whole wrap past it */
}
