#include "family/rate.h"

#include "sys/clock.h"
#include "sys/compiler.h"

enum {
    /* A bucket of one token cannot make up for a late wake, so that is asked for this much too early. It is
     * about what a timer's slack and two wakes take. */
    LEAD_NS = 150000,
    LEAD_BELOW_NS = 20000000, /* with longer periods, a late wake costs under a percent */
    GATHER_NS = 500000, /* a larger bucket waits for this many nanoseconds' tokens, to wake less often */
    DEFAULT_BURST_NS = 10000000 /* this long's tokens make up for a wake that is a few time slices late */
};

static void refill(struct rate *rate, int64_t now)
{
    if (now <= rate->counted_at)
        return;
    rate->tokens = MIN(rate->tokens + (double)(now - rate->counted_at) * rate->per_ns, rate->burst);
    rate->counted_at = now;
}

void rp_rate_set(struct rate *rate, double per_second, unsigned burst, int64_t now)
{
    bool was_set = rate_is_set(rate);
    refill(rate, now);
    /* The floor is one in the age of the universe, and keeps a tiny rate from rounding to no limit. */
    rate->per_ns = per_second > 0 ? MAX(per_second / NS_PER_S, 1e-27) : 0;
    rate->burst = burst ? burst : MAX(per_second / ((double)NS_PER_S / DEFAULT_BURST_NS), 1);
    rate->tokens = was_set ? MIN(rate->tokens, rate->burst) : rate->burst;
}

/* Rounds up, and stops short of NEVER. */
static int64_t time_of_tokens(const struct rate *rate, double tokens)
{
    double ns = (tokens - rate->tokens) / rate->per_ns;
    return ns <= 0 ? rate->counted_at : rate->counted_at + (int64_t)MIN(ns, (double)(NEVER / 2)) + 1;
}

int64_t rp_rate_ask(struct rate *rate, int64_t now)
{
    refill(rate, now);
    if (rate->tokens >= 1)
        return 0;
    if (rate->burst > 1)
        return time_of_tokens(rate, MAX(MIN(rate->burst / 2, GATHER_NS * rate->per_ns), 1));
    double period = 1 / rate->per_ns;
    int64_t lead = period < LEAD_BELOW_NS ? (int64_t)MIN(period / 2, LEAD_NS) : 0;
    int64_t at = time_of_tokens(rate, 1) - lead;
    return at <= now ? 0 : at;
}

int64_t rp_rate_take(struct rate *rate, int64_t now)
{
    refill(rate, now);
    int64_t at = time_of_tokens(rate, 1);
    rate->tokens--;
    return at;
}

uint64_t rp_rate_take_more(struct rate *rate, uint64_t most, int64_t now)
{
    refill(rate, now);
    uint64_t taken = (uint64_t)MIN(MAX(rate->tokens, 0), (double)most);
    rate->tokens -= (double)taken;
    return taken;
}

void rp_rate_refund(struct rate *rate, uint64_t tokens)
{
    rate->tokens = MIN(rate->tokens + (double)tokens, rate->burst);
}
