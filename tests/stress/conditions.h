/*
 * Rare conditions, made common. The linker routes a few of the library's calls through conditions.c, and the
 * ring is compiled once more with this header in front, so that its counters start where the test says.
 */
#ifndef TESTS_STRESS_CONDITIONS_H
#define TESTS_STRESS_CONDITIONS_H

#include <stdbool.h>
#include <stdint.h>

/* Each returns false for a name that it does not know. */
bool choose_membarrier(const char *name);
bool choose_wrap(const char *name);

/* How many submitters came back to find that a taker had abandoned their ticket. */
uint64_t tickets_abandoned(void);

/* How many membarrier calls were refused. */
uint64_t membarriers_refused(void);

uint64_t first_ticket(uint64_t slots);
uint64_t first_count(void);
#define RP_RING_FIRST_TICKET(slots) first_ticket(slots)
#define RP_RING_FIRST_COUNT first_count()

#endif
