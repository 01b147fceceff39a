#include "family/arrivals.h"

#include "sync/words.h"

enum {
    GAPS_IN_MEAN = 8,  /* the weight of a new gap is one in this many */
    GAPS_EXPECTED = 4, /* at random, one gap in fifty is more than this many times the mean */
    NAP_NS = 3000,     /* the least that is asked for; the kernel adds its slack */
    TURN_NS = 53000,   /* between the ends of naps: that, and the usual 50 us of slack */
    FLOOD_NS =
        4000000 /* the nap that follows wastes about 2% of this, if the pool is still under a backlog */
};

static int64_t mean_gap(const struct arrivals *arrivals)
{
    return LONGEST_GAP_NS - (int64_t)load_relaxed(&arrivals->closeness);
}

void rp_arrivals_note_work(struct arrivals *arrivals, uint64_t gaps)
{
    int64_t now = rp_sys_now(), mean = mean_gap(arrivals);
    int64_t gap = MAX(now - (int64_t)load_relaxed(&arrivals->busy_at), 0) / (int64_t)gaps;
    mean += (MIN(gap, LONGEST_GAP_NS) - mean) / GAPS_IN_MEAN;
    store_relaxed(&arrivals->closeness, (uint64_t)(LONGEST_GAP_NS - mean));
    store_relaxed(&arrivals->busy_at, (uint64_t)now);
}

int64_t rp_arrivals_expects_until(const struct arrivals *arrivals, int64_t most_gap_ns)
{
    return mean_gap(arrivals) < most_gap_ns
               ? (int64_t)load_relaxed(&arrivals->busy_at) + GAPS_EXPECTED * most_gap_ns
               : 0;
}

void rp_arrivals_note_full(struct arrivals *arrivals)
{
    int64_t now = rp_sys_now();
    if ((int64_t)load_relaxed(&arrivals->flooded_until) - now < FLOOD_NS / 2 &&
        (int64_t)exchange(&arrivals->flooded_until, (uint64_t)(now + FLOOD_NS)) <= now)
        rp_eventcount_notify(&arrivals->nappers);
}

bool rp_arrivals_is_flooded(void *arg)
{
    const struct arrivals *arrivals = arg;
    return !has_passed(load_time(&arrivals->flooded_until));
}

void rp_arrivals_nap(struct arrivals *arrivals, int64_t deadline)
{
    int64_t now = rp_sys_now(), turn = (int64_t)load_relaxed(&arrivals->nap_ends_at) + TURN_NS;
    int64_t until = MIN(MAX(turn, now + NAP_NS), now + NAP_NS + TURN_NS);
    store_relaxed(&arrivals->nap_ends_at, (uint64_t)until);
    rp_eventcount_wait(&arrivals->nappers, rp_arrivals_is_flooded, arrivals, MIN(until, deadline));
}
