/*
 * The bounded lock-free ring, and the count that is the pool's bound. docs/protocol.md argues why it works.
 * Jobs go in through ring/put.h, and come out through ring/take.h or ring/extract.h.
 *
 * A submitter claims a ticket at the tail, then publishes its job in that ticket's slot. A taker copies the
 * job at the head, then claims it, so it never holds a slot. A submitter frozen between claiming and
 * publishing would hide every later job, so a taker may abandon its ticket. The slot is then skipped, lap
 * after lap, until its owner thaws, frees it and submits again.
 *
 * Orderings:
 *   R1  release of a slot's sequence, acquired by takers: the job is visible before its sequence is.
 *   R2  a swap of the head, acquired by submitters, directly or through head_seen: the slot has been copied
 *       and its gate decided before it is reused.
 *   R3  the submitter stores the sequence and then reads the gate; the abandoner swaps the gate and
 *       then reads the sequence. One must see the other. The abandoner's membarrier supplies the
 *       submitter's fence; where there is none, the submitter publishes with a read-modify-write. A taker
 *       that has seen the sequence relies on the abandoner seeing it too, as on x86-64 and aarch64.
 *   R4  a swap of a gate, acquired by all who go on to the slot: the sequence is as new as the gate.
 *   R5  a swap of the head or the tail, acquired by whoever reads on: the other cursor and the gates are at
 *       least as new as the swapping thread saw them.
 */
#ifndef RP_RING_RING_H
#define RP_RING_RING_H

#include "sync/backoff.h"
#include "sys/local.h"
#include "sys/memory.h"
#include "sys/tsan.h"

#include <ringpool/job.h>

/*
 * The head and the tail are cursors:
 *
 *   bits 0-36   the next ticket, modulo 2^37
 *   bit  37     in the tail, closed; in the head, locked; the carry out of the ticket also lands here,
 *               and is cleared
 *   bits 38-63  a count modulo 2^26: in the tail, of admissions; in the head, of rooms given back
 *
 * The difference of the counts is what the capacity bounds. A job held outside the ring counts without a
 * ticket, and a skipped ticket does not count, so one compare-and-swap admits a job of any kind exactly.
 */
#define CURSOR_TICKET_BITS 37
#define CURSOR_CLOSED (UINT64_C(1) << CURSOR_TICKET_BITS)
#define CURSOR_LOCKED CURSOR_CLOSED
#define CURSOR_TICKET (CURSOR_CLOSED - 1)
#define CURSOR_COUNT_SHIFT (CURSOR_TICKET_BITS + 1)
#define CURSOR_COUNT_ONE (UINT64_C(1) << CURSOR_COUNT_SHIFT)

/*
 * A gate is a whole ticket above these flags, and changes only by read-modify-write. It is written only when
 * a ticket is in doubt, and its ticket never falls. With no flag, it says that the ticket was kept.
 */
enum {
    GATE_ASKED = 1,      /* a taker is about to abandon the ticket; whoever swaps the gate next decides */
    GATE_VOID = 2,       /* the ticket carries no job */
    GATE_DEAD = 4,       /* with VOID: a frozen submitter may still write the slot */
    GATE_ODD_LAP = 8,    /* with DEAD: the parity of the lap in which that submitter claimed it */
    GATE_UNCOUNTED = 16, /* with VOID: nobody claimed the ticket, or an extraction has freed its room */
    GATE_SHIFT = 5
};

enum {
    RING_CROWDED_TICKETS = 4, /* two lost races this close mean that jobs are shorter than a cache miss */
    RING_MOST_CLAIMED = 32,   /* tickets in one claim; a frozen batch keeps them all out of use */
    RING_PREFETCH_SLOTS = 8,  /* far enough ahead to hide a miss to another core */
    RING_PREFETCH_BYTES = 512 /* likewise for a submitter, which is quicker */
};

/*
 * A job's label is its function, with flags in the 16 bits that no function's address uses. The lowest flags
 * each say that the job has a row in one of the side arrays, at the same index as its slot. A job with no
 * flags touches none of those, so they cost a pool of plain jobs no memory.
 */
enum {
    LABEL_FLAGS_SHIFT = 48,
    SIDE_ARRAYS = 5,
    ROW_FLAGS = (1 << SIDE_ARRAYS) - 1,
    ROW_WORDS = 4,
    ARG_ARRAY = 2, /* this one and the next are for a copy of what the argument points to */
    ARG_FLAGS = 3 << ARG_ARRAY
};

struct slot {
    word sequence; /* the last ticket published here */
    word gate;
    word label, arg;
};

struct row {
    word words[ROW_WORDS];
};

struct ring {
    struct slot *slots;
    size_t array_bytes; /* from a slot to its first row, and from each row to its next */
    uint64_t mask;      /* slots - 1 */
    uint64_t take_step; /* what taking a job adds to the head */
    word capacity;
    word epoch_base;     /* a whole ticket near both cursors, which supplies the bits that they lack */
    uint8_t longest_run; /* of claims; a power of two that divides a lap */
    bool fenced;         /* there is no membarrier */
    bool unusual;        /* fenced, or watched by a sanitizer */
    struct spin_rate spin_rate;

    alignas(CACHE_PAIR) word tail;
    word head_seen; /* an earlier head, so that submitters rarely read the takers' line */

    alignas(CACHE_PAIR) word head;
};

struct ring_shape {
    uint64_t capacity;
    uint64_t most_capacity; /* the capacity may later be set as high as this */
    unsigned siblings;      /* rings that share the spare slots, this one included */
    bool counts_running;    /* a taken job keeps its room until ring_give_back() */
    bool may_shrink;        /* the capacity may be lowered */
    struct spin_rate spin_rate;
};

struct ring_item {
    uint64_t label;
    void *arg;
};

static inline unsigned label_flags(uint64_t label)
{
    return (unsigned)(label >> LABEL_FLAGS_SHIFT);
}

static inline rp_job_fn label_fn(uint64_t label)
{
    return (rp_job_fn)(uintptr_t)(label & ((UINT64_C(1) << LABEL_FLAGS_SHIFT) - 1));
}

static inline uint64_t label_of(rp_job_fn fn, unsigned flags)
{
    return (uintptr_t)fn | (uint64_t)flags << LABEL_FLAGS_SHIFT;
}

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

/* Not for a closed tail or a locked head. */
static inline uint64_t cursor_advance(uint64_t cursor, uint64_t step)
{
    return (cursor + step) & ~CURSOR_CLOSED;
}

static inline uint64_t room_under(const struct ring *ring, uint64_t capacity, uint64_t head, uint64_t tail)
{
    uint64_t counted = counts_between(head, tail);
    uint64_t used = tickets_between(head, tail);
    return counted >= capacity || used > ring->mask ? 0 : MIN(capacity - counted, ring->mask + 1 - used);
}

static inline uint64_t ring_epoch_base(const struct ring *ring)
{
    /* Pairs with the swap in refresh_head_seen(), and keeps a later look at a cursor later. */
    return load_acquire(&ring->epoch_base);
}

static inline uint64_t ticket_near(uint64_t epoch_base, uint64_t cursor)
{
    enum {
        LACKING = 64 - CURSOR_TICKET_BITS
    };
    return epoch_base + (uint64_t)((int64_t)((cursor - epoch_base) << LACKING) >> LACKING);
}

/* The whole ticket of a cursor. It can be trusted only if the cursor is found unchanged afterwards. */
static inline uint64_t ring_ticket(const struct ring *ring, uint64_t cursor)
{
    return ticket_near(ring_epoch_base(ring), cursor);
}

/* A cursor will do for the ticket, and is known a few cycles sooner. */
static inline struct slot *ring_slot(const struct ring *ring, uint64_t ticket)
{
    return &ring->slots[ticket & ring->mask];
}

static inline struct row *ring_row(const struct ring *ring, const struct slot *slot, unsigned array)
{
    return (struct row *)((uintptr_t)slot + (array + 1) * ring->array_bytes);
}

/* These copy the rows that `flags` names. Outside the ring a job's rows lie side by side, at `rows`. The
 * loops are unrolled so that a submitter's rows can stay in registers. */

ALWAYS_INLINE void ring_write_rows(const struct ring *ring, struct slot *slot, unsigned flags,
                                   const void *rows)
{
#pragma GCC unroll 8
    for (unsigned array = 0; array < SIDE_ARRAYS; array++) {
        if (!(flags & 1U << array))
            continue;
        struct row *row = ring_row(ring, slot, array);
        prefetch_for_write((uintptr_t)row + RING_PREFETCH_BYTES);
#pragma GCC unroll 4
        for (size_t i = 0; i < ROW_WORDS; i++)
            store_relaxed(&row->words[i], ((const any_word *)rows)[(size_t)array * ROW_WORDS + i]);
    }
}

ALWAYS_INLINE void ring_read_rows(const struct ring *ring, const struct slot *slot, unsigned flags,
                                  void *rows)
{
    const struct row *row = (const void *)slot;
    flags &= ROW_FLAGS;
#pragma GCC unroll 8
    for (unsigned array = 0; array < SIDE_ARRAYS; array++) {
        if (!(flags >> array))
            break;
        row = (const void *)((uintptr_t)row + ring->array_bytes);
        if (!(flags & 1U << array))
            continue;
        __builtin_prefetch(row + RING_PREFETCH_SLOTS);
#pragma GCC unroll 4
        for (size_t i = 0; i < ROW_WORDS; i++)
            ((any_word *)rows)[(size_t)array * ROW_WORDS + i] = load_relaxed(&row->words[i]);
    }
}

static inline uint64_t lap_parity(const struct ring *ring, uint64_t ticket)
{
    return ticket & (ring->mask + 1) ? GATE_ODD_LAP : 0;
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

/* Gives back the room of so many jobs, and returns the head's new count. */
static inline uint64_t ring_give_back(struct ring *ring, uint64_t jobs)
{
    return cursor_count(fetch_add(&ring->head, jobs * CURSOR_COUNT_ONE) + jobs * CURSOR_COUNT_ONE);
}

/* Async-signal-safe. */
static inline void ring_close(struct ring *ring)
{
    tsan_release(&ring->tail);
    set_bits(&ring->tail, CURSOR_CLOSED);
}

/* Looking. These are the tests of handshake P in sync/eventcount.h. Each acquire pairs with the swap that
 * last moved that cursor, and keeps later loads later. */

/* Outstanding tickets, erring high. */
static inline uint64_t ring_length(const struct ring *ring)
{
    uint64_t head = load_acquire(&ring->head);
    return tickets_between(head, load_acquire(&ring->tail));
}

/* True only if, at some moment during the call, no ticket was outstanding. */
static inline bool ring_is_empty(const struct ring *ring)
{
    return ring_length(ring) == 0;
}

/* Whether the head's slot has been published or voided. Reads the tail only for a void: a
 * ticket is skipped before the tail passes it, and the skipper may freeze in between. */
static inline bool ring_peek(const struct ring *ring)
{
    uint64_t ticket = ring_ticket(ring, load_acquire(&ring->head));
    const struct slot *slot = ring_slot(ring, ticket);
    /* These need not acquire: the answer is a hint, and a take reads the slot again. */
    return load_relaxed(&slot->sequence) >= ticket ||
           (unlikely(!gate_is_open(load_relaxed(&slot->gate), ticket)) && !ring_is_empty(ring));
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

/* The whole tickets of the head and the tail, as they were a moment ago. */
static inline uint64_t ring_head_ticket(const struct ring *ring)
{
    return ring_ticket(ring, load_acquire(&ring->head));
}

static inline uint64_t ring_tail_ticket(const struct ring *ring)
{
    return ring_ticket(ring, load_acquire(&ring->tail));
}

/* How many admissions there have ever been, modulo 2^26. */
static inline uint64_t ring_admissions(const struct ring *ring)
{
    return cursor_count(load_acquire(&ring->tail));
}

static inline uint64_t ring_capacity(const struct ring *ring)
{
    return load_acquire(&ring->capacity); /* Pairs with ring_set_capacity() (P). */
}

static inline void ring_set_capacity(struct ring *ring, uint64_t capacity)
{
    exchange(&ring->capacity, capacity);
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
