/* A short tour that uses no names, and so needs no liburcu at run time. */
#include "tour.h"

#include <ringpool/ringpool.h>

enum {
    JOBS = 100
};

static int mark(rp_ctx *ctx, void *cell)
{
    (void)ctx;
    ++*(int *)cell;
    return 0;
}

void tour(void)
{
    int cells[JOBS] = {0};
    rp_pool *pool;
    CHECK(rp_pool_create(&pool, &(rp_config){.workers = 2, .capacity = 8}) == RP_OK);
    for (int i = 0; i < JOBS; i += 2) {
        CHECK(rp_submit(pool, mark, &cells[i]) == RP_OK);
        rp_job delayed = {.fn = mark, .arg = &cells[i + 1], .not_before = rp_in_ms(1)};
        CHECK(rp_submit_job(pool, &delayed, RP_FOREVER) == RP_OK);
    }
    CHECK(rp_pool_wait(pool, rp_in_ms(60000)) == RP_OK);
    rp_pool_destroy(pool);
    for (int i = 0; i < JOBS; i++)
        CHECK(cells[i] == 1);
}
