/*
 * Counts the jobs of something that many threads use at once: a token, a group or a registered name.
 *
 * It is one word until it has seen many jobs. It then opens stripes, so that each thread counts on a line of
 * its own. While they are open it never reaches zero, so whoever needs to see that moment watches the count,
 * which folds them back into the word. Linux's percpu_ref works in the same way. Zero is an empty count.
 */
#ifndef RP_SYNC_COUNT_H
#define RP_SYNC_COUNT_H

#include "sync/lock.h"

enum {
    COUNT_STRIPES = 32, /* enough that few threads share one */
    STRIPE_IS_FOLDED = 1,
    STRIPE_ONE = 2
};

/* The fields of the word. Stripes open whenever the top one wraps, which is after 1,024 jobs. */
#define COUNT_JOBS ((UINT64_C(1) << 33) - 1)
#define COUNT_BIAS (UINT64_C(1) << 32) /* among the jobs, while the stripes are open */
#define COUNT_WATCHER (UINT64_C(1) << 33)
#define COUNT_ENTRY (UINT64_C(1) << 54)

struct count_stripe {
    alignas(CACHE_PAIR) word jobs;
    struct lock lock; /* the first stripe's is held to open or fold them all */
};

struct job_count {
    word total;
    word stripes; /* NULL, or an array that never moves */
};

enum count_state {
    COUNT_HAS_JOBS,
    COUNT_IS_ZERO,
    COUNT_IS_ZERO_AND_WATCHED
};

void rp_count_destroy(struct job_count *count);
void rp_count_open(struct job_count *count);

/* `thread` is any small number that tells threads apart. */
ALWAYS_INLINE bool count_add_to_stripe(struct job_count *count, unsigned thread, uint64_t jobs)
{
    /* Pairs with the swap in rp_count_open(): the stripes are seen filled in. */
    struct count_stripe *stripes = load_pointer_acquire(&count->stripes);
    if (!stripes)
        return false;
    word *stripe = &stripes[thread % COUNT_STRIPES].jobs;
    return !(load_relaxed(stripe) & STRIPE_IS_FOLDED) &&
           !(fetch_add(stripe, jobs * STRIPE_ONE) & STRIPE_IS_FOLDED);
}

/* Entering and leaving are both read-modify-writes. This returns whether the count was zero. */
ALWAYS_INLINE bool count_enter(struct job_count *count, unsigned thread)
{
    if (count_add_to_stripe(count, thread, 1))
        return false;
    uint64_t before = fetch_add(&count->total, COUNT_ENTRY + 1);
    if (unlikely(before + COUNT_ENTRY < before))
        rp_count_open(count);
    return (before & COUNT_JOBS) == 0;
}

static inline enum count_state count_state_of(uint64_t total)
{
    total %= COUNT_ENTRY;
    return total & COUNT_JOBS ? COUNT_HAS_JOBS : total ? COUNT_IS_ZERO_AND_WATCHED : COUNT_IS_ZERO;
}

/* Another thread may free the count as soon as this has changed it. */
ALWAYS_INLINE enum count_state count_leave(struct job_count *count, unsigned thread, uint64_t jobs)
{
    tsan_release(count);
    if (count_add_to_stripe(count, thread, 0 - jobs))
        return COUNT_HAS_JOBS;
    return count_state_of(fetch_sub(&count->total, jobs) - jobs);
}

/* The same, except that where it would return COUNT_IS_ZERO_AND_WATCHED it changes nothing. */
ALWAYS_INLINE enum count_state count_leave_unless_watched(struct job_count *count, unsigned thread,
                                                          uint64_t jobs)
{
    tsan_release(count);
    if (count_add_to_stripe(count, thread, 0 - jobs))
        return COUNT_HAS_JOBS;
    for (;;) { /* A swap fails only because another thread's change went in. */
        uint64_t total = load_relaxed(&count->total);
        enum count_state state = count_state_of(total - jobs);
        if (state == COUNT_IS_ZERO_AND_WATCHED || compare_swap(&count->total, total, total - jobs))
            return state;
    }
}

/* Keeps the count exact until count_unwatch(). Returns true if that is what has brought it to zero. */
bool rp_count_watch(struct job_count *count);

static inline void count_unwatch(struct job_count *count)
{
    fetch_sub(&count->total, COUNT_WATCHER);
}

/* Far too high unless the count is watched. After a 0, all that the jobs did is visible. */
static inline uint64_t count_jobs(const struct job_count *count)
{
    uint64_t jobs = load_acquire(&count->total) & COUNT_JOBS; /* Pairs with count_leave(), and with a fold. */
    if (jobs == 0)
        tsan_acquire(count);
    return jobs;
}

#endif
