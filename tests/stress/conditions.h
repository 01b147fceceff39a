/*
 * Rare conditions, made common. The linker routes the program's calls for the time and to the kernel through
 * conditions.c, and the ring is compiled once more with this header in front, so that its counters start
 * where the test says. Nothing else here knows the library's internals.
 */
#ifndef TESTS_STRESS_CONDITIONS_H
#define TESTS_STRESS_CONDITIONS_H

#include <stdbool.h>
#include <stdint.h>

/* Each returns false for a name that it does not know. */
bool choose_membarrier(const char *name);
bool choose_wrap(const char *name);

/* A taker calls membarrier to give up on a stalled submitter, so these show that the stalls had effect. */
uint64_t membarriers_made(void);
uint64_t membarriers_refused(void);

/* Sets how far the program's clock is ahead of the real one. */
void set_clock_ahead(int64_t ns);

/* While this is on, timed sleeps wake early, as a futex may, and so notice that the clock has jumped. */
void set_light_sleep(bool on);

uint64_t first_ticket(uint64_t slots);
uint64_t first_count(void);
#define RP_RING_FIRST_TICKET(slots) first_ticket(slots)
#define RP_RING_FIRST_COUNT first_count()

#endif
