/* Random operation sequences. One seed is one sequence of each sort: `--seed N --count 1` replays it. */
#include "sequences.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    QUEUE_OPERATIONS = 100,

    SEEDS_PER_WORKER_SEQUENCE = 5 /* those wait for other threads, and take far longer */
};

int main(int argc, char **argv)
{
    struct options options = harness_start(argc, argv, "seeds", 1000);
    int64_t start = now_ns();
    uint64_t sequences = 0, operations = 0;
    for (uint64_t seed = options.seed;
         seed - options.seed < options.count && !is_out_of_time(&options, start); seed++) {
        begin_case("replay with: --seed %" PRIu64 " --count 1", seed);
        seed_random(seed);
        play_jobs(JOB_OPERATIONS);
        seed_random(seed);
        play_later(JOB_OPERATIONS);
        seed_random(seed);
        play_queue(QUEUE_OPERATIONS);
        bool with_workers = seed % SEEDS_PER_WORKER_SEQUENCE == 0;
        seed_random(seed);
        if (with_workers)
            play_workers(WORKER_OPERATIONS);
        sequences += 3 + with_workers;
        operations += 2 * JOB_OPERATIONS + QUEUE_OPERATIONS + with_workers * WORKER_OPERATIONS;
    }
    printf("sequences: %" PRIu64 " sequences, %" PRIu64 " operations, all as the models say\n", sequences,
           operations);
    return 0;
}
