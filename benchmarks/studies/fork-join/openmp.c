/* OpenMP, with the compiler's own runtime. A join makes a task of one side only, and runs the other itself.
 */
#include "split.h"

enum {
    UNEVEN_RANGES_PER_THREAD = 128 /* the last range is then under 2% of a thread's work */
};

static unsigned thread_count;

void split_start(unsigned threads)
{
    thread_count = threads;
}

static int64_t fib(int64_t n)
{
    if (n < 2)
        return n;
    int64_t left;
#pragma omp task shared(left)
    left = fib(n - 1);
    int64_t right = fib(n - 2);
#pragma omp taskwait
    return left + right;
}

static int replace_by_fib(struct rp_ctx *ctx, void *n)
{
    (void)ctx;
    *(int64_t *)n = fib(*(int64_t *)n);
    return 0;
}

int64_t split_fib(int64_t n)
{
    split_enter(replace_by_fib, &n);
    return n;
}

void split_loop(size_t count, bool even, range_fn fn, void *arg)
{
    size_t ranges = (size_t)thread_count * (even ? 1 : UNEVEN_RANGES_PER_THREAD);
    if (even) {
#pragma omp parallel for schedule(static) num_threads(thread_count)
        for (size_t i = 0; i < ranges; i++)
            fn(NULL, arg, count * i / ranges, count * (i + 1) / ranges);
        return;
    }
#pragma omp parallel for schedule(dynamic) num_threads(thread_count)
    for (size_t i = 0; i < ranges; i++)
        fn(NULL, arg, count * i / ranges, count * (i + 1) / ranges);
}

void split_enter(part_fn fn, void *arg)
{
#pragma omp parallel num_threads(thread_count)
#pragma omp single
    fn(NULL, arg);
}

/* A thread in a taskwait may run only its own children, so it is quicker to wait once, in split_enter(). */
void split_join(struct rp_ctx *ctx, part_fn fn, struct span *left, struct span *right)
{
    struct span copy = *left;
#pragma omp task firstprivate(copy)
    fn(ctx, &copy);
    fn(ctx, right);
}
