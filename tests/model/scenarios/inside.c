#include "scenarios/inside.h"

#include "pool/pool.h"

struct arrivals *arrivals_of(rp_pool *pool)
{
    return &pool->member.sched->arrivals;
}

uint64_t searchers_of(rp_pool *pool)
{
    return idle_searchers(&pool->member.sched->idle);
}
