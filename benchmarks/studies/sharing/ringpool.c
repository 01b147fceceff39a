/* ringpool: bulk jobs go to the pool, and urgent ones to a child with a higher priority. */
#include "pools.h"
#include "priority.h"

static rp_pool *bulk, *urgent;

static int run(rp_ctx *ctx, void *sample)
{
    (void)ctx;
    if (sample)
        run_urgent(sample);
    else
        run_bulk();
    return 0;
}

void priority_start(unsigned workers, size_t capacity)
{
    bulk = make_pool((rp_config){.workers = workers, .capacity = capacity});
    urgent = make_pool((rp_config){.parent = bulk, .priority = 1});
}

void priority_submit_bulk(void)
{
    check(rp_submit(bulk, run, NULL));
}

void priority_submit_urgent(void *sample)
{
    check(rp_submit(urgent, run, sample));
}

void priority_stop(void)
{
    rp_pool_destroy(urgent);
    rp_pool_destroy(bulk);
}
