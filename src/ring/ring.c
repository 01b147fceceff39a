#include "ring/ring.h"

#include "ring/put.h"
#include "ring/take.h"
#include "sys/clock.h"
#include "sys/futex.h"
#include "sys/thread.h"

#include <ringpool/result.h>

/* Slots beyond the capacity. The bound stays exact while frozen submitters own no more than these. Test
 * builds shrink it to reach later laps in a few steps. */
#ifndef RP_RING_SPARE_SLOTS
#define RP_RING_SPARE_SLOTS 1024
#endif

/* Test builds start just below a wrap. Tickets start a lap later, so that zeroed slots look old. */
#ifndef RP_RING_FIRST_TICKET
#define RP_RING_FIRST_TICKET(slots) (slots)
#endif
#ifndef RP_RING_FIRST_COUNT
#define RP_RING_FIRST_COUNT 0
#endif

#define LANDMARK_LAG (UINT64_C(1) << 20) /* tickets; rarely written, and far inside a cursor's range */

enum {
    FEWEST_SPARE_SLOTS = 64, /* for one of many shards; two frozen batches fit */
    ROOMY_CAPACITY = 512,    /* below this, a taker is so close behind that looking ahead is slower */
    PATIENCE_NS = 2000,      /* a submitter that is running publishes well within this */
    UNFENCED_NAP_NS = 100000 /* between looks at a ticket that cannot be abandoned */
};

_Static_assert(sizeof(struct slot) == CACHE_LINE / 2, "no slot straddles two lines");
_Static_assert((uint64_t)RP_MAX_CAPACITY * 2 <= UINT64_C(1) << (63 - CURSOR_COUNT_SHIFT),
               "counts compare with a sign");

int rp_ring_init(struct ring *ring, const struct ring_shape *shape)
{
    uint64_t spare = MAX(RP_RING_SPARE_SLOTS / shape->siblings, MIN(RP_RING_SPARE_SLOTS, FEWEST_SPARE_SLOTS));
    uint64_t slots = 2;
    while (slots < shape->most_capacity + spare)
        slots *= 2;
    size_t slot_bytes = slots * sizeof(struct slot);
    ring->mapped_bytes = slot_bytes + (shape->stamped ? slots * sizeof(word) : 0);
    char *pages = rp_sys_map(ring->mapped_bytes);
    if (!pages)
        return RP_ENOMEM;
    ring->slots = (void *)pages;
    ring->stamps = shape->stamped ? (void *)(pages + slot_bytes) : NULL;
    ring->mask = slots - 1;
    ring->take_step = shape->counts_running ? 1 : CURSOR_COUNT_ONE + 1;
    ring->fenced = !rp_sys_membarrier_enable();
    ring->unusual = ring->fenced || shape->stamped || tsan_needs_hints();
    /* A capacity that counts running jobs may fall. A run with claims left says that its ring is usual. */
    ring->longest_run = shape->counts_running || ring->unusual ? 1 : (uint8_t)MIN(slots, RING_STRETCH_SLOTS);
    ring->looks_ahead = spinning_helps(shape->spin_rate) && shape->capacity >= ROOMY_CAPACITY;
    unsigned beyond_stretch = ring->looks_ahead ? RING_STRETCH_SLOTS + RING_PREFETCH_SLOTS : 0;
    ring->prefetch_bytes = (uint16_t)((beyond_stretch + RING_PREFETCH_SLOTS) * sizeof(struct slot));
    ring->spin_rate = shape->spin_rate;

    uint64_t ticket = RP_RING_FIRST_TICKET(slots);
    uint64_t cursor = (ticket & CURSOR_TICKET) + RP_RING_FIRST_COUNT * CURSOR_COUNT_ONE;
    store_relaxed(&ring->capacity, shape->capacity);
    store_relaxed(&ring->landmark, ticket);
    store_relaxed(&ring->tail, cursor);
    store_relaxed(&ring->head_seen, cursor);
    store_relaxed(&ring->head, cursor);
    return RP_OK;
}

void rp_ring_destroy(struct ring *ring)
{
    rp_sys_unmap(ring->slots, ring->mapped_bytes);
}

/* Returns the head. Swaps, not stores, keep a thread that thaws here from setting either word far back.
 * Submitters come here at least once a lap, which keeps the landmark near. */
static uint64_t refresh_head_seen(struct ring *ring)
{
    /* These two pair with the swaps below, so the head is at least as new as either. */
    uint64_t seen = load_acquire(&ring->head_seen);
    uint64_t landmark = load_acquire(&ring->landmark);
    uint64_t head = load_acquire(&ring->head); /* R2 */
    if (head != seen)
        compare_swap(&ring->head_seen, seen, head);
    uint64_t lag = tickets_between(landmark, head);
    if (lag >= LANDMARK_LAG)
        compare_swap(&ring->landmark, landmark, landmark + lag);
    return head;
}

/* The room after `tail`, less what is kept: exactly, if that is less than `wanted`. */
static uint64_t room_after(struct ring *ring, uint64_t tail, uint64_t wanted, unsigned kept)
{
    uint64_t room = room_between(ring, load_acquire(&ring->head_seen), tail); /* R2 */
    if (room < wanted + kept)
        room = room_between(ring, refresh_head_seen(ring), tail);
    return room > kept ? room - kept : 0;
}

bool rp_ring_is_full(struct ring *ring)
{
    uint64_t tail = load_acquire(&ring->tail); /* R5 */
    /* If the tail is the same, it was acquired above. */
    return room_after(ring, tail, 1, 0) == 0 && load_relaxed(&ring->tail) == tail && !(tail & CURSOR_CLOSED);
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
    uint64_t skipped = ticket << GATE_SHIFT | GATE_VOID | GATE_DEAD | GATE_SKIPPED | (before & GATE_ODD_LAP);
    if (before >> GATE_SHIFT >= ticket || compare_swap(gate, before, skipped))
        compare_swap(&ring->tail, tail, tail_advance(tail, 1));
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
        uint64_t room = room_after(ring, tail, most, terms.kept);
        uint64_t ticket = ring_ticket(ring, tail);
        if (load_relaxed(&ring->tail) != tail) { /* If it is the same, it was acquired above. */
            rp_spin_after_loss(ring->spin_rate, losses++);
            continue;
        }
        if (room == 0)
            return RP_EFULL;
        uint64_t clean = 0;
        /* The gates need not be acquired: the swap of the tail is a fence before any slot is written. */
        while (clean < MIN(most, room) &&
               gate_is_clean(load_relaxed(&ring_slot(ring, ticket + clean)->gate), ticket + clean))
            clean++;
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

bool rp_ring_publish_unusually(struct ring *ring, uint64_t ticket, rp_job_fn fn, void *arg)
{
    if (ring->stamps)
        store_relaxed(&ring->stamps[ticket & ring->mask], (uint64_t)rp_sys_now());
    struct slot *slot = ring_slot(ring, ticket);
    tsan_release(slot);
    if (ring->fenced)
        exchange(&slot_fill(ring, slot, fn, arg)->sequence, ticket); /* R1, R3 */
    else if (ring_publish_quickly(ring, (struct claim){ticket, slot}, fn, arg))
        return true;
    return rp_ring_resolve_doubt(ring, ticket);
}

static uint64_t lap_parity(const struct ring *ring, uint64_t ticket)
{
    return ticket & (ring->mask + 1) ? GATE_ODD_LAP : 0;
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
        if (room_after(ring, tail, 1, terms.kept) > 0) {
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

/* Finds the head's cursor and ticket. Returns false if the ring is empty. */
static bool find_head(const struct ring *ring, uint64_t *head, uint64_t *ticket)
{
    for (;;) {
        *head = load_acquire(&ring->head); /* R5 */
        *ticket = ring_ticket(ring, *head);
        if (tickets_between(*head, load_acquire(&ring->tail)) == 0) /* R5 */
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
        bool counted = !(gate & GATE_SKIPPED);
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

unsigned rp_ring_clear_head(struct ring *ring)
{
    uint64_t head, ticket;
    if (!find_head(ring, &head, &ticket))
        return 0;
    const struct slot *slot = ring_slot(ring, ticket);
    /* These loads only end the wait. Whatever comes next reads the slot again. */
    for (unsigned spent = 0; gate_is_open(load_relaxed(&slot->gate), ticket);
         spent += rp_spin_for(ring->spin_rate, 0)) {
        if (load_relaxed(&slot->sequence) >= ticket)
            return 0;
        if (spent >= PATIENCE_NS || !spinning_helps(ring->spin_rate))
            break;
    }
    decide_ticket(ring, ticket);
    return rp_ring_pass_voids(ring);
}

uint64_t rp_ring_find_last_without_fn(const struct ring *ring, uint64_t end)
{
    for (uint64_t head = ring_head_ticket(ring); end > head; end--) {
        const struct slot *slot = ring_slot(ring, end - 1);
        if (load_acquire(&slot->sequence) != end - 1 || (int64_t)load_relaxed(&slot->fn) <= 0) /* R1 */
            return end;
    }
    return 0;
}

bool rp_ring_is_all_dead(const struct ring *ring)
{
    uint64_t tail = load_relaxed(&ring->tail); /* any start would do; this slot is the likeliest in cache */
    for (uint64_t i = 0; i <= ring->mask; i++)
        if (!(load_relaxed(&ring_slot(ring, tail + i)->gate) & GATE_DEAD))
            return false;
    return true;
}

struct ring_level rp_ring_level(const struct ring *ring)
{
    uint64_t head = load_acquire(&ring->head); /* R5 */
    uint64_t tail = load_acquire(&ring->tail); /* R5 */
    return (struct ring_level){counts_between(head, tail), room_between(ring, head, tail),
                               cursor_count(head)};
}

uint64_t rp_ring_counted_at_least(const struct ring *ring)
{
    uint64_t tail = load_acquire(&ring->tail);                          /* R5 */
    uint64_t counted = counts_between(load_acquire(&ring->head), tail); /* R5 */
    return counted > cursor_count(UINT64_MAX) / 2 ? 0 : counted;        /* the head has overtaken that tail */
}
