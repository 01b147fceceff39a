#include "split/spans.h"

enum {
    PREFETCHED_SPANS = 6, /* a search has this many cache misses under way at once */
    SEARCH_GAP_NS = 200,  /* about how long a thief holds its locks */
    MOST_SEARCHES = 8 /* after which a lock's holder has probably been preempted, so a thief waits for it */
};

struct claimer rp_spans_fill(struct spans *spans, uint64_t units, uint64_t extra)
{
    uint64_t each = (units - extra) / spans->count, spare = (units - extra) % spans->count, begin = 0;
    uint64_t mask = each / ALIGNED_UNITS >= ALIGNED_UNITS ? ~(uint64_t)(ALIGNED_UNITS - 1) : UINT64_MAX;
    for (unsigned i = 1; i <= spans->count; i++) {
        uint64_t end = i == spans->count ? units : (extra + each * i + MIN(i, spare)) & mask;
        spans->all[i - 1] = (struct span){.next = {begin}, .end = {end}, .is_home = {i == 1}};
        begin = end;
    }
    return (struct claimer){.home = spans->all};
}

struct claimer rp_spans_enter(struct spans *spans, unsigned preferred)
{
    /* Each thread looks first at a different span, and a far one, as neighbours tend to run out together. */
    struct claimer claimer = {.source = spans->count - 1 - preferred % spans->count};
    for (unsigned i = 0; i < spans->count && !claimer.home; i++) {
        struct span *span = &spans->all[(preferred + i) % spans->count];
        if ((i == 0 || !load_relaxed(&span->is_home)) && compare_swap(&span->is_home, 0, 1))
            claimer.home = span;
    }
    return claimer;
}

void rp_spans_leave(const struct claimer *claimer)
{
    if (claimer->home)
        store_release(&claimer->home->is_home, 0); /* Pairs with the swap of the next thread to enter. */
}

bool rp_spans_settle(struct claimer *claimer)
{
    /* The thief may yet see this claim and give way, so wait for its decision. */
    lock_acquire(&claimer->home->lock);
    claimer->end = MIN(claimer->end, load_relaxed(&claimer->home->end));
    lock_release(&claimer->home->lock);
    return claimer->begin < claimer->end;
}

/* Needs the lock. Takes the units from `from` to the span's `end`, less any that have been claimed meanwhile.
 * Returns where those that it got begin. */
static uint64_t cut(struct span *span, uint64_t from, uint64_t end)
{
    exchange(&span->end, from);
    uint64_t next = load_acquire(&span->next); /* Handshake P, with spans_claim(). */
    if (next <= from)
        return from;
    store_release(&span->end, MIN(next, end)); /* Pairs with span_left(). */
    return MIN(next, end);
}

/* Needs the locks of the victim and of the claimer's home. */
static bool steal_locked(struct spans *spans, struct claimer *claimer, struct span *victim, uint64_t units)
{
    struct span *home = claimer->home;
    uint64_t next = load_relaxed(&victim->next), end = load_relaxed(&victim->end);
    if (next >= end)
        return false;
    /* A span that is nobody's home is taken whole. */
    uint64_t from = load_relaxed(&victim->is_home) ? next + (end - next) / 2 : next;
    bool is_near = home ? from == claimer->end : victim == &spans->all[claimer->source];
    if (!is_near)
        units = 1;
    if (!home && end - from > units)
        from = end - units;
    bool refills = end - from > units;
    if (refills)
        fetch_add(&spans->refills, 1);
    claimer->source = (unsigned)(victim - spans->all);
    claimer->begin = cut(victim, from, end);
    claimer->end = claimer->begin + MIN(units, end - claimer->begin);
    if (refills) { /* These pair with span_left(). */
        store_release(&home->next, claimer->end);
        store_release(&home->end, end);
    }
    return claimer->begin < end;
}

/* A thief needs its own lock too, as others may be looking at its home while it refills that. */
static bool lock_both(struct span *home, struct span *victim, bool waits)
{
    if (waits) { /* In order of address, since two thieves may be each other's victims. */
        lock_acquire(&MIN(home, victim)->lock);
        if (home != victim)
            lock_acquire(&MAX(home, victim)->lock);
        return true;
    }
    if (!lock_try(&victim->lock))
        return false;
    if (home == victim || lock_try(&home->lock))
        return true;
    lock_release(&victim->lock);
    return false;
}

static bool steal_from(struct spans *spans, struct claimer *claimer, struct span *victim, uint64_t units,
                       bool waits)
{
    struct span *home = claimer->home ? claimer->home : victim;
    if (!lock_both(home, victim, waits))
        return false;
    bool has_claimed = steal_locked(spans, claimer, victim, units);
    if (home != victim)
        lock_release(&home->lock);
    lock_release(&victim->lock);
    return has_claimed;
}

/* Going upwards, so that a thread which is alone runs the indexes in order. */
static struct span *span_after(const struct spans *spans, unsigned from, unsigned steps)
{
    return &spans->all[(from + steps) % spans->count];
}

bool rp_spans_steal(struct spans *spans, struct claimer *claimer, uint64_t units)
{
    /* A search is repeated only if another thread has claimed or stolen meanwhile, or is doing so. */
    for (unsigned searches = 1;; searches++) {
        uint64_t refills =
            load_acquire(&spans->refills); /* Pairs with a refill, whose locks are then seen. */
        struct span *contended = NULL;
        for (unsigned i = 0; i < spans->count; i++) {
            struct span *span = span_after(spans, claimer->source, i);
            __builtin_prefetch(span_after(spans, claimer->source, i + PREFETCHED_SPANS));
            bool is_locked = lock_is_held(&span->lock);
            if (!is_locked && !span_left(span))
                continue;
            if (!is_locked && steal_from(spans, claimer, span, units, false))
                return true;
            contended = span;
        }
        if (!contended) {
            /* Otherwise units may have moved to a span that the search had passed. */
            if (load_relaxed(&spans->refills) == refills)
                return false;
        } else if (searches < MOST_SEARCHES && spinning_helps(spans->spin_rate)) {
            rp_spin_for(spans->spin_rate, SEARCH_GAP_NS);
        } else if (steal_from(spans, claimer, contended, units, true)) {
            return true;
        }
    }
}
