/* The memory that an idle pool keeps after use, including the stack pages that its threads have touched. */
#include "harness.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    BURST = 256 /* jobs in flight at most, so that an unbounded pool is not charged for a backlog */
};

void measure_memory(const struct run *run)
{
    job_configure(run, NULL);
    anonymous_bytes(); /* the first call sets up stdio's own memory */
    int64_t before = anonymous_bytes();
    start_pool(run);
    for (int64_t number = 1; number <= run->jobs; number++) {
        contender_submit(job_arg(0, number));
        if (number % BURST == 0 || number == run->jobs) {
            contender_flush();
            job_await(number);
        }
    }
    int64_t after = anonymous_bytes();
    contender_stop();
    job_verify(&run->jobs, 1);
    printf("{\"jobs\": %" PRId64 ", \"bytes\": %" PRId64 "}\n", run->jobs, after - before);
}
