/* Settings: their defaults, their limits and every bad one. */
#include "scenes.h"

#include <limits.h>
#include <math.h>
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

Test(config, refuses_an_idle_mode_that_is_unknown_or_conflicts)
{
    OPEN_POOL(.workers = 1, .idle = RP_IDLE_LOW_CPU);
    EXPECT_REFUSED("idle", .idle = RP_IDLE_LOW_CPU + 1);
    EXPECT_REFUSED("idle", .idle = (rp_idle)-1);
    for (rp_idle mode = RP_IDLE_LOW_LATENCY; mode <= RP_IDLE_LOW_CPU; mode++) {
        EXPECT_REFUSED("idle", .idle = mode, .parent = pool);
        EXPECT_REFUSED("idle", .idle = mode, .caller_driven = true);
    }
    EXPECT_REFUSED("idle", .idle = RP_IDLE_LOW_CPU, .handoff = true);
    EXPECT_STR(rp_config_check(&(rp_config){.idle = RP_IDLE_LOW_LATENCY, .handoff = true}), NULL);
    EXPECT_STR(rp_config_check(&(rp_config){.parent = pool}), NULL);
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

/* The sentence must name both. */
#define EXPECT_CONFLICT(first, second, ...) \
    (EXPECT_REFUSED(first, __VA_ARGS__), EXPECT_REFUSED(second, __VA_ARGS__))

Test(config, refuses_bad_rates_durations_and_most_workers)
{
    EXPECT_REFUSED("rate", .rate = -1);
    EXPECT_REFUSED("rate", .rate = INFINITY);
    EXPECT_REFUSED("rate", .rate = NAN);
    EXPECT_REFUSED("idle_ns", .workers = 1, .max_workers = 2, .idle_ns = -1);
    EXPECT_REFUSED("max_workers", .max_workers = 4097);
    EXPECT_REFUSED("max_workers", .workers = 3, .max_workers = 2);
    EXPECT_STR(rp_config_check(&(rp_config){.workers = 4096, .max_workers = 4096}), NULL);
}

Test(config, refuses_a_target_that_is_negative_or_has_no_workers_to_wait_for)
{
    EXPECT_REFUSED("target_wait_ns", .target_wait_ns = -1);
    EXPECT_CONFLICT("target_wait_ns", "handoff", .target_wait_ns = 1, .handoff = true);
    EXPECT_CONFLICT("target_wait_ns", "caller_driven", .target_wait_ns = 1, .caller_driven = true);
}

Test(config, refuses_what_conflicts_with_unordered_or_growth)
{
    EXPECT_CONFLICT("unordered", "handoff", .unordered = true, .handoff = true);
    EXPECT_CONFLICT("unordered", "caller_driven", .unordered = true, .caller_driven = true);
    EXPECT_CONFLICT("unordered", "capacity_counts_running", .unordered = true,
                    .capacity_counts_running = true);
    EXPECT_CONFLICT("max_workers", "handoff", .max_workers = 2, .handoff = true);
    EXPECT_CONFLICT("max_workers", "caller_driven", .max_workers = 2, .caller_driven = true);
}

static int init_nothing(void *user, unsigned index, void **local)
{
    (void)user, (void)index, (void)local;
    return 0;
}

static void exit_nothing(void *user, unsigned index, void *local)
{
    (void)user, (void)index, (void)local;
}

Test(config, refuses_a_child_with_settings_for_threads)
{
    unsigned cpu = (unsigned)sched_getcpu();
    OPEN_POOL(.workers = 1);
    EXPECT_REFUSED("caller_driven", .parent = pool, .caller_driven = true);
    EXPECT_REFUSED("handoff", .parent = pool, .handoff = true);
    EXPECT_REFUSED("max_workers", .parent = pool, .max_workers = 2);
    EXPECT_REFUSED("unblock_signals", .parent = pool, .unblock_signals = true);
    EXPECT_REFUSED("worker_init", .parent = pool, .worker_init = init_nothing);
    EXPECT_REFUSED("worker_exit", .parent = pool, .worker_exit = exit_nothing);
    EXPECT_REFUSED("stack_size", .parent = pool, .stack_size = 1 << 20);
    EXPECT_REFUSED("cpus", .parent = pool, .cpus = &cpu, .cpu_count = 1);
}

Test(config, refuses_a_priority_or_a_weight_with_no_parent)
{
    EXPECT_REFUSED("priority", .priority = 1);
    EXPECT_REFUSED("priority", .priority = -1);
    EXPECT_REFUSED("weight", .weight = 1);
}

Test(config, refuses_a_parent_that_is_a_child_caller_driven_or_handoff)
{
    OPEN_POOL(.workers = 1);
    EXPECT_REFUSED("parent", .parent = NEW_CHILD(0));
    OPEN_POOL(.caller_driven = true);
    EXPECT_REFUSED("parent", .parent = pool);
    OPEN_POOL(.workers = 1, .handoff = true);
    EXPECT_REFUSED("parent", .parent = pool);
}
