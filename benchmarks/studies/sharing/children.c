/* What child pools cost, and how well they share the workers. */
#include "pools.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define RATE_NS (150 * MS)

enum {
    SUBMITTERS = 2,
    WORKERS = 2,
    PRIORITIES = 4,
    IDLE_CHILDREN = 4000,
    ROUNDS_PER_CLOCK_READ = 256,
};

struct supply {
    rp_pool **pools;
    int count;
    int64_t stop_at;
    _Atomic int64_t rounds; /* a round gives each pool one job */
};

static void *supply_pools(void *arg)
{
    struct supply *supply = arg;
    int64_t rounds = 0;
    for (; rounds % ROUNDS_PER_CLOCK_READ != 0 || now_ns() < supply->stop_at; rounds++)
        for (int i = 0; i < supply->count; i++)
            check(rp_submit(supply->pools[i], do_nothing, NULL));
    supply->rounds += rounds;
    return NULL;
}

/* Reports and returns the rate of empty jobs through the pools in turn, and destroys them. */
static double measure_rate(rp_pool **pools, int count)
{
    int64_t begin = now_ns();
    struct supply supply = {pools, count, begin + RATE_NS, 0};
    join_team(start_team(SUBMITTERS, supply_pools, &supply));
    for (int i = 0; i < count; i++)
        check(rp_pool_wait(pools[i], PATIENCE));
    double rate = (double)(supply.rounds * count) * US / (double)(now_ns() - begin);
    for (int i = 0; i < count; i++)
        finish_pool(pools[i], supply.rounds);
    report("throughput", rate, "M jobs/s");
    return rate;
}

static double measure_children(rp_pool *parent, int count)
{
    rp_pool *children[PRIORITIES];
    for (int i = 0; i < count; i++)
        children[i] = make_pool((rp_config){.parent = parent, .priority = i});
    return measure_rate(children, count);
}

static double resident_kib(void)
{
    char line[200], *second_field;
    FILE *file = fopen("/proc/self/statm", "re");
    if (!file || !fgets(line, sizeof line, file))
        bench_fail("cannot read /proc/self/statm");
    fclose(file);
    strtod(line, &second_field);
    return strtod(second_field, NULL) * (double)sysconf(_SC_PAGESIZE) / 1024;
}

CASE(children)
{
    title("empty jobs through a plain pool");
    double plain = measure_rate((rp_pool *[]){make_pool((rp_config){.workers = WORKERS})}, 1);

    rp_pool *parent = make_pool((rp_config){.workers = WORKERS});
    title("empty jobs through one child");
    double alone = measure_children(parent, 1);
    report("against a plain pool", alone / plain, "x");
    title("empty jobs through 4 children at different priorities");
    report("against a plain pool", measure_children(parent, PRIORITIES) / plain, "x");

    title("one busy child beside 4,000 idle ones");
    static rp_pool *idle[IDLE_CHILDREN];
    double before = resident_kib();
    for (int i = 0; i < IDLE_CHILDREN; i++)
        idle[i] = make_pool((rp_config){.parent = parent});
    report("resident for each idle child", (resident_kib() - before) / IDLE_CHILDREN, "KiB");
    report("against that child alone", measure_children(parent, 1) / alone, "x");
    for (int i = 0; i < IDLE_CHILDREN; i++)
        finish_pool(idle[i], 0);
    finish_pool(parent, 0);
}

struct tenant {
    unsigned weight;
    int64_t job_ns;
    _Atomic int64_t worker_ns;
    rp_pool *pool;
};

/* Each job puts another in its place, so a tenant always has some waiting. */
static int use_worker(rp_ctx *ctx, void *arg)
{
    struct tenant *tenant = arg;
    int64_t begin = now_ns();
    spin_ns(tenant->job_ns);
    tenant->worker_ns += now_ns() - begin;
    int result = rp_submit(rp_ctx_pool(ctx), use_worker, tenant);
    require(result == RP_OK || result == RP_ECLOSED, "only closing refuses a tenant's job");
    return 0;
}

CASE(weights)
{
    title("weights 1:3, the lighter side's jobs ten times longer");
    rp_pool *parent = make_pool((rp_config){.workers = WORKERS});
    struct tenant tenants[] = {{.weight = 1, .job_ns = MS}, {.weight = 3, .job_ns = MS / 10}};
    for (int i = 0; i < 2; i++) {
        tenants[i].pool = make_pool((rp_config){.parent = parent, .weight = tenants[i].weight});
        for (int job = 0; job < 4 * WORKERS; job++)
            check(rp_submit(tenants[i].pool, use_worker, &tenants[i]));
    }
    sleep_ns(NS_PER_SECOND);
    int64_t light = tenants[0].worker_ns, heavy = tenants[1].worker_ns;
    require(light > 0 && heavy > 0, "neither tenant starves");
    report("worker time, 1 to", (double)heavy / (double)light, "");
    for (int i = 0; i < 2; i++)
        abandon_pool(tenants[i].pool);
    finish_pool(parent, 0);
}
