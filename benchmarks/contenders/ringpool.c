/* ringpool with default settings, unordered, or in another idle mode. It is also built against the baseline's
 * headers. */
#include "ringpool_common.h"

#include <string.h>

rp_pool *contender_pool;

void contender_start(unsigned workers, size_t capacity, const char *variant)
{
    rp_config config = {.workers = workers, .capacity = capacity};
#ifndef BENCH_BASELINE
    if (strcmp(variant, "low-latency") == 0)
        config.idle = RP_IDLE_LOW_LATENCY;
    if (strcmp(variant, "low-cpu") == 0)
        config.idle = RP_IDLE_LOW_CPU;
#endif
    contender_pool = create_pool(config, strcmp(variant, "unordered") == 0);
}

void contender_submit(void *arg)
{
    check(rp_submit(contender_pool, run_job, arg));
}

void contender_stop(void)
{
    rp_pool_destroy(contender_pool);
}
