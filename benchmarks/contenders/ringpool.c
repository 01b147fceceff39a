/* ringpool with default settings. It uses only the plain calls, so it links with any older build too. */
#include "ringpool_common.h"

static rp_pool *pool;

void contender_start(unsigned workers, size_t capacity, const char *variant)
{
    (void)variant;
    check(rp_pool_create(&pool, &(rp_config){.workers = workers, .capacity = capacity}));
}

void contender_submit(void *arg)
{
    check(rp_submit(pool, run_job, arg));
}

void contender_stop(void)
{
    rp_pool_destroy(pool);
}
