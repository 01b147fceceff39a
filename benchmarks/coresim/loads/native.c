/* The calls of sim.h on the real machine, to hold the model against it. */
#include "harness.h"
#include "sim.h"

enum {
    DURATION_FACTOR = 150, /* a run of a quarter of a second outlasts most interruptions */
    TRIAL_STEPS = 200000,  /* a fraction of a millisecond */
    TRIALS = 20,           /* the quickest counts, since an interruption can only lengthen one */
};

static double steps_per_ns = 1;

void sim_work(int64_t ns)
{
    /* Each step needs the one before, from call to call too, so that jobs cannot overlap in the pipeline. */
    static _Thread_local uint64_t chain;
    uint64_t x = chain;
    for (int64_t i = (int64_t)((double)ns * steps_per_ns); i > 0; i--) {
        x = x * 6364136223846793005U + 1;
        __asm__ volatile("" : "+r"(x));
    }
    chain = x;
}

__attribute__((constructor)) static void calibrate(void)
{
    int64_t quickest = INT64_MAX;
    for (int trial = 0; trial < TRIALS; trial++) {
        int64_t begin = now_ns();
        sim_work(TRIAL_STEPS);
        int64_t took = now_ns() - begin;
        quickest = took < quickest ? took : quickest;
    }
    steps_per_ns = TRIAL_STEPS / (double)quickest;
}

int sim_duration_factor(void)
{
    return DURATION_FACTOR;
}

void sim_start_counting(void)
{
}

struct sim_counts sim_read_counts(void)
{
    return (struct sim_counts){0};
}

void sim_print_profile(void)
{
}
