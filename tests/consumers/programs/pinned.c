/* A process that is confined to one CPU, as by taskset, pins a worker there. musl then counts only one CPU.
 */
#include "tour.h"

#include <ringpool/ringpool.h>

#include <sched.h>

static int note_cpu(rp_ctx *ctx, void *cpu)
{
    (void)ctx;
    *(int *)cpu = sched_getcpu();
    return 0;
}

void tour(void)
{
    cpu_set_t cpus;
    CHECK(sched_getaffinity(0, sizeof cpus, &cpus) == 0);
    unsigned last = CPU_SETSIZE - 1;
    while (!CPU_ISSET(last, &cpus))
        last--;
    CPU_ZERO(&cpus);
    CPU_SET(last, &cpus);
    CHECK(sched_setaffinity(0, sizeof cpus, &cpus) == 0);

    rp_pool *pool;
    int ran_on = -1;
    CHECK(rp_pool_create(&pool, &(rp_config){.cpus = &last, .cpu_count = 1}) == RP_OK);
    CHECK(rp_submit(pool, note_cpu, &ran_on) == RP_OK);
    rp_pool_destroy(pool);
    CHECK(ran_on == (int)last);
}
