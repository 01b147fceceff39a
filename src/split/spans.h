/*
 * Spans: the units of a loop that no thread has started. A unit is a range if the loop has a grain, and
 * otherwise an index.
 *
 * The units begin divided evenly among the spans. A thread makes one span its home, the same in every loop if
 * it can, so the data that it touched last time is still in its cache. It claims units from the front of that
 * span, just before it runs them. Once its home is empty, it refills it with the back half of another span.
 *
 * A claim takes no lock unless it meets a thief. This is the THE protocol of Cilk-5, by Frigo, Leiserson and
 * Randall: each side moves its own edge with a read-modify-write, and then reads the other's.
 *
 * A thread gives up only once a search has shown that every unit is claimed. Since units move during a
 * search, it is validated as a sequence lock's read is, by the count of refills.
 */
#ifndef RP_SPLIT_SPANS_H
#define RP_SPLIT_SPANS_H

#include "sync/backoff.h"
#include "sync/lock.h"

enum {
    MOST_SPANS = 128, /* they take 8 KiB of the stack; any further thread has no home */
    ALIGNED_UNITS =
        64 /* long spans and ranges end at multiples of this, which suits vectors and cache lines */
};

struct span {
    alignas(CACHE_LINE) word next; /* written only by the thread whose home it is */
    word end;                      /* written only under the lock; it may be below `next` */
    word is_home;
    struct lock lock;
};

struct spans {
    struct span *all;
    unsigned count;
    struct spin_rate spin_rate;
    alignas(CACHE_LINE) word refills; /* advances before units move from one span to another */
};

/* One thread's place among the spans. */
struct claimer {
    struct span *home;   /* NULL if every span was another thread's */
    unsigned source;     /* the span that it last stole from, where it looks first */
    uint64_t begin, end; /* the units that it claimed last */
};

/* Divides the units among the spans, whose first three fields are set. The first span gets `extra` more than
 * the rest, and is the caller's home. */
struct claimer rp_spans_fill(struct spans *spans, uint64_t units, uint64_t extra);

/* Finds the calling thread a home, which is the preferred span unless that is taken. */
struct claimer rp_spans_enter(struct spans *spans, unsigned preferred);

/* Leaves what remains of its home to other threads. */
void rp_spans_leave(const struct claimer *claimer);

/* For the thread whose home it is. */
static inline uint64_t span_next(const struct span *span)
{
    return load_relaxed(&span->next);
}

/* About how many units the span has. If it tells the thread whose home it is 0, that is exact. */
static inline uint64_t span_left(const struct span *span)
{
    /* These pair with a thief's stores, so a search that sees its work also sees `refills` advance. */
    uint64_t next = load_acquire(&span->next), end = load_acquire(&span->end);
    return next < end ? end - next : 0;
}

/* Settles a claim that has met a thief. */
bool rp_spans_settle(struct claimer *claimer);

/* Claims up to `units` from its home, which is no more than span_left() gave. Returns false if a thief got
 * them all. */
static inline bool spans_claim(struct claimer *claimer, uint64_t units)
{
    claimer->begin = fetch_add(&claimer->home->next, units);
    claimer->end = claimer->begin + units;
    /* The acquire is handshake P, with cut(). */
    return likely(claimer->end <= load_acquire(&claimer->home->end)) || rp_spans_settle(claimer);
}

/* Claims from another span, for a thread with an empty home or none. It may get up to `units` if they are
 * near its last, and otherwise gets one, as their cost is unknown. Returns false once every unit has been
 * claimed. */
bool rp_spans_steal(struct spans *spans, struct claimer *claimer, uint64_t units);

#endif
