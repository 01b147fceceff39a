/*
 * Random schedules, after the PCT of Burckhardt and others: the runnable thread of highest priority runs, and
 * now and then drops below all the rest. Here the drops come at a rate that each seed draws, not at a fixed
 * number of points, since a run's length is not known beforehand.
 */
#include "explorer/machine.h"

#include <inttypes.h>

static uint64_t seed, state;
static int64_t priorities[MOST_THREADS], lowest_priority;

/* Each event has one chance in this many. All are powers of two. */
static struct odds {
    uint32_t drop, inject, freeze, fresh;
} odds;

/* Most steps are loads in loops, so half the seeds drop a thread only on either side of a write. */
static bool drops_at_writes;

/* Vigna's SplitMix64. */
static uint32_t draw(void)
{
    uint64_t bits = state += UINT64_C(0x9E3779B97F4A7C15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94D049BB133111EB);
    return (uint32_t)(bits >> 32);
}

static bool happens(uint32_t one_in)
{
    return (draw() & (one_in - 1)) == 0;
}

static uint32_t power_of_two(unsigned least, unsigned most)
{
    return BIT(least + draw() % (most - least + 1));
}

static unsigned any_of(uint32_t options)
{
    for (uint32_t skipped = draw() % (uint32_t)__builtin_popcount(options); skipped > 0; skipped--)
        options &= options - 1;
    return LOWEST(options);
}

static unsigned foremost(uint32_t threads)
{
    unsigned best = LOWEST(threads);
    for (; threads; threads &= threads - 1)
        if (priorities[LOWEST(threads)] > priorities[best])
            best = LOWEST(threads);
    return best;
}

static unsigned interruption(uint32_t options)
{
    uint32_t injections = options >> TIME_OUT << TIME_OUT;
    if (injections && happens(odds.inject))
        return any_of(injections);
    if ((!drops_at_writes || run.steps <= run.last_write + 1) && happens(odds.drop))
        priorities[run.thread] = --lowest_priority;
    unsigned next = foremost((options ^ injections) >> PREEMPT | BIT(run.thread));
    return next == run.thread ? CARRY_ON : PREEMPT + next;
}

static unsigned answer(enum question question, uint32_t options)
{
    switch (question) {
    case ASK_INTERRUPT:
    case ASK_INTERRUPT_IDLY:
        return interruption(options);
    case ASK_SUCCESSOR:
        return foremost(options);
    case ASK_FREEZE:
    case ASK_FREEZE_IDLY:
        return happens(odds.freeze);
    case ASK_STORE:
        if (happens(odds.fresh))
            return (unsigned)__builtin_popcount(options) - 1;
        return happens(2) ? 0 : any_of(options);
    default:
        return any_of(options);
    }
}

static void print_schedule(FILE *to)
{
    fprintf(to, "%" PRIu64, seed);
}

void search_randomly(uint64_t first_seed, uint64_t count)
{
    static const struct strategy strategy = {answer, print_schedule};
    for (seed = first_seed; seed - first_seed < count; seed++) {
        state = seed;
        drops_at_writes = happens(2);
        odds.drop = drops_at_writes ? power_of_two(2, 6) : power_of_two(3, 8);
        odds.inject = power_of_two(5, 12);
        odds.freeze = power_of_two(3, 8);
        odds.fresh = power_of_two(1, 2);
        lowest_priority = 0;
        for (unsigned thread = 0; thread < MOST_THREADS; thread++)
            priorities[thread] = draw();
        run_once(&strategy);
    }
}
