/* Fault injection: plays each scenario with its Nth request refused, for every N that it reaches. */
#include "scenarios.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

enum {
    STEADY_JOBS = 30000,     /* many laps of the ring */
    WARM_UP_ALLOCATIONS = 64 /* records for the capacity and for each thread's cache */
};

static const char *const resource_names[RESOURCES] = {"allocation", "thread start", "descriptor"};

/* Returns how many runs met their fault. */
static uint64_t refuse_each(const struct scenario *scenario, enum resource resource, bool persistent)
{
    for (uint64_t nth = 1;; nth++) {
        begin_case("in \"%s\", refusing %s %" PRIu64 "%s", scenario->name, resource_names[resource], nth,
                   persistent ? " and all after it" : "");
        fault_begin((struct fault){resource, nth, persistent});
        play_scenario(scenario);
        fault_end();
        if (!fault_has_struck())
            return nth - 1;
    }
}

static void refuse_throughout(const struct scenario *scenario, uint64_t runs[RESOURCES])
{
    for (; scenario->name; scenario++)
        for (int resource = 0; resource < RESOURCES; resource++)
            runs[resource] += refuse_each(scenario, resource, false) + refuse_each(scenario, resource, true);
}

static atomic_uint jobs_run;

static int count_run(rp_ctx *ctx, void *unused)
{
    (void)ctx, (void)unused;
    jobs_run++;
    return 0;
}

/* Each of these makes a few calls, and returns how often count_run will have run for them. */

static unsigned submit_plainly(void)
{
    EXPECT(rp_submit(pool, count_run, NULL), RP_OK);
    EXPECT(rp_submit_batch(pool, count_run, (void *[2]){0}, 2, RP_FOREVER, NULL), RP_OK);
    return 3 + (rp_try_submit(pool, count_run, NULL) == RP_OK);
}

static unsigned submit_by_value(void)
{
    char bytes[64] = {0};
    rp_job job = {.fn = count_run, .arg = bytes, .arg_size = sizeof bytes};
    EXPECT(rp_submit_job(pool, &job, RP_FOREVER), RP_OK);
    return 1;
}

static int join_once(rp_ctx *ctx, void *unused)
{
    return rp_join(ctx, count_run, unused, count_run, unused);
}

static unsigned submit_a_join(void)
{
    EXPECT(rp_submit(pool, join_once, NULL), RP_OK);
    return 2;
}

/* Returns how many allocations a steady load made. */
static uint64_t allocations_of(unsigned (*load)(void), rp_config config)
{
    fault_begin((struct fault){0});
    config.capacity = 64;
    EXPECT(rp_pool_create(&pool, &config), RP_OK);
    uint64_t before = requests_for(MEMORY);
    REQUIRE(before > 0); /* or nothing is being counted */
    unsigned expected = 0;
    jobs_run = 0;
    while (expected < STEADY_JOBS)
        expected += load();
    EXPECT(rp_pool_wait(pool, PATIENTLY), RP_OK);
    EXPECT(jobs_run, expected);
    uint64_t made = requests_for(MEMORY) - before;
    rp_pool_destroy(pool);
    fault_end();
    return made;
}

static void check_steady_loads(void)
{
    begin_case("under a steady load");
    EXPECT(allocations_of(submit_plainly, (rp_config){.workers = 2}), 0);
    EXPECT(allocations_of(submit_plainly, (rp_config){.workers = 2, .unordered = true}), 0);
    EXPECT(allocations_of(submit_a_join, (rp_config){.workers = 1}), 0);
    uint64_t by_value = allocations_of(submit_by_value, (rp_config){.workers = 2});
    REQUIRE(by_value <= WARM_UP_ALLOCATIONS);
    printf("  in %d jobs, plain ones and joins made no allocation, and 64-byte arguments made %" PRIu64 "\n",
           STEADY_JOBS, by_value);
}

int main(int argc, char **argv)
{
    struct options options = harness_start(argc, argv, "passes over every fault", 1);
    uint64_t runs[RESOURCES] = {0};
    uint64_t passes = 0;
    for (int64_t start = now_ns(); passes < options.count && !is_out_of_time(&options, start); passes++) {
        refuse_throughout(job_scenarios, runs);
        refuse_throughout(worker_scenarios, runs);
        refuse_throughout(inside_scenarios, runs);
        refuse_throughout(later_scenarios, runs);
    }
    printf("faults: no job lost and nothing leaked; passes: %" PRIu64 "\n", passes);
    for (int resource = 0; resource < RESOURCES; resource++) {
        REQUIRE(runs[resource] > 0);
        printf("  %" PRIu64 " runs with a refused %s\n", runs[resource], resource_names[resource]);
    }
    check_steady_loads();
    return 0;
}
