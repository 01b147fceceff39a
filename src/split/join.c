/* rp_join: the right function is offered as a part while the left one runs. */
#include "split/parts.h"

#include <ringpool/forkjoin.h>

/* `offer` is what the part's slot held when it was popped, or 0 if it had none. */
static NEVER_INLINE int finish_right(rp_ctx *ctx, struct part *right, uint64_t offer, int left_result)
{
    struct stash left;
    ctx_stash_message(ctx, &left);
    int result = offer && rp_parts_finish_withdrawing(ctx, offer) ? rp_parts_collect(ctx, right)
                                                                  : right->fn(ctx, right->arg);
    rp_ctx_unstash_message(ctx, &left, left_result != 0);
    return left_result != 0 ? left_result : result;
}

static NEVER_INLINE int join_in_full(rp_ctx *ctx, rp_job_fn left, void *left_arg, rp_job_fn right,
                                     void *right_arg)
{
    if (!ctx || !left || !right)
        return RP_EINVAL;
    ctx = ctx_own(ctx);
    struct part part = {.fn = right, .arg = right_arg};
    struct stash earlier;
    ctx_stash_message(ctx, &earlier);
    bool opened = rp_parts_open(ctx), is_offered = rp_parts_offer(ctx, &part, 0);
    int result = left(ctx, left_arg);
    result = finish_right(ctx, &part, is_offered ? exchange(--ctx->top, 0) : 0, result);
    if (opened)
        rp_parts_close(ctx);
    rp_ctx_unstash_message(ctx, &earlier, result == 0);
    return result;
}

/* join_in_full(), unrolled for a nested join in the caller's own context, with no message about. */
int rp_join(rp_ctx *ctx, rp_job_fn left, void *left_arg, rp_job_fn right, void *right_arg)
{
    if (unlikely(!ctx || !left || !right || !ctx_is_innermost(ctx) ||
                 (uintptr_t)ctx->top >= (uintptr_t)ctx->quick_end || ctx->message))
        return join_in_full(ctx, left, left_arg, right, right_arg);
    {
        struct part part;
        part.fn = right;
        part.arg = right_arg;
        word *slot = ctx->top++;
        store_release(slot, (uintptr_t)&part); /* Pairs with the thief's swap. */
        compiler_barrier();
        if (unlikely(load_relaxed(ctx->sleepers) | (load_relaxed(ctx->awaited) & PIN_AWAITED)))
            rp_parts_advertise(ctx);
        int result = left(ctx, left_arg);
        ctx->top = slot;
        uint64_t offer = exchange(slot, 0);
        /* The acquire pairs with a thief's unpinning, and is handshake P with its pinning. */
        if (unlikely(result != 0 || ctx->message || (offer & SLOT_TAKEN) || load_acquire(pins_of(slot))))
            return finish_right(ctx, &part, offer, result);
    }
    return right(ctx, right_arg);
}
