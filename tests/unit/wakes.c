/* A thread that waits is not woken by jobs and calls that do not concern it. */
#include "scenes.h"

SUITE(wakes);

enum {
    JOBS = 200
};

static rp_pool *awaited, *other;
static rp_group *group;

/* The waiter cannot return while probes[0] is held. It may time a few of its own sleeps at first, so the
 * disturbance is repeated until the waiter has slept through the whole of one. */
static void expect_undisturbed(int (*wait)(void *arg), void (*disturb)(void))
{
    struct call *waiter = call_start_blocked(wait, NULL);
    unsigned long long before;
    int64_t since = now_ns();
    do {
        EXPECT(now_ns() - since < PATIENCE_MS * NS_PER_MS / 2);
        before = thread_switches(waiter->id);
        for (unsigned i = 0; i < JOBS; i++)
            disturb();
    } while (!thread_stays_asleep(waiter->id) || thread_switches(waiter->id) != before);
    release_probes();
    EXPECT_OK(call_join(waiter));
}

static void open_family(void)
{
    OPEN_POOL(.workers = 3);
    awaited = NEW_CHILD(.workers = 1, .capacity = 1);
    other = NEW_CHILD(.capacity = 1, .workers = 1);
    start_holder(awaited, 0, NULL);
}

static void run_in_other(void)
{
    EXPECT_OK(rp_submit(other, count_job, NULL));
    EXPECT_OK(rp_pool_wait(other, PATIENTLY));
}

static void run_in_parent(void)
{
    unsigned before = tally_count(&ran);
    EXPECT_OK(submit_plain(NULL));
    tally_await(&ran, before + 1);
}

static void run_in_both(void)
{
    run_in_other();
    run_in_parent();
}

Test(wakes, a_wait_for_a_parent_sleeps_while_other_members_go_idle_again_and_again)
{
    open_family();
    expect_undisturbed(wait_for_pool, run_in_both);
}

static void pause_and_resize(void)
{
    EXPECT_OK(rp_pool_pause(other, PATIENTLY));
    rp_pool_resume(other);
    EXPECT_OK(rp_pool_resize(other, 2));
}

Test(wakes, so_it_does_while_they_are_paused_and_resized)
{
    open_family();
    expect_undisturbed(wait_for_pool, pause_and_resize);
}

static int pause_awaited(void *unused)
{
    (void)unused;
    return rp_pool_pause(awaited, RP_FOREVER);
}

Test(wakes, a_pause_of_a_child_sleeps_through_its_relatives_jobs)
{
    open_family();
    expect_undisturbed(pause_awaited, run_in_both);
}

static int nap(rp_ctx *ctx, void *unused)
{
    sleep_until_ns(now_ns() + NS_PER_MS / 10);
    return count_job(ctx, unused);
}

static int overfill_other(rp_ctx *ctx, void *unused)
{
    for (unsigned i = 0; i < 3; i++)
        EXPECT_OK(rp_submit(other, nap, NULL));
    return count_job(ctx, unused);
}

static void block_a_job(void)
{
    unsigned before = tally_count(&ran);
    EXPECT_OK(rp_submit(pool, overfill_other, NULL));
    tally_await(&ran, before + 4);
}

Test(wakes, so_it_does_while_those_wait_for_room)
{
    open_family();
    expect_undisturbed(pause_awaited, block_a_job);
}

static int unregister_held(void *unused)
{
    (void)unused;
    return rp_unregister(pool, "held", RP_FOREVER);
}

static void run_by_name(void)
{
    unsigned before = tally_count(&ran);
    EXPECT_OK(rp_submit_named(pool, "other", NULL));
    tally_await(&ran, before + 1);
}

Test(wakes, an_unregister_sleeps_through_other_names_jobs)
{
    OPEN_POOL(.workers = 2);
    EXPECT_OK(REGISTER("held", .fn = probe_holds));
    EXPECT_OK(REGISTER("other", .fn = count_job));
    EXPECT_OK(rp_submit_named(pool, "held", &probes[0]));
    expect_undisturbed(unregister_held, run_by_name);
}

static int wait_for_group(void *unused)
{
    (void)unused;
    return rp_group_wait(group, RP_FOREVER);
}

static void run_in_group(void)
{
    unsigned before = tally_count(&ran);
    EXPECT_OK(SUBMIT(.fn = count_job, .group = group));
    tally_await(&ran, before + 1);
}

Test(wakes, a_group_wait_sleeps_through_all_but_its_last_job)
{
    OPEN_POOL(.workers = 2);
    group = new_group(NULL, 0);
    EXPECT_OK(SUBMIT(PROBE(probe_holds, 0), .group = group));
    expect_undisturbed(wait_for_group, run_in_group);
}

static int submit_to_key(void *unused)
{
    (void)unused;
    return SUBMIT(.fn = count_job, .key = "k");
}

static void run_others_and_retire_a_name(void)
{
    unsigned before = tally_count(&ran);
    EXPECT_OK(REGISTER("brief", .fn = count_job));
    EXPECT_OK(SUBMIT(.name = "brief", .key = "other"));
    EXPECT_OK(rp_unregister(pool, "brief", PATIENTLY));
    tally_await(&ran, before + 1);
}

Test(wakes, a_wait_for_a_keys_room_sleeps_through_other_keys_jobs_and_an_unregister)
{
    OPEN_POOL(.workers = 2, .key_capacity = 1);
    start_holder(pool, 0, "k");
    EXPECT_OK(submit_to_key(NULL));
    expect_undisturbed(submit_to_key, run_others_and_retire_a_name);
}
