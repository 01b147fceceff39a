#include "sync/inflight.h"

#include "sys/memory.h"
#include "sys/tsan.h"

#include <stdlib.h>

/* Without memory, submitters go on sharing one word. */
void rp_inflight_add_stripes(struct inflight *count)
{
    void *stripes = rp_sys_alloc_aligned(INFLIGHT_STRIPES * sizeof(struct inflight_stripe));
    tsan_release(&count->stripes);
    exchange(&count->stripes, (uintptr_t)stripes);
}

void rp_inflight_destroy(struct inflight *count)
{
    tsan_acquire(&count->stripes);
    free((void *)(uintptr_t)load_relaxed(&count->stripes)); /* No other thread is left to order with. */
}

void rp_inflight_leave(struct inflight *count, uint64_t jobs)
{
    tsan_release(&count->left);
    fetch_add(&count->left, jobs);
}

uint64_t rp_inflight_count(const struct inflight *count)
{
    /* Pairs with rp_inflight_leave(). It is read first, so each job that it counts is seen to have entered.
     */
    uint64_t left = load_acquire(&count->left);
    /* These are handshake P, with inflight_enter(). The counts only grow, so any order of reading will do. */
    uint64_t entered = load_relaxed(&count->entered);
    /* Pairs with rp_inflight_add_stripes(): the stripes are seen zeroed. */
    const struct inflight_stripe *stripes = load_pointer_acquire(&count->stripes);
    for (size_t i = 0; stripes && i < INFLIGHT_STRIPES; i++)
        entered += load_relaxed(&stripes[i].entered);
    return entered - left;
}

bool rp_inflight_is_zero(const struct inflight *count)
{
    if (rp_inflight_count(count) != 0)
        return false;
    tsan_acquire(&count->left);
    return true;
}
