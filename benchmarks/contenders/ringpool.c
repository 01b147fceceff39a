/* ringpool with default settings, or unordered. It uses only the plain calls, so any older build links. */
#include "ringpool_common.h"

#include <string.h>

static rp_pool *pool;

void contender_start(unsigned workers, size_t capacity, const char *variant)
{
    rp_config config = {
        .workers = workers, .capacity = capacity, .unordered = strcmp(variant, "unordered") == 0};
    check(rp_pool_create(&pool, &config));
}

void contender_submit(void *arg)
{
    check(rp_submit(pool, run_job, arg));
}

void contender_stop(void)
{
    rp_pool_destroy(pool);
}
