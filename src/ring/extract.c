#include "ring/extract.h"

#include "ring/take.h"

enum {
    HOLE = 0, /* the label of a slot whose job has been extracted */
    /* Tries at one ticket. The first may return just as another thread asks the gate; the next ends that. */
    MOST_DECISIONS = 2
};

/* Once a ticket between the head and the tail is void it stays so, and only the head's owner acts on that. */
static uint64_t void_gate(const struct ring *ring, uint64_t ticket)
{
    uint64_t gate = load_relaxed(&ring_slot(ring, ticket)->gate);
    return gate >> GATE_SHIFT == ticket && (gate & GATE_VOID) ? gate : 0;
}

/* Brings `end` down to just after the last job that could be picked, so that a ring of other jobs need not be
 * locked. */
static uint64_t skip_others(const struct ring *ring, uint64_t end, unsigned flags)
{
    for (uint64_t head = ring_head_ticket(ring); end > head; end--) {
        const struct slot *slot = ring_slot(ring, end - 1);
        if (load_acquire(&slot->sequence) != end - 1 || /* R1 */
            (label_flags(load_relaxed(&slot->label)) & flags))
            return end;
    }
    return 0;
}

/* A void may lie behind jobs that nobody takes, so its room is freed without waiting for the head to pass it.
 * The swap that unlocks the head publishes the flag, and fails any swap that was made without seeing it. */
static void uncount_void(struct ring *ring, struct extraction *extraction, uint64_t ticket)
{
    if (void_gate(ring, ticket) & GATE_UNCOUNTED)
        return;
    set_bits(&ring_slot(ring, ticket)->gate, GATE_UNCOUNTED);
    extraction->voids++;
}

/* Returns one more than the last ticket that was extracted, or `ticket` if none was. */
static uint64_t pick_jobs(struct ring *ring, struct extraction *extraction, uint64_t ticket, uint64_t end)
{
    uint64_t after_last = ticket;
    for (; ticket < end; ticket++) {
        struct slot *slot = ring_slot(ring, ticket);
        bool has_job = slot_has_job(slot, ticket);
        for (int i = 0; !has_job && extraction->abandons && i < MOST_DECISIONS; i++) {
            rp_ring_decide(ring, ticket);
            has_job = slot_has_job(slot, ticket);
        }
        if (!has_job) {
            if ((extraction->met_submitter = !void_gate(ring, ticket)))
                break;
            uncount_void(ring, extraction, ticket);
            continue;
        }
        tsan_acquire(slot);
        if (!(label_flags(load_relaxed(&slot->label)) & extraction->flags))
            continue;
        enum pick pick = extraction->pick(extraction->arg, slot, ticket);
        if (pick == PICK_STOP)
            break;
        if (pick == PICK_EXTRACT) {
            store_relaxed(&slot->label, HOLE);
            extraction->extracted++;
            after_last = ticket + 1;
        }
    }
    return after_last;
}

/* The swap that unlocks the head publishes these stores. */
static void move_job(struct ring *ring, const struct slot *from, struct slot *to)
{
    uint64_t label = load_relaxed(&from->label), rows[SIDE_ARRAYS * ROW_WORDS] = {0};
    ring_read_rows(ring, from, label_flags(label), rows);
    ring_write_rows(ring, to, label_flags(label), rows);
    store_relaxed(&to->label, label);
    store_relaxed(&to->arg, load_relaxed(&from->arg));
    tsan_release(to);
}

/* Moves the jobs from `head` to before `end` up against that end, and returns the first one's new ticket. */
static uint64_t close_holes(struct ring *ring, uint64_t head, uint64_t end)
{
    uint64_t to = end;
    for (uint64_t from = end; from-- > head;) {
        if (load_relaxed(&ring_slot(ring, from)->label) == HOLE || void_gate(ring, from))
            continue;
        while (void_gate(ring, --to))
            continue;
        move_job(ring, ring_slot(ring, from), ring_slot(ring, to));
    }
    return to;
}

void rp_ring_extract(struct ring *ring, struct extraction *extraction)
{
    uint64_t end =
        extraction->abandons ? skip_others(ring, extraction->end, extraction->flags) : extraction->end;
    if (end <= ring_head_ticket(ring))
        return;
    /* A taker that copied a job before this loses its swap, since the head moves if any job does. */
    uint64_t head = ring_ticket(ring, fetch_add(&ring->head, CURSOR_LOCKED));
    uint64_t first = close_holes(ring, head, pick_jobs(ring, extraction, head, end));
    uint64_t step = first - head + extraction->voids * CURSOR_COUNT_ONE, locked;
    do /* A swap fails only because a job outside the ring has given its room back. */
        locked = load_relaxed(&ring->head);
    while (!compare_swap(&ring->head, locked, cursor_advance(locked & ~CURSOR_LOCKED, step))); /* R2 */
}
