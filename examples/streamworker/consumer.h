/*
 * The pattern: a consumer group in front of a pool.
 *
 *     main thread:  read or claim, as many as there is room for --submit by key--> pool
 *     worker:       handle, with retries; then `done` --submit--> acknowledger
 *     acknowledger: a dead letter for each message that failed, then one XACK for all that have gathered
 *
 * A message stays pending at the broker until it is acknowledged, so a crash loses nothing. The main thread
 * renews the lease on the messages that it holds, and claims those whose lease nobody has renewed.
 */
#ifndef STREAMWORKER_CONSUMER_H
#define STREAMWORKER_CONSUMER_H

#include "broker.h"

#include <signal.h>

struct settings {
    struct broker broker; /* not connected; each connection starts as a copy */
    const char *name, *dead_stream;
    char *const *command;
    long workers, capacity, attempts, deliveries;
    long backoff_ms, timeout_ms, lease_ms, drain_ms;
};

/* Consumes until `*stop` is set or the command proves broken, drains, and returns the exit status. */
int consume(const struct settings *wanted, const volatile sig_atomic_t *stop);

#endif
