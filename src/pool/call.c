/* Giving the caller's own thread a context in a pool, so that it can split work there. */
#include "family/ctx.h"
#include "family/drain.h"
#include "family/members.h"
#include "pool/pool.h"
#include "split/loop.h"

#include <stdlib.h>

static bool is_in(rp_ctx *ctx, void *member)
{
    return ctx->member == member;
}

int rp_pool_call(rp_pool *pool, rp_job_fn fn, void *arg)
{
    int result = fn ? pool_check(pool) : RP_EINVAL;
    if (result != RP_OK)
        return result;
    struct member *member = &pool->member;
    struct lane_thread *thread = pool_enter(pool);
    rp_family_heed_token(member);
    if ((lane_flags(&member->lane) & LANE_CLOSED) && !rp_ctx_any(ctx_innermost(), is_in, member) &&
        !rp_drain_accepts_caller(member)) {
        result = RP_ECLOSED;
    } else {
        rp_ctx ctx;
        uint64_t tag = ctx_current_tag();
        rp_ctx_open(&ctx, member->sched, member);
        ctx.tag = tag;
        ctx.deque_hint = workers_alive(member->sched);
        if (!rp_ctx_try(&ctx, fn, arg, &result))
            result = RP_EPANIC;
        free(rp_ctx_end_attempt(&ctx));
        ctx_close(&ctx);
    }
    rp_pool_leave_after_callbacks(pool, thread);
    return result;
}

int rp_parallel_for(rp_pool *pool, size_t count, size_t grain, rp_range_fn fn, void *arg)
{
    int result = fn ? pool_check(pool) : RP_EINVAL;
    if (result != RP_OK)
        return result;
    struct loop_request request = {count, grain, fn, arg};
    rp_ctx *ctx = ctx_innermost();
    bool is_in_attempt = ctx && ctx->member == &pool->member && !ctx->in_callback;
    return is_in_attempt ? rp_loop_run(ctx, &request) : rp_pool_call(pool, rp_loop_run, &request);
}
