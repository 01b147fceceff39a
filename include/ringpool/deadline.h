/*
 * Deadlines. A timed call tries once even if its deadline has passed, never times out early, and ignores
 * signals and changes to the wall clock.
 *
 *     rp_deadline deadline = rp_in_ms(250);
 *     rp_group_wait(first, deadline);
 *     rp_group_wait(second, deadline); // both waits share the 250 ms
 */
#ifndef RINGPOOL_DEADLINE_H
#define RINGPOOL_DEADLINE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An absolute time in nanoseconds on CLOCK_MONOTONIC. All zero means none. */
typedef struct rp_deadline {
    int64_t ns;
} rp_deadline;

/* RP_FOREVER is no deadline. RP_NO_WAIT means "do not block". */
#ifdef __cplusplus
#define RP_FOREVER (rp_deadline{0})
#define RP_NO_WAIT (rp_deadline{-1})
#else
#define RP_FOREVER ((rp_deadline){0})
#define RP_NO_WAIT ((rp_deadline){-1})
#endif

/* A deadline this far from now. Both saturate; an argument <= 0 gives a time already past. */
rp_deadline rp_in_ms(int64_t ms);
rp_deadline rp_in_ns(int64_t ns);

/* The time left, as poll() wants it: rounded up, at most INT_MAX, 0 if past and -1 for none. */
int rp_remaining_ms(rp_deadline deadline);

#ifdef __cplusplus
}
#endif

#endif
