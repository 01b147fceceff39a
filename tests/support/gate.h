/*
 * Ordering events in tests. A tally is a counter that threads can wait for; a gate is one that counts to one.
 * Both start as all zeros and need no clean-up, and a waiter may free one as soon as its wait returns. What
 * a thread did before it added or opened is visible after the wait. A wait dies after PATIENCE_MS.
 */
#ifndef TESTS_SUPPORT_GATE_H
#define TESTS_SUPPORT_GATE_H

#include <stdatomic.h>

struct tally {
    atomic_uint word; /* twice the count, plus one if a thread has ever slept on it */
};

/* Adds one and returns the new count. Async-signal-safe. */
unsigned tally_add(struct tally *tally);
unsigned tally_count(const struct tally *tally);

/* Waits until the count is at least this. */
#define tally_await(tally, count) tally_await_at(tally, count, __FILE__, __LINE__)
void tally_await_at(struct tally *tally, unsigned count, const char *file, int line);

struct gate {
    struct tally openings;
};

/* A gate stays open. */
#define gate_open(gate) ((void)tally_add(&(gate)->openings))
#define gate_is_open(gate) (tally_count(&(gate)->openings) > 0)
#define gate_wait(gate) tally_await(&(gate)->openings, 1)

#endif
