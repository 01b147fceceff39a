/* Fault injection: plays each scenario with its Nth request refused, for every N that it reaches. */
#include "harness.h"
#include "inject.h"
#include "scenarios.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

enum {
    PLAIN_JOBS = 30000 /* many laps of the ring */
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

static int count_run(rp_ctx *ctx, void *runs)
{
    (void)ctx;
    ++*(atomic_uint *)runs;
    return 0;
}

static void check_that_the_plain_path_allocates_nothing(void)
{
    begin_case("on the plain path");
    fault_begin((struct fault){0});
    rp_pool *pool;
    atomic_uint runs = 0;
    unsigned accepted = 0;
    EXPECT(rp_pool_create(&pool, &(rp_config){.workers = 2, .capacity = 64}), RP_OK);
    uint64_t before = requests_for(MEMORY);
    REQUIRE(before > 0); /* or nothing is being counted */
    while (accepted < PLAIN_JOBS) {
        EXPECT(rp_submit(pool, count_run, &runs), RP_OK);
        EXPECT(rp_submit_batch(pool, count_run, (void *[]){&runs, &runs}, 2, RP_FOREVER, NULL), RP_OK);
        accepted += 3 + (rp_try_submit(pool, count_run, &runs) == RP_OK);
    }
    EXPECT(rp_pool_wait(pool, PATIENTLY), RP_OK);
    EXPECT(runs, accepted);
    EXPECT(requests_for(MEMORY), before);
    rp_pool_destroy(pool);
    fault_end();
    printf("  %u plain jobs made no allocation\n", accepted);
}

int main(int argc, char **argv)
{
    struct options options = harness_start(argc, argv, "passes over every fault", 1);
    uint64_t runs[RESOURCES] = {0};
    for (uint64_t pass = 0; pass < options.count; pass++)
        for (const struct scenario *scenario = scenarios; scenario->name; scenario++)
            for (int resource = 0; resource < RESOURCES; resource++)
                runs[resource] +=
                    refuse_each(scenario, resource, false) + refuse_each(scenario, resource, true);
    printf("faults: no job lost and nothing leaked; passes: %" PRIu64 "\n", options.count);
    for (int resource = 0; resource < RESOURCES; resource++) {
        REQUIRE(runs[resource] > 0);
        printf("  %" PRIu64 " runs with a refused %s\n", runs[resource], resource_names[resource]);
    }
    check_that_the_plain_path_allocates_nothing();
    return 0;
}
