/* Random operation sequences. One seed is one sequence of each sort: `--seed N --count 1` replays it. */
#include "sequences.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

enum {
    JOB_OPERATIONS = 300,
    QUEUE_OPERATIONS = 100,
    WORKER_OPERATIONS = 40,
    SEEDS_PER_WORKER_SEQUENCE = 5 /* those wait for other threads, and take far longer */
};

static atomic_int_fast64_t clock_ahead;

void set_clock_ahead(int64_t ns)
{
    clock_ahead = ns;
}

int64_t __real_rp_sys_now(void), __wrap_rp_sys_now(void);
bool __wrap_rp_sys_futex_wait(void *futex, uint64_t seen, int64_t deadline);
__typeof__(__wrap_rp_sys_futex_wait) __real_rp_sys_futex_wait;

int64_t __wrap_rp_sys_now(void)
{
    return __real_rp_sys_now() + clock_ahead;
}

bool __wrap_rp_sys_futex_wait(void *futex, uint64_t seen, int64_t deadline)
{
    return __real_rp_sys_futex_wait(futex, seen, deadline == INT64_MAX ? deadline : deadline - clock_ahead);
}

int main(int argc, char **argv)
{
    struct options options = harness_start(argc, argv, "seeds", 1000);
    uint64_t sequences = 0, operations = 0;
    for (uint64_t seed = options.seed; seed - options.seed < options.count; seed++) {
        begin_case("replay with: --seed %" PRIu64 " --count 1", seed);
        seed_random(seed);
        play_jobs(JOB_OPERATIONS);
        seed_random(seed);
        play_queue(QUEUE_OPERATIONS);
        bool with_workers = seed % SEEDS_PER_WORKER_SEQUENCE == 0;
        if (with_workers)
            play_workers(WORKER_OPERATIONS);
        sequences += 2 + with_workers;
        operations += JOB_OPERATIONS + QUEUE_OPERATIONS + with_workers * WORKER_OPERATIONS;
    }
    printf("sequences: %" PRIu64 " sequences, %" PRIu64 " operations, all as the models say\n", sequences,
           operations);
    return 0;
}
