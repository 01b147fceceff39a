#include "ring/ring.h"

#include "sys/futex.h"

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

enum {
    FEWEST_SPARE_SLOTS = 64, /* for one of many shards; two frozen batches fit */
    /* A run of claims stays within a block. Beginning one costs as much as several submits, but a submitter
     * also stays at a shard for a whole block, and should not fill it. */
    FEWEST_BLOCK_SLOTS = 32,
    MOST_BLOCK_SLOTS = 128,
    BLOCKS_IN_A_LAP = 8,
    ARRAY_STAGGER_BYTES =
        10 * CACHE_LINE /* so that a slot and its rows fall in different sets of the cache */
};

_Static_assert(sizeof(struct slot) == CACHE_LINE / 2 && sizeof(struct row) == sizeof(struct slot),
               "no slot straddles two lines");
_Static_assert((uint64_t)RP_MAX_CAPACITY * 2 <= UINT64_C(1) << (63 - CURSOR_COUNT_SHIFT),
               "counts compare with a sign");

int rp_ring_init(struct ring *ring, const struct ring_shape *shape)
{
    uint64_t spare = MAX(RP_RING_SPARE_SLOTS / shape->siblings, MIN(RP_RING_SPARE_SLOTS, FEWEST_SPARE_SLOTS));
    uint64_t slots = 2;
    while (slots < shape->most_capacity + spare)
        slots *= 2;
    ring->array_bytes = slots * sizeof(struct slot) + ARRAY_STAGGER_BYTES;
    ring->slots = rp_sys_map_sparse(ring->array_bytes * (1 + SIDE_ARRAYS));
    if (!ring->slots)
        return RP_ENOMEM;
    ring->mask = slots - 1;
    ring->take_step = shape->counts_running ? 1 : CURSOR_COUNT_ONE + 1;
    ring->fenced = !rp_sys_membarrier_enable();
    ring->unusual = ring->fenced || tsan_needs_hints();
    uint64_t block = MIN(MAX(slots / BLOCKS_IN_A_LAP, FEWEST_BLOCK_SLOTS), MOST_BLOCK_SLOTS);
    ring->longest_run = shape->may_shrink ? 1 : (uint8_t)MIN(slots, block);
    ring->spin_rate = shape->spin_rate;

    uint64_t ticket = RP_RING_FIRST_TICKET(slots);
    uint64_t cursor = (ticket & CURSOR_TICKET) + RP_RING_FIRST_COUNT * CURSOR_COUNT_ONE;
    store_relaxed(&ring->capacity, shape->capacity);
    store_relaxed(&ring->epoch_base, ticket);
    store_relaxed(&ring->tail, cursor);
    store_relaxed(&ring->head_seen, cursor);
    store_relaxed(&ring->head, cursor);
    return RP_OK;
}

void rp_ring_destroy(struct ring *ring)
{
    rp_sys_unmap(ring->slots, ring->array_bytes * (1 + SIDE_ARRAYS));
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
    return (struct ring_level){counts_between(head, tail), room_under(ring, ring_capacity(ring), head, tail),
                               cursor_count(head)};
}

uint64_t rp_ring_counted_at_least(const struct ring *ring)
{
    uint64_t tail = load_acquire(&ring->tail);                          /* R5 */
    uint64_t counted = counts_between(load_acquire(&ring->head), tail); /* R5 */
    /* Continuations can take the count to half its range. Far beyond that, the head has overtaken the tail.
     */
    return counted > cursor_count(UINT64_MAX) / 4 * 3 ? 0 : counted;
}
