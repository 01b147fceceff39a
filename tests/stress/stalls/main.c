/* The sequences for pools, on a library whose threads stall at random; see stall.h. */
#include "sequences/sequences.h"

#include <inttypes.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    struct options options = harness_start(argc, argv, "seeds", 100);
    int64_t start = now_ns();
    uint64_t played = 0;
    for (; played < options.count && !is_out_of_time(&options, start); played++) {
        begin_case("the same operations again: --seed %" PRIu64 " --count 1", options.seed + played);
        seed_random(options.seed + played);
        play_jobs(JOB_OPERATIONS);
        seed_random(options.seed + played);
        play_later(JOB_OPERATIONS);
        seed_random(options.seed + played);
        play_workers(WORKER_OPERATIONS);
    }
    printf("stalls: %" PRIu64 " sequences, all as the models say\n", 3 * played);
    return 0;
}
