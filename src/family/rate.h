/* A token bucket. Not locked. */
#ifndef RP_FAMILY_RATE_H
#define RP_FAMILY_RATE_H

#include <stdbool.h>
#include <stdint.h>

/* Zero is no limit. */
struct rate {
    double per_ns, burst;
    double tokens; /* below 0 while one has been promised ahead of its time */
    int64_t counted_at;
};

static inline bool rate_is_set(const struct rate *rate)
{
    return rate->per_ns > 0;
}

/* A `burst` of 0 is the default. A bucket that had no limit starts full. Any other keeps what it has, up to
 * the new burst. */
void rp_rate_set(struct rate *rate, double per_second, unsigned burst, int64_t now);

/* Returns 0 if a token can be taken, or else when to ask again. */
int64_t rp_rate_ask(struct rate *rate, int64_t now);

/* Takes a token after such a 0. Returns when it may be used, which is at most a short spin away. */
int64_t rp_rate_take(struct rate *rate, int64_t now);

/* Takes up to `most` tokens that are there already, and returns how many. */
uint64_t rp_rate_take_more(struct rate *rate, uint64_t most, int64_t now);

/* Returns tokens that were not used. */
void rp_rate_refund(struct rate *rate, uint64_t tokens);

#endif
