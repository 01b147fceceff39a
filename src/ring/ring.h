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

#include "ring/cursor_cache.h"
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
    RING_LONGEST_RUN = 64,    /* within the spare slots, in case a cached tail ever comes round again */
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
    uint8_t longest_run;     /* of claims on one count of the room; 1 if the capacity may fall */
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

/* The whole ticket of a cursor. It can be trusted only if the cursor is found unchanged afterwards. */
static inline uint64_t ring_ticket(const struct ring *ring, uint64_t cursor)
{
    enum {
        LACKING = 64 - CURSOR_TICKET_BITS
    };
    /* Pairs with the swap in refresh_head_seen(), and keeps that later look at the cursor later. */
    uint64_t landmark = load_acquire(&ring->landmark);
    return landmark + (uint64_t)((int64_t)((cursor - landmark) << LACKING) >> LACKING);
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

/* Submitting. `kept` is how much of the room the caller must leave for a blocked submitter. */

static inline uint64_t room_between(const struct ring *ring, uint64_t head, uint64_t tail)
{
    uint64_t capacity = load_acquire(&ring->capacity); /* P, with a resize of a hand-off pool */
    uint64_t counted = counts_between(head, tail);
    uint64_t used = tickets_between(head, tail);
    return counted >= capacity || used > ring->mask ? 0 : MIN(capacity - counted, ring->mask + 1 - used);
}

/* The slot is found before the swap, so that the stores can follow that at once. */
struct claim {
    uint64_t ticket;
    struct slot *slot;
};

/* Claims one ticket if nothing at all is in the way; otherwise use rp_ring_claim(). Only a move of the tail
 * can take room away, so a submitter that has the tail to itself counts the room once for a run of claims. */
ALWAYS_INLINE bool ring_claim_quickly(struct ring *ring, struct cursor_cache *cache, struct claim *claim)
{
    uint64_t tail = cache->cursor;
    if (unlikely(cache->room == 0)) {
        tail = cached_load(cache, &ring->tail);
        uint64_t room = room_between(ring, load_acquire(&ring->head_seen), tail); /* R2 */
        cache->trusted = cache->cursor == tail && room > 0;
        if (unlikely((tail & CURSOR_CLOSED) || room == 0))
            return false;
        cache->room = (uint8_t)MIN(room, cache->trusted ? ring->longest_run : 1);
    }
    uint64_t next = cursor_advance(tail, CURSOR_COUNT_ONE + 1);
    *claim = (struct claim){ring_ticket(ring, tail), ring_slot(ring, tail)};
    /* The gate need not be acquired: the swap is a fence before the slot is written. */
    bool is_clean = gate_is_clean(load_relaxed(&claim->slot->gate), claim->ticket);
    cache->cursor = next;
    cache->room--;
    if (likely(is_clean && compare_swap(&ring->tail, tail, next)))
        return true;
    cache->trusted = false;
    cache->room = 0;
    return false;
}

/* Claims from 1 to `most` consecutive tickets and returns how many; or RP_EFULL or RP_ECLOSED. Each must then
 * be published or renounced, in order. */
int rp_ring_claim(struct ring *ring, size_t most, unsigned kept, uint64_t *first);

ALWAYS_INLINE struct slot *slot_fill(const struct ring *ring, struct slot *slot, rp_job_fn fn, void *arg)
{
    /* Near the end this asks for a line that is not a slot, which is harmless. */
    prefetch_for_write((uintptr_t)slot + ring->prefetch_bytes);
    store_relaxed(&slot->fn, (uintptr_t)fn);
    store_relaxed(&slot->arg, (uintptr_t)arg);
    return slot;
}

/* For a ring that is not `unusual`. Returns false if the ticket needs rp_ring_resolve_doubt(). */
ALWAYS_INLINE bool ring_publish_quickly(const struct ring *ring, struct claim claim, rp_job_fn fn, void *arg)
{
    struct slot *slot = slot_fill(ring, claim.slot, fn, arg);
    store_release(&slot->sequence, claim.ticket); /* R1 */
    compiler_barrier();                           /* R3 */
    /* This need not acquire: an open gate ends the submit, and any other is read again. */
    return likely(gate_is_open(load_relaxed(&slot->gate), claim.ticket));
}

/* Call after publishing. Takers leave a submitter shared copies of the slots, and its next claim would wait
 * while it gained each line in turn. So one that has the tail to itself gains a stretch of lines at once. Not
 * in a trickle: the taker would have each line back before its job came, and the claim would then miss too.
 * Some processors ignore a prefetch of a shared line, hence the stores. Others heed it but make the stores
 * one at a time, so slot_fill() has also prefetched these lines. */
ALWAYS_INLINE void ring_look_ahead(struct ring *ring, const struct cursor_cache *cache, uint64_t ticket)
{
    /* A sequence has a top byte of 0 for the first decades. */
    if (likely(ticket % RING_STRETCH_SLOTS) || !ring->looks_ahead || !cache->trusted || ticket >> 55 ||
        load_relaxed(&ring->trickles))
        return;
    for (unsigned i = 0; i < RING_STRETCH_SLOTS; i += CACHE_LINE / sizeof(struct slot))
        own_line_of(&ring_slot(ring, ticket + RING_PREFETCH_SLOTS + i)->sequence);
}

/* These return false if the ticket was abandoned: the job is then still the caller's. */
bool rp_ring_resolve_doubt(struct ring *ring, uint64_t ticket);
bool rp_ring_publish_unusually(struct ring *ring, uint64_t ticket, rp_job_fn fn, void *arg);

ALWAYS_INLINE bool ring_publish(struct ring *ring, uint64_t ticket, rp_job_fn fn, void *arg)
{
    if (unlikely(ring->unusual))
        return rp_ring_publish_unusually(ring, ticket, fn, arg);
    return ring_publish_quickly(ring, (struct claim){ticket, ring_slot(ring, ticket)}, fn, arg) ||
           rp_ring_resolve_doubt(ring, ticket);
}

/* Gives up a claimed ticket, to keep a batch in order after an earlier one was abandoned. */
void rp_ring_renounce(struct ring *ring, uint64_t ticket);

/* Publishes claimed tickets in order, and returns how many stand. The rest have been given up. */
ALWAYS_INLINE int ring_publish_all(struct ring *ring, uint64_t first, int claimed, rp_job_fn fn,
                                   void *const *args)
{
    int published = 0;
    while (published < claimed && ring_publish(ring, first + (uint64_t)published, fn, args[published]))
        published++;
    for (int i = published + 1; i < claimed; i++)
        rp_ring_renounce(ring, first + (uint64_t)i);
    return published;
}

/* The bound, for jobs that wait outside the ring */

/* Returns RP_OK, RP_EFULL or RP_ECLOSED. */
int rp_ring_admit(struct ring *ring, unsigned kept);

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
        if (unlikely(load_acquire(&slot->sequence) != ticket ||
                     !gate_is_open(load_acquire(&slot->gate), ticket))) { /* R1, R4 */
            if (load_acquire(&ring->head) == head)                        /* R5 */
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

/* Looking. These are the tests of handshake P in sync/eventcount.h. Each acquire pairs with the swap that
 * last moved that cursor, and keeps later loads later. */

/* Whether the head's slot has been published or voided. Does not read the tail. */
static inline bool ring_peek(const struct ring *ring)
{
    uint64_t ticket = ring_ticket(ring, load_acquire(&ring->head));
    const struct slot *slot = ring_slot(ring, ticket);
    /* These need not acquire: the answer is a hint, and a take reads the slot again. */
    return load_relaxed(&slot->sequence) >= ticket || !gate_is_open(load_relaxed(&slot->gate), ticket);
}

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
