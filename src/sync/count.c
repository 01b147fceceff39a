#include "sync/count.h"

#include "sys/memory.h"

#include <stdlib.h>

static struct count_stripe *stripes_of(const struct job_count *count)
{
    struct count_stripe *stripes = load_pointer_acquire(&count->stripes); /* Pairs with add_stripes(). */
    tsan_acquire(&count->stripes);
    return stripes;
}

static bool is_open(uint64_t total)
{
    return (total & COUNT_JOBS) >= COUNT_BIAS / 2;
}

static bool may_open(uint64_t total)
{
    return !is_open(total) && total % COUNT_ENTRY < COUNT_WATCHER;
}

void rp_count_destroy(struct job_count *count)
{
    free(stripes_of(count));
}

/* Without memory, threads go on sharing one word. */
static void add_stripes(struct job_count *count)
{
    struct count_stripe *stripes = rp_sys_alloc_aligned(COUNT_STRIPES * sizeof *stripes);
    for (size_t i = 0; stripes && i < COUNT_STRIPES; i++)
        store_relaxed(&stripes[i].jobs, STRIPE_IS_FOLDED);
    tsan_release(&count->stripes);
    if (!compare_swap(&count->stripes, 0, (uintptr_t)stripes))
        free(stripes);
}

/* The caller's own job keeps the count above zero. */
void rp_count_open(struct job_count *count)
{
    if (!may_open(load_relaxed(&count->total)))
        return;
    if (!stripes_of(count))
        add_stripes(count);
    struct count_stripe *stripes = stripes_of(count);
    if (!stripes || !lock_try(&stripes->lock))
        return;
    uint64_t total = load_relaxed(&count->total);
    /* A swap fails only because another thread's change went in. */
    while (may_open(total) && !compare_swap(&count->total, total, total + COUNT_BIAS))
        total = load_relaxed(&count->total);
    for (size_t i = 0; may_open(total) && i < COUNT_STRIPES; i++)
        exchange(&stripes[i].jobs, 0);
    lock_release(&stripes->lock);
}

bool rp_count_watch(struct job_count *count)
{
    if (!is_open(fetch_add(&count->total, COUNT_WATCHER)))
        return false;
    struct count_stripe *stripes = stripes_of(count);
    bool is_zero = false;
    lock_acquire(&stripes->lock);
    if (is_open(load_relaxed(&count->total))) {
        uint64_t sum = 0;
        for (size_t i = 0; i < COUNT_STRIPES; i++)
            sum += exchange(&stripes[i].jobs, STRIPE_IS_FOLDED);
        uint64_t change = (uint64_t)((int64_t)sum / STRIPE_ONE) - COUNT_BIAS;
        is_zero = ((fetch_add(&count->total, change) + change) & COUNT_JOBS) == 0;
    }
    lock_release(&stripes->lock);
    return is_zero;
}
