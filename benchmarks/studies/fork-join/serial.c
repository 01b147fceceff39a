/* No library: one thread does everything. */
#include "split.h"

void split_start(unsigned threads)
{
    (void)threads;
}

/* With inlining, the compiler would merge equal calls, and make far fewer than there are joins. */
__attribute__((noinline)) int64_t split_fib(int64_t n)
{
    return n < 2 ? n : split_fib(n - 1) + split_fib(n - 2);
}

void split_loop(size_t count, bool even, range_fn fn, void *arg)
{
    (void)even;
    fn(NULL, arg, 0, count);
}

void split_enter(part_fn fn, void *arg)
{
    fn(NULL, arg);
}

void split_join(struct rp_ctx *ctx, part_fn fn, struct span *left, struct span *right)
{
    fn(ctx, left);
    fn(ctx, right);
}
