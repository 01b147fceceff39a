/*
 * The bounded lock-free ring, and the count that is the pool's bound. docs/protocol.md argues why it works.
 *
 * A submitter claims a ticket at the tail, then publishes its job in that ticket's slot. A taker copies the
 * job at the head, then claims it, so it never holds a slot. A submitter frozen between claiming and
 * publishing would hide every later job, so a taker may abandon its ticket. The slot is then skipped, lap
 * after lap, until its owner thaws, frees it and submits again.
 *
 * Orderings:
 *   R1  release of a slot's sequence, acquired by takers: the job is visible before its sequence is.
 *   R2  a swap of the head, acquired by submitters, directly or through head_seen: the slot has been copied
 *       and its gate settled before it is reused.
 *   R3  the submitter stores the sequence and then reads the gate; the abandoner swaps the gate and
 *       then reads the sequence. One must see the other. The abandoner's membarrier supplies the
 *       submitter's fence; where there is none, the submitter publishes with a read-modify-write. A taker
 *       that has seen the sequence relies on the abandoner seeing it too, as on x86-64 and aarch64.
 *   R4  a swap of a gate, acquired by all who read it: the sequence is as new as the gate.
 */
#ifndef RP_CORE_RING_H
#define RP_CORE_RING_H

#include "core/hunch.h"
#include "core/spin.h"
#include "sys/fork.h"
#include "sys/local.h"
#include "sys/memory.h"
#include "sys/tsan.h"

#include <ringpool/job.h>

/*
 * The head and the tail are cursors:
 *
 *   bits 0-36   the next ticket, modulo 2^37
 *   bit  37     in the tail, closed; the carry out of the ticket also lands here and is cleared
 *   bits 38-63  a count modulo 2^26: in the tail, of admissions; in the head, of rooms given back
 *
 * The difference of the counts is what the capacity bounds. A job held outside the ring counts without a
 * ticket, and a skipped ticket does not count, so one compare-and-swap admits a job of any kind exactly.
 */
#define CURSOR_TICKET_BITS 37
#define CURSOR_CLOSED (UINT64_C(1) << CURSOR_TICKET_BITS)
#define CURSOR_TICKET (CURSOR_CLOSED - 1)
#define CURSOR_COUNT_SHIFT (CURSOR_TICKET_BITS + 1)
#define CURSOR_COUNT_ONE (UINT64_C(1) << CURSOR_COUNT_SHIFT)

/*
 * A gate is a whole ticket above these flags, and changes only by compare-and-swap. It is written only when a
 * ticket is in doubt, and its ticket never falls. With no flag, it says that the ticket was kept.
 */
enum {
    GATE_ASKED = 1,    /* a taker is about to abandon the ticket; whoever swaps the gate next decides */
    GATE_VOID = 2,     /* the ticket carries no job */
    GATE_DEAD = 4,     /* with VOID: a frozen submitter may still write the slot */
    GATE_ODD_LAP = 8,  /* with DEAD: the parity of the lap in which that submitter claimed it */
    GATE_SKIPPED = 16, /* with VOID: nobody claimed the ticket, so it was never counted */
    GATE_SHIFT = 5
};

enum {
    RING_CROWDED_TICKETS = 4, /* two lost races this close mean that jobs are shorter than a cache miss */
    RING_MOST_CLAIMED = 32,   /* tickets in one claim; a frozen batch keeps them all out of use */
    RING_PREFETCH_SLOTS = 8   /* far enough ahead to hide a miss to another core */
};

struct slot {
    word sequence; /* the last ticket published here */
    word gate;
    word fn, arg;
};

struct ring {
    struct slot *slots;
    word *stamps; /* NULL, or each slot's time of publication */
    struct fork_mark fork_mark;
    uint64_t mask;      /* slots - 1 */
    uint64_t take_step; /* what taking a job adds to the head */
    word capacity;
    word landmark; /* a whole ticket near both cursors, which supplies the bits that they lack */
    bool fenced;   /* there is no membarrier */
    bool unusual;  /* fenced, stamped or watched by a sanitizer */
    struct pace pace;
    size_t mapped_bytes;

    alignas(CACHE_PAIR) word tail;
    word head_seen; /* an earlier head, so that submitters rarely read the takers' line */

    alignas(CACHE_PAIR) word head;
};

struct ring_shape {
    uint64_t capacity;
    uint64_t most_capacity; /* the capacity may later be set as high as this */
    bool counts_running;    /* a taken job keeps its room until ring_give_back() */
    bool stamped;
    struct pace pace;
};

struct ring_item {
    rp_job_fn fn;
    void *arg;
    int64_t stamp;
    uint64_t position; /* the head's count just after the take */
};

/* Returns RP_OK or RP_ENOMEM. The ring must be zeroed, and may be destroyed either way. */
int rp_ring_init(struct ring *ring, const struct ring_shape *shape);
void rp_ring_destroy(struct ring *ring);

static inline uint64_t cursor_count(uint64_t cursor)
{
    return cursor >> CURSOR_COUNT_SHIFT;
}

static inline uint64_t counts_between(uint64_t head, uint64_t tail)
{
    return cursor_count(tail - (head & ~(CURSOR_COUNT_ONE - 1)));
}

static inline uint64_t tickets_between(uint64_t head, uint64_t tail)
{
    return (tail - head) & CURSOR_TICKET;
}

/* Not for a closed tail. */
static inline uint64_t cursor_advance(uint64_t cursor, uint64_t step)
{
    return (cursor + step) & ~CURSOR_CLOSED;
}

/* The whole ticket of a cursor. It can be trusted only if the cursor is found unchanged afterwards. */
static inline uint64_t ring_ticket(const struct ring *ring, uint64_t cursor)
{
    enum {
        LACKING = 64 - CURSOR_TICKET_BITS
    };
    uint64_t landmark = load_acquire(&ring->landmark); /* keeps that later look at the cursor later */
    return landmark + (uint64_t)((int64_t)((cursor - landmark) << LACKING) >> LACKING);
}

static inline struct slot *ring_slot(const struct ring *ring, uint64_t ticket)
{
    return &ring->slots[ticket & ring->mask];
}

/* Before a claim: whether the slot can take this ticket. */
static inline bool gate_is_clean(uint64_t gate, uint64_t ticket)
{
    return gate < ticket << GATE_SHIFT && !(gate & GATE_DEAD);
}

/* After publication: whether the ticket was never doubted, or was kept. */
static inline bool gate_is_open(uint64_t gate, uint64_t ticket)
{
    return gate <= ticket << GATE_SHIFT;
}

static inline bool ring_is_inherited(const struct ring *ring)
{
    return fork_mark_is_inherited(&ring->fork_mark);
}

/* Submitting */

/* Claims one ticket if nothing at all is in the way; otherwise use rp_ring_claim(). */
ALWAYS_INLINE bool ring_claim_quickly(struct ring *ring, struct hunch *hunch, uint64_t *ticket)
{
    uint64_t tail = hunch_load(hunch, &ring->tail);
    uint64_t head = load_acquire(&ring->head_seen); /* R2 */
    *ticket = ring_ticket(ring, tail);
    if (likely(!(tail & CURSOR_CLOSED) && counts_between(head, tail) < load_relaxed(&ring->capacity) &&
               tickets_between(head, tail) <= ring->mask &&
               gate_is_clean(load_acquire(&ring_slot(ring, *ticket)->gate), *ticket) && /* R4 */
               hunch_swap(hunch, &ring->tail, tail, cursor_advance(tail, CURSOR_COUNT_ONE + 1))))
        return true;
    hunch->trusted = false;
    return false;
}

/* Claims from 1 to `most` consecutive tickets and returns how many; or RP_EFULL or RP_ECLOSED. Each must then
 * be published or renounced, in order. */
int rp_ring_claim(struct ring *ring, size_t most, uint64_t *first);

ALWAYS_INLINE struct slot *ring_fill(struct ring *ring, uint64_t ticket, rp_job_fn fn, void *arg)
{
    struct slot *slot = ring_slot(ring, ticket);
    /* Near the end this asks for a line that is not a slot, which is harmless. */
    prefetch_for_write((uintptr_t)slot + RING_PREFETCH_SLOTS * sizeof *slot);
    store_relaxed(&slot->fn, (uintptr_t)fn);
    store_relaxed(&slot->arg, (uintptr_t)arg);
    return slot;
}

/* For a ring that is not `unusual`. Returns false if the ticket needs rp_ring_settle_doubt(). */
ALWAYS_INLINE bool ring_publish_quickly(struct ring *ring, uint64_t ticket, rp_job_fn fn, void *arg)
{
    struct slot *slot = ring_fill(ring, ticket, fn, arg);
    store_release(&slot->sequence, ticket); /* R1 */
    compiler_barrier();                     /* R3 */
    return likely(gate_is_open(load_acquire(&slot->gate), ticket));
}

/* These return false if the ticket was abandoned: the job is then still the caller's. */
bool rp_ring_settle_doubt(struct ring *ring, uint64_t ticket);
bool rp_ring_publish_unusually(struct ring *ring, uint64_t ticket, rp_job_fn fn, void *arg);

ALWAYS_INLINE bool ring_publish(struct ring *ring, uint64_t ticket, rp_job_fn fn, void *arg)
{
    if (unlikely(ring->unusual))
        return rp_ring_publish_unusually(ring, ticket, fn, arg);
    return ring_publish_quickly(ring, ticket, fn, arg) || rp_ring_settle_doubt(ring, ticket);
}

/* Gives up a claimed ticket, to keep a batch in order after an earlier one was abandoned. */
void rp_ring_renounce(struct ring *ring, uint64_t ticket);

/* The bound, for jobs that wait outside the ring */

/* Returns RP_OK, RP_EFULL or RP_ECLOSED. */
int rp_ring_admit(struct ring *ring);

/* Admits a retry, whether or not the ring is full or closed. */
void rp_ring_readmit(struct ring *ring);

/* Gives back the room of one job, and returns the head's new count. */
static inline uint64_t ring_give_back(struct ring *ring)
{
    return cursor_count(fetch_add(&ring->head, CURSOR_COUNT_ONE) + CURSOR_COUNT_ONE);
}

/* Async-signal-safe. */
static inline void ring_close(struct ring *ring)
{
    tsan_release(&ring->tail);
    set_bits(&ring->tail, CURSOR_CLOSED);
}

/* Taking */

/* Takes the job at the head if it is plainly there. Otherwise see rp_ring_clear_head(). `bare` is a constant
 * that promises no stamps, no sanitizer and no counting of running jobs. */
ALWAYS_INLINE bool ring_take(struct ring *ring, struct hunch *hunch, bool bare, struct ring_item *item)
{
    for (;; hunch->trusted = false) {
        bool guessed = hunch->trusted;
        uint64_t head = hunch_load(hunch, &ring->head);
        uint64_t ticket = ring_ticket(ring, head);
        struct slot *slot = ring_slot(ring, ticket);
        if (unlikely(load_acquire(&slot->sequence) != ticket ||
                     !gate_is_open(load_acquire(&slot->gate), ticket))) { /* R1, R4 */
            if (load_acquire(&ring->head) == head)
                return false;
            continue;
        }

        item->fn = (rp_job_fn)(uintptr_t)load_relaxed(&slot->fn);
        item->arg = (void *)(uintptr_t)load_relaxed(&slot->arg);
        item->stamp = !bare && ring->stamps ? (int64_t)load_relaxed(&ring->stamps[ticket & ring->mask]) : 0;
        if (!guessed && hunch->cursor) {
            /* Takers alternate, which hides the stream from the processor's own prefetcher. */
            __builtin_prefetch(ring_slot(ring, ticket + 2));
            __builtin_prefetch(ring_slot(ring, ticket + 4));
        }
        uint64_t next = cursor_advance(head, bare ? CURSOR_COUNT_ONE + 1 : ring->take_step);
        if (likely(hunch_swap(hunch, &ring->head, head, next))) { /* R2 */
            item->position = cursor_count(next);
            if (!bare)
                tsan_acquire(slot);
            return true;
        }
        /* Another taker got on, so the ring is lock-free. A lone collision is cheaper to retry than to sit
         * out. */
        if (guessed)
            continue;
        if (ticket - hunch->lost_at < RING_CROWDED_TICKETS)
            rp_spin_back_off(ring->pace);
        hunch->lost_at = ticket;
    }
}

/* Moves the head past void tickets. Returns how many of them had been counted: their room is now free. */
unsigned rp_ring_pass_voids(struct ring *ring);

/* Gets the head past whatever stops ring_take() on a ring that is not empty, abandoning the ticket there if
 * its submitter does not publish soon. Returns as rp_ring_pass_voids() does. */
unsigned rp_ring_clear_head(struct ring *ring);

/* Looking. Each load is the acquire of handshake P in core/parking.h. */

/* Whether the head's slot has been published or voided. Does not read the tail. */
static inline bool ring_glimpse(const struct ring *ring)
{
    uint64_t ticket = ring_ticket(ring, load_acquire(&ring->head));
    const struct slot *slot = ring_slot(ring, ticket);
    return load_acquire(&slot->sequence) >= ticket || !gate_is_open(load_acquire(&slot->gate), ticket);
}

/* True only if, at some moment during the call, no ticket was outstanding. */
static inline bool ring_is_empty(const struct ring *ring)
{
    uint64_t head = load_acquire(&ring->head);
    return tickets_between(head, load_acquire(&ring->tail)) == 0;
}

static inline bool ring_says_closed(const struct ring *ring, uint64_t tail)
{
    if (likely(!(tail & CURSOR_CLOSED)))
        return false;
    tsan_acquire(&ring->tail);
    return true;
}

static inline bool ring_is_closed(const struct ring *ring)
{
    return ring_says_closed(ring, load_acquire(&ring->tail));
}

/* Whether frozen submitters own every slot, so that no claim can succeed whatever the level says. */
bool rp_ring_is_all_dead(const struct ring *ring);

struct ring_level {
    uint64_t counted;  /* jobs under the bound; retries can take it above the capacity */
    uint64_t free;     /* submits that would be accepted */
    uint64_t position; /* the head's count */
};

/* Exact unless the head moves meanwhile, when it errs towards full. Retrying instead could starve under load,
 * and a waiter is woken by that very move. */
struct ring_level rp_ring_level(const struct ring *ring);

/* The same count, erring towards empty. Both are guesses if 2^25 jobs pass during the call. */
uint64_t rp_ring_counted_at_least(const struct ring *ring);

#endif
