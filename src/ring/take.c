#include "ring/take.h"

#include "sys/futex.h"

enum {
    PATIENCE_NS = 2000,      /* a submitter that is running publishes well within this */
    UNFENCED_NAP_NS = 100000 /* between looks at a ticket that cannot be abandoned */
};

/* A lone collision is cheaper to retry than to sit out. */
void rp_ring_back_off(const struct ring *ring, struct head_cache *cache, unsigned losses)
{
    if (losses > 0 || (uint32_t)cache->ticket - cache->lost_at < RING_CROWDED_TICKETS)
        rp_spin_after_loss(ring->spin_rate, losses);
    cache->lost_at = (uint32_t)cache->ticket;
}

/* Finds the head's cursor and ticket. Returns false if the ring is empty or the head is locked. */
static bool find_head(const struct ring *ring, uint64_t *head, uint64_t *ticket)
{
    for (;;) {
        *head = load_acquire(&ring->head); /* R5 */
        *ticket = ring_ticket(ring, *head);
        if ((*head & CURSOR_LOCKED) || tickets_between(*head, load_acquire(&ring->tail)) == 0) /* R5 */
            return false;
        if (load_relaxed(&ring->head) == *head) /* If it is the same, it was acquired above. */
            return true;
    }
}

unsigned rp_ring_pass_voids(struct ring *ring)
{
    unsigned freed = 0;
    uint64_t head, ticket;
    for (uint64_t looks = 0; looks <= ring->mask && find_head(ring, &head, &ticket); looks++) {
        /* Only the swap acts on this, and it is a fence. */
        uint64_t gate = load_relaxed(&ring_slot(ring, ticket)->gate);
        if (gate >> GATE_SHIFT != ticket || !(gate & GATE_VOID))
            break;
        bool counted = !(gate & GATE_UNCOUNTED);
        if (compare_swap(&ring->head, head,
                         cursor_advance(head, counted ? CURSOR_COUNT_ONE + 1 : 1))) /* R2 */
            freed += counted;
    }
    return freed;
}

/* Decides a claimed ticket: kept if it turns out to be published, else void. Anyone can finish this. */
static void decide_ticket(struct ring *ring, uint64_t ticket)
{
    struct slot *slot = ring_slot(ring, ticket);
    uint64_t kept = ticket << GATE_SHIFT;
    uint64_t asked = kept | GATE_ASKED;
    uint64_t gate = load_acquire(&slot->gate);                                      /* R4 */
    if (gate != asked && (gate >= kept || !compare_swap(&slot->gate, gate, asked))) /* R3 */
        return;
    /* These two loads need not acquire: the job is not read here, and the swap below is a fence. */
    if (load_relaxed(&slot->sequence) < ticket && !ring->fenced && !rp_sys_membarrier()) { /* R3 */
        /* The process has been sandboxed since the pool was made. Only the owner can decide now. */
        rp_sys_nap(UNFENCED_NAP_NS);
        return;
    }
    bool published = load_relaxed(&slot->sequence) >= ticket; /* R3 */
    compare_swap(&slot->gate, asked,
                 published ? kept : kept | GATE_VOID | GATE_DEAD | lap_parity(ring, ticket));
}

void rp_ring_decide(struct ring *ring, uint64_t ticket)
{
    const struct slot *slot = ring_slot(ring, ticket);
    /* These loads only end the wait. Whatever comes next reads the slot again. */
    for (unsigned spent = 0; gate_is_open(load_relaxed(&slot->gate), ticket);
         spent += rp_spin_for(ring->spin_rate, 0)) {
        if (load_relaxed(&slot->sequence) >= ticket)
            return;
        if (spent >= PATIENCE_NS || !spinning_helps(ring->spin_rate))
            break;
    }
    decide_ticket(ring, ticket);
}

unsigned rp_ring_clear_head(struct ring *ring)
{
    uint64_t head, ticket;
    if (!find_head(ring, &head, &ticket))
        return 0;
    rp_ring_decide(ring, ticket);
    return rp_ring_pass_voids(ring);
}
