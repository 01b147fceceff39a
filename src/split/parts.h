/*
 * Parts: the pieces of a split job that other threads may steal.
 *
 * A context that splits claims a deque, which is a stack of slots, and offers a part by storing its address
 * in the next one. The part itself stays in the owner's stack frame. The owner takes it back with one
 * exchange. A thief goes for the oldest offer, and first pins it by counting itself beside the slot. The
 * owner does not go on until that count is 0 again, so only then may the thief look at the part.
 *
 * A thread that waits for a stolen part steals only from deques that descend from that part. This is the
 * leapfrogging of Wagner and Calder, and it is why nothing else ever runs on the waiter's stack.
 *
 * An offer is a plain store followed by a look for sleeping workers. A worker that is about to sleep while
 * any deque is claimed supplies the fence between them, with a membarrier.
 */
#ifndef RP_SPLIT_PARTS_H
#define RP_SPLIT_PARTS_H

#include "family/ctx.h"
#include "split/history.h"

/* The low bits of a slot. */
enum {
    SLOT_TAKEN = 1,  /* nothing is left to steal */
    SLOT_SHARED = 2, /* any number of threads may run the part at once, so it stays on offer */
    SLOT_QUIET = 4,  /* it seems too small to repay a wake, so it is only for threads that are awake */
    SLOT_LARGE =
        8, /* it seems worth moving to another core, so a searcher need not wait to see if it lasts */
    SLOT_TAGS = 15
};

enum {
    PIN_AWAITED = 1, /* in a slot's pins: the owner sleeps */
    PIN_ONE = 2,
    MOST_DEQUES = 2 * FIRST_SLOTS, /* a context that finds none free runs its parts itself */
    DEQUE_SLOTS = 56               /* a context whose splits nest deeper claims another deque */
};

struct part {
    alignas(SLOT_TAGS + 1) rp_job_fn fn;
    void *arg;
    /* Its thief zeroes the rest, unless the part is shared. A message is written by whoever set its word. */

    word failure; /* an int's bits */
    word panicked;
    char *message, *panic_message;
};

/* Whether no thread should start any more of a shared part. */
static inline bool part_has_failed(const struct part *part)
{
    return load_relaxed(&part->failure) | load_relaxed(&part->panicked);
}

struct deque {
    alignas(CACHE_PAIR) word claims; /* odd while a context has it */
    /* Until a slot is pinned these are only hints, as the deque may have changed hands. */
    word member;         /* its number */
    word origin, parent; /* the stolen part that its context runs, and the deque in which that was offered */
    rp_ctx *ctx;
    struct deque *previous;                      /* the context's last one, which is full; or NULL */
    alignas(CACHE_LINE) word slots[DEQUE_SLOTS]; /* those in use come first, and the rest are 0 */
    word pins[DEQUE_SLOTS];      /* for each slot, the thieves that are deciding on its part or running it */
    struct loop_history history; /* of the loops offered here, which are mostly one thread's */
};

static inline word *pins_of(word *slot)
{
    return (word *)((uintptr_t)slot + offsetof(struct deque, pins) - offsetof(struct deque, slots));
}

#define DEQUES_BYTES (MOST_DEQUES * sizeof(struct deque))

struct theft {
    struct part *part;
    rp_ctx *owner;
    struct deque *deque;
    word *pins;
};

/* Owners */

/* Gives a context that has no free slot a deque, if any is free. Returns whether it did; it must then be
 * closed. */
bool rp_parts_open(rp_ctx *ctx);
void rp_parts_close(rp_ctx *ctx);

static inline bool parts_can_offer(const rp_ctx *ctx)
{
    return ctx->deque && ctx->top < ctx->deque->slots + DEQUE_SLOTS;
}

/* Offers a part, with `tags`, and returns its slot; or NULL if the context has none. */
word *rp_parts_offer(rp_ctx *ctx, struct part *part, uint64_t tags);

/* Wakes whoever could take the context's latest offer. */
void rp_parts_advertise(rp_ctx *ctx);

/* The same for one that was quiet, and has turned out to be worth a wake. */
void rp_parts_end_quiet(rp_ctx *ctx);

/* Withdraws the context's latest offer, and waits for its thieves. Returns whether any has run it. */
bool rp_parts_withdraw(rp_ctx *ctx);

/* The same, for a caller that has popped the slot and swapped `offer` out of it. */
bool rp_parts_finish_withdrawing(rp_ctx *ctx, uint64_t offer);

/* After that: takes a thief's message, and returns its result. It does not return if one panicked. */
int rp_parts_collect(rp_ctx *ctx, struct part *part);

/* Records a thread's failure in the part, with the context's message, unless one came first. */
void rp_parts_fail(struct part *part, rp_ctx *ctx, int result);

/* Says that the shared part which this context has stolen has nothing left for another thread. */
void rp_parts_retire(const rp_ctx *ctx);

/* Workers */

static inline bool parts_are_used(const struct sched *sched)
{
    return load_acquire(&sched->deques_used) != 0; /* Handshake P, with rp_parts_open(). */
}

/* Whether a worker could steal. The first may miss an offer that was made with no worker asleep. The second
 * is for a searcher: it also ignores offers that are withdrawn at once. The third is for a registered
 * sleeper. */
bool rp_parts_are_offered(struct sched *sched);
bool rp_parts_peek(struct sched *sched);
bool rp_parts_are_surely_offered(struct sched *sched);

/* As the first of those, but quiet offers do not count. */
bool rp_parts_want_a_wake(struct sched *sched);

/* A thread that runs parts for want of a job. */
struct helper {
    bool (*enter)(struct helper *helper, struct member *member); /* false if a pause or a limit forbids it */
    bool (*is_needed)(struct helper *helper);                    /* whether it should look for other work */
    unsigned deque_hint, tries;
};

/* Steals a part, and then runs it. */
bool rp_parts_steal(struct sched *sched, struct helper *helper, struct theft *theft);
void rp_parts_help(struct helper *helper, const struct theft *theft);

#endif
