/* Settings: their defaults, their limits and every bad one. */
#include "fixture.h"

#include <limits.h>
#include <sched.h>

SUITE(config);

#define EXPECT_REFUSED(field, ...) expect_refused(field, &(rp_config){__VA_ARGS__}, __LINE__)

static void expect_refused(const char *field, const rp_config *config, int line)
{
    rp_pool *refused = AS_ARG(1);
    expect_contains(rp_config_check(config), field, __FILE__, line);
    expect_eq(rp_pool_create(&refused, config), RP_EINVAL, "rp_pool_create", __FILE__, line);
    EXPECT(refused == NULL);
}

Test(config, null_means_all_defaults)
{
    EXPECT_STR(rp_config_check(NULL), NULL);
    EXPECT_OK(rp_pool_create(&pool, NULL));
    EXPECT_EQ(stats().capacity, 1024);
    EXPECT_GE(stats().workers, 1);
    EXPECT_OK(rp_submit(pool, count_job, NULL));
    tally_await(&ran, 1);
}

Test(config, create_needs_somewhere_to_put_the_pool)
{
    EXPECT_EQ(rp_pool_create(NULL, NULL), RP_EINVAL);
}

Test(config, refuses_what_is_beyond_the_limits)
{
    char name[RP_MAX_NAME_BYTES + 2] = {0};
    memset(name, 'n', RP_MAX_NAME_BYTES + 1);
    EXPECT_REFUSED("name", .name = name);
    EXPECT_REFUSED("workers", .workers = 4097);
    EXPECT_REFUSED("workers", .workers = UINT_MAX);
    EXPECT_REFUSED("capacity", .capacity = (1 << 24) + 1);
    EXPECT_REFUSED("capacity", .capacity = SIZE_MAX);
    EXPECT_REFUSED("stack_size", .stack_size = 1);
}

Test(config, accepts_the_limits_themselves)
{
    char name[RP_MAX_NAME_BYTES + 1] = {0};
    memset(name, 'n', RP_MAX_NAME_BYTES);
    EXPECT_STR(rp_config_check(&(rp_config){.workers = 4096}), NULL);
    OPEN_POOL(.name = name, .workers = 1, .capacity = 1 << 24);
    EXPECT_EQ(stats().capacity, 1 << 24);
    EXPECT_OK(rp_submit(pool, count_job, NULL));
    tally_await(&ran, 1);
}

Test(config, refuses_conflicting_settings)
{
    EXPECT_REFUSED("handoff", .handoff = true, .capacity = 1);
    EXPECT_REFUSED("capacity", .handoff = true, .capacity = 1);
    EXPECT_REFUSED("caller_driven", .caller_driven = true, .workers = 1);
    EXPECT_REFUSED("workers", .caller_driven = true, .workers = 1);
    EXPECT_REFUSED("handoff", .caller_driven = true, .handoff = true);
}

Test(config, refuses_bad_cpu_lists)
{
    EXPECT_REFUSED("cpus", .cpu_count = 1);
    EXPECT_REFUSED("cpu_count", .cpus = (unsigned[]){0});
    EXPECT_REFUSED("cpus", .cpus = (unsigned[]){UINT_MAX}, .cpu_count = 1);
}

Test(config, refuses_a_cpu_that_the_machine_lacks)
{
    unsigned cpus[] = {(unsigned)sched_getcpu(), CPU_SETSIZE - 1};
    EXPECT_REFUSED("cpus", .workers = 2, .cpus = cpus, .cpu_count = 2);
}

Test(config, refuses_bad_retry_policies)
{
    EXPECT_REFUSED("should_retry", .retry = &(rp_retry){.max_attempts = 2});
    EXPECT_REFUSED("delay_ns", .retry = RETRY(.max_attempts = 2, .delay_ns = -1));
    EXPECT_REFUSED("max_delay_ns", .retry = RETRY(.max_attempts = 2, .max_delay_ns = -1));
    EXPECT_REFUSED("max_elapsed_ns", .retry = RETRY(.max_attempts = 2, .max_elapsed_ns = -1));
    EXPECT_STR(rp_config_check(&(rp_config){.retry = &(rp_retry){.max_attempts = 1}}), NULL);
}

Test(config, what_it_points_to_is_copied)
{
    char name[] = "first", text[4096];
    unsigned cpus[] = {(unsigned)sched_getcpu()};
    rp_retry retry = *RETRY(.max_attempts = 3);
    OPEN_POOL(.name = name, .workers = 1, .retry = &retry, .cpus = cpus, .cpu_count = 1);
    name[0] = 'x';
    cpus[0] = UINT_MAX;
    retry = (rp_retry){0};

    EXPECT_OK(rp_pool_resize(pool, 2));
    EXPECT_OK(SUBMIT(PROBE(probe_fails, 0), .idempotent = true));
    EXPECT_ENDING(0, RP_END_FAILED, JOB_ERROR, 3);
    rp_prometheus(text, sizeof text, &pool, 1);
    EXPECT_CONTAINS(text, "pool=\"first\"");
}
