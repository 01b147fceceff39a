#include "pretend.h"

#include "pool/pool.h"

void pretend_jobs_wait(rp_pool *pool, int64_t change)
{
    fetch_add(&pool->member.lane.shards->ring.tail, (uint64_t)change * CURSOR_COUNT_ONE);
}
