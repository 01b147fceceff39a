#include "split/history.h"

#include "sys/clock.h"
#include "sys/compiler.h"

static struct loop_cost *find_cost(struct loop_history *history, rp_range_fn fn)
{
    for (size_t i = 0; i < REMEMBERED_LOOPS; i++)
        if (history->costs[i].fn == fn)
            return &history->costs[i];
    return NULL;
}

static int64_t work_at(const struct loop_cost *cost, size_t count)
{
    return cost ? (int64_t)MIN(cost->index_ns * (double)count, (double)NS_PER_S) : NEVER;
}

struct forecast rp_history_forecast(struct loop_history *history, rp_range_fn fn, size_t count, int64_t now,
                                    int64_t burst_gap_ns)
{
    int64_t work_ns = work_at(find_cost(history, fn), count);
    if (!is_worth_sharing(work_ns))
        return (struct forecast){work_ns, false};
    /* One wake serves a whole burst of loops, and one that has lasted a while will probably go on. */
    if (now - history->burst_ended > burst_gap_ns)
        history->burst_began = now;
    return (struct forecast){work_ns, MAX(work_ns, now - history->burst_began) > WORTH_A_WAKE_NS};
}

void rp_history_note(struct loop_history *history, rp_range_fn fn, size_t count, double work_ns, int64_t now)
{
    struct loop_cost *cost = find_cost(history, fn);
    if (is_worth_sharing(work_at(cost, count)))
        history->burst_ended = now;
    if (!cost) {
        cost = &history->costs[history->loops_added++ % REMEMBERED_LOOPS];
        *cost = (struct loop_cost){fn, 0};
    }
    /* It rises at once but falls by at most half, since a missing wake can cost more than a needless one. */
    cost->index_ns = MAX(work_ns / (double)count, cost->index_ns / 2);
}
