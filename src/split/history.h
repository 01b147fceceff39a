/*
 * What a thread's latest loops cost, which is how it knows that the next one is too short to repay a wake.
 * That is only a forecast, since a function's cost depends on its data.
 */
#ifndef RP_SPLIT_HISTORY_H
#define RP_SPLIT_HISTORY_H

#include <ringpool/forkjoin.h>

#include <stdbool.h>
#include <stdint.h>

enum {
    /* A wake takes some 10 µs of the waker's time, and 30 µs pass until the sleeper runs. */
    WORTH_A_WAKE_NS = 50000,
    WORTH_A_THREAD_NS = 2000, /* the cache misses of joining a loop and leaving it take about half of this */
    BURST_GAP_NS = 10000,     /* a worker that has helped with one loop is still searching this much later */
    REMEMBERED_LOOPS = 14     /* functions; with the other fields, they fill four cache lines */
};

/* Zero is a history with no loops. */
struct loop_history {
    int64_t burst_began, burst_ended; /* of the latest loops that came in a burst and were worth sharing */
    uint64_t loops_added;
    struct loop_cost {
        rp_range_fn fn;
        double index_ns;
    } costs[REMEMBERED_LOOPS];
};

struct forecast {
    int64_t work_ns; /* on one thread; NEVER if the function is not known */
    bool repays_wake;
};

static inline bool is_worth_sharing(int64_t work_ns)
{
    return work_ns / WORTH_A_THREAD_NS > 1;
}

/* Call as a loop begins. Workers stay awake between loops that are at most `burst_gap_ns` apart. */
struct forecast rp_history_forecast(struct loop_history *history, rp_range_fn fn, size_t count, int64_t now,
                                    int64_t burst_gap_ns);

/* Call once it has succeeded, with how long one thread would have taken. */
void rp_history_note(struct loop_history *history, rp_range_fn fn, size_t count, double work_ns, int64_t now);

#endif
