/* What a contender gives the fork-join study. The main thread makes every call that is not inside a part. */
#ifndef STUDY_SPLIT_H
#define STUDY_SPLIT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Only ringpool has a context, and the others pass NULL. Every function returns 0. */
struct rp_ctx;
typedef int (*part_fn)(struct rp_ctx *ctx, void *arg);
typedef int (*range_fn)(struct rp_ctx *ctx, void *arg, size_t begin, size_t end);

/* This many threads are to work on a split, counting the caller if it takes part. */
void split_start(unsigned threads);

/* The nth Fibonacci number, with a join at every level. Each contender writes it in its own way, so that its
 * join can be inlined. */
int64_t split_fib(int64_t n);

/* Covers [0, count). `even` says that all indexes cost the same, for contenders that have to be told. */
void split_loop(size_t count, bool even, range_fn fn, void *arg);

/* Runs a function that may call split_join(), and waits for all its parts. */
void split_enter(part_fn fn, void *arg);

struct span {
    uint32_t *begin, *end;
};

/* Runs `fn` on both spans, perhaps at once. A contender that copies a span need not wait for its part. */
void split_join(struct rp_ctx *ctx, part_fn fn, struct span *left, struct span *right);

#ifdef __cplusplus
}
#endif

#endif
