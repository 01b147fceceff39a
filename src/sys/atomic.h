/*
 * The one seam for shared memory. Every word that threads share without a lock is a `word`, and is touched
 * only through these functions.
 *
 * Loads and stores have the ordering in their name. Every read-modify-write is a full fence, whether or not
 * it succeeds: the handshakes rely on "RMW, then load" never being reordered.
 *
 * An acquire or release orders other accesses against that one load or store only, as in C11. It is no fence.
 *
 * The operations come from ConcurrencyKit on x86. They come from the compiler on Arm, where ConcurrencyKit
 * would build each from full barriers, and under ThreadSanitizer, which cannot see assembly. A test build
 * may name its own header in RP_ATOMIC_HEADER.
 */
#ifndef RP_SYS_ATOMIC_H
#define RP_SYS_ATOMIC_H

#include "sys/compiler.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t bits;
} word;

/* R3 in ring/ring.h needs a store to reach all other processors at once, which POWER does not promise. */
#if !defined(__LP64__) || !(defined(__x86_64__) || defined(__aarch64__))
#error "ringpool needs 64-bit x86 or Arm"
#endif

#if defined(RP_ATOMIC_HEADER)
#include RP_ATOMIC_HEADER
#elif defined(__aarch64__) || defined(BUILT_WITH_TSAN) || defined(__clang_analyzer__)
#include "sys/atomic_builtin.h"
#else
#include "sys/atomic_ck.h"
#endif

/* Macros, so that a test build can tell their uses apart. */
#define load_pointer_acquire(from) ((void *)(uintptr_t)load_acquire(from))
#define store_pointer_release(to, pointer) store_release(to, (uintptr_t)(pointer))

/* For a word that only the calling thread writes. Each is a load and then a store, and is no fence. */
#ifndef own_add_release
#define own_add_relaxed(to, amount) store_relaxed(to, load_relaxed(to) + (amount))
#define own_add_release(to, amount) store_release(to, load_relaxed(to) + (amount))
#endif

static inline uint64_t fetch_sub(word *target, uint64_t amount)
{
    return fetch_add(target, 0 - amount);
}

#endif
