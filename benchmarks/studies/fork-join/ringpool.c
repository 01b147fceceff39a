/* ringpool: the calling thread takes part, through rp_pool_call, and the pool chooses each loop's grain. */
#include "pools.h"
#include "split.h"

#ifndef IDLE_MODE
#define IDLE_MODE RP_IDLE_BALANCED
#endif

static rp_pool *pool;

void split_start(unsigned threads)
{
    pool = make_pool(threads > 1 ? (rp_config){.workers = threads - 1, .idle = IDLE_MODE}
                                 : (rp_config){.caller_driven = true});
}

/* The argument is replaced by its Fibonacci number. */
static int fib(rp_ctx *ctx, void *arg)
{
    int64_t *n = arg;
    if (*n < 2)
        return 0;
    int64_t left = *n - 1, right = *n - 2;
    int result = rp_join(ctx, fib, &left, fib, &right);
    *n = left + right;
    return result;
}

int64_t split_fib(int64_t n)
{
    split_enter(fib, &n);
    return n;
}

void split_loop(size_t count, bool even, range_fn fn, void *arg)
{
    (void)even;
    check(rp_parallel_for(pool, count, 0, fn, arg));
}

void split_enter(part_fn fn, void *arg)
{
    check(rp_pool_call(pool, fn, arg));
}

void split_join(rp_ctx *ctx, part_fn fn, struct span *left, struct span *right)
{
    check(rp_join(ctx, fn, left, fn, right));
}
