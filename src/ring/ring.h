/*
 * The bounded lock-free ring, and the count that is the pool's bound. docs/protocol.md argues why it works.
 * Jobs go in through ring/put.h and come out through ring/take.h.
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
    RING_STRETCH_SLOTS = 32,  /* about as many lines as a core can ask for at once */
    RING_PREFETCH_SLOTS = 8   /* far enough ahead to hide a miss to another core */
};

struct slot {
    word sequence; /* the last ticket published here */
    word gate;
    word fn, arg;
};

struct ring {
    struct slot *slots;
    word *stamps;       /* NULL, or each slot's time of publication */
    uint64_t mask;      /* slots - 1 */
    uint64_t take_step; /* what taking a job adds to the head */
    word capacity;
    word landmark;           /* a whole ticket near both cursors, which supplies the bits that they lack */
    uint8_t longest_run;     /* of claims; a power of two that divides a lap */
    bool fenced;             /* there is no membarrier */
    bool unusual;            /* fenced, stamped or watched by a sanitizer */
    bool looks_ahead;        /* see ring_look_ahead() */
    uint16_t prefetch_bytes; /* how far ahead of its slot a submitter asks for a line */
    struct spin_rate spin_rate;
    size_t mapped_bytes;

    alignas(CACHE_PAIR) word tail;
    word head_seen; /* an earlier head, so that submitters rarely read the takers' line */

    alignas(CACHE_PAIR) word head;

    alignas(CACHE_PAIR) word trickles; /* jobs come one at a time to a taker that waits; only a hint */
};

struct ring_shape {
    uint64_t capacity;
    uint64_t most_capacity; /* the capacity may later be set as high as this */
    unsigned siblings;      /* rings that share the spare slots, this one included */
    bool counts_running;    /* a taken job keeps its room until ring_give_back() */
    bool stamped;
    struct spin_rate spin_rate;
};

struct ring_item {
    rp_job_fn fn;
    void *arg;
    int64_t stamp;
    uint64_t ticket;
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

static inline uint64_t ring_landmark(const struct ring *ring)
{
    /* Pairs with the swap in refresh_head_seen(), and keeps a later look at a cursor later. */
    return load_acquire(&ring->landmark);
}

static inline uint64_t ticket_near(uint64_t landmark, uint64_t cursor)
{
    enum {
        LACKING = 64 - CURSOR_TICKET_BITS
    };
    return landmark + (uint64_t)((int64_t)((cursor - landmark) << LACKING) >> LACKING);
}

/* The whole ticket of a cursor. It can be trusted only if the cursor is found unchanged afterwards. */
static inline uint64_t ring_ticket(const struct ring *ring, uint64_t cursor)
{
    return ticket_near(ring_landmark(ring), cursor);
}

/* A cursor will do for the ticket, and is known a few cycles sooner. */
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

/* What one submit may do. */
struct ring_terms {
    unsigned kept;      /* how much of the room it must leave for a blocked submitter */
    bool ignores_close; /* its caller has made sure that the job will still be taken */
};

/* The bound, for jobs that wait outside the ring. */

/* Returns RP_OK, RP_EFULL or RP_ECLOSED. */
int rp_ring_admit(struct ring *ring, struct ring_terms terms);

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
    return load_acquire(&ring->capacity); /* Pairs with ring_set_capacity(). */
}

static inline void ring_set_capacity(struct ring *ring, uint64_t capacity)
{
    exchange(&ring->capacity, capacity);
}

/* Returns one more than the last ticket below `end` whose `fn` is no function's address, or which is not yet
 * published; or 0.
 */
uint64_t rp_ring_find_last_without_fn(const struct ring *ring, uint64_t end);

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
