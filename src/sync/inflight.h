/*
 * Counts jobs in and out of something that many threads use at once: a group, or a registered name.
 *
 * Workers count jobs out in batches. Submitters cannot do that, as the count must be exact at any moment, so
 * once there have been many jobs they spread over stripes. Zero is a valid empty count.
 */
#ifndef RP_SYNC_INFLIGHT_H
#define RP_SYNC_INFLIGHT_H

#include "sys/atomic.h"

enum {
    INFLIGHT_STRIPES = 32,        /* enough that few submitters share one */
    INFLIGHT_STRIPED_AFTER = 4096 /* jobs, which makes the stripes' memory a byte each */
};

struct inflight_stripe {
    alignas(CACHE_PAIR) word entered;
};

/* Padded by hand, since what holds it comes from malloc. */
struct inflight {
    word stripes; /* NULL, or an array that never moves */
    char apart_from_entered[CACHE_LINE - sizeof(word)];
    word entered;
    char apart_from_left[CACHE_LINE - sizeof(word)];
    word left;
};

void rp_inflight_add_stripes(struct inflight *count);
void rp_inflight_destroy(struct inflight *count);

/* Both of these are read-modify-writes. `thread` is any small number that tells threads apart. */
static inline void inflight_enter(struct inflight *count, unsigned thread)
{
    struct inflight_stripe *stripes = load_pointer_acquire(&count->stripes); /* Pairs with the adding. */
    if (stripes)
        fetch_add(&stripes[thread % INFLIGHT_STRIPES].entered, 1);
    else if (fetch_add(&count->entered, 1) == INFLIGHT_STRIPED_AFTER)
        rp_inflight_add_stripes(count);
}

void rp_inflight_leave(struct inflight *count, uint64_t jobs);

/* How many have yet to leave. It errs high. */
uint64_t rp_inflight_count(const struct inflight *count);

/* True only if, at some moment during the call, every job had left. All that they did is then visible. */
bool rp_inflight_is_zero(const struct inflight *count);

#endif
