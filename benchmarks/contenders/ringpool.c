/* ringpool with default settings, or unordered. It is also built against the baseline's headers. */
#include "ringpool_common.h"

#include <string.h>

rp_pool *contender_pool;

void contender_start(unsigned workers, size_t capacity, const char *variant)
{
    contender_pool =
        create_pool((rp_config){.workers = workers, .capacity = capacity}, strcmp(variant, "unordered") == 0);
}

void contender_submit(void *arg)
{
    check(rp_submit(contender_pool, run_job, arg));
}

void contender_stop(void)
{
    rp_pool_destroy(contender_pool);
}
