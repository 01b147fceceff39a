/* What a machine with weak memory remembers of each eight bytes that a run has touched. */
#ifndef MODEL_SHADOW_H
#define MODEL_SHADOW_H

#include "explorer/machine.h"

enum {
    STORES_KEPT = 4,  /* a load can be this many stores behind, less one */
    ACCESSES_KEPT = 8 /* beyond this some are forgotten, which can hide a race but not invent one */
};

/* Flags. With neither, it is a plain read. */
enum access_kind {
    WRITES = 1,
    ATOMIC = 2
};

struct shadow {
    uintptr_t address;

    /* The last few accesses that no later one stands in for. */
    unsigned access_count;
    struct access {
        const void *code;
        int32_t epoch;
        uint8_t thread, kind, bytes; /* the last has a bit for each byte */
    } accesses[ACCESSES_KEPT];

    /* The word's stores since it was last written as plain memory. Store n is at n % STORES_KEPT. The newest
     * one's value is also in the word itself. */
    unsigned store_count;
    uint8_t stale_loads[MOST_THREADS]; /* in a row */
    struct store {
        uint64_t value;
        struct clock first_seen; /* the epoch in which each thread first wrote or read it, or 0 */
        struct knowledge released;
    } stores[STORES_KEPT];
};

/* Fails the run if this access races with an earlier one. `code` is where it was made. */
struct shadow *shadow_access(uintptr_t address, uint8_t bytes, unsigned kind, const void *code);

#endif
