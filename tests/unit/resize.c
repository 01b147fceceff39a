/* Changing the number of workers. */
#include "fixture.h"

#include <errno.h>

SUITE(resize);

enum {
    MOST = 6
};

static struct tally inits, exits;
static atomic_bool occupied[MOST];
static atomic_uint failing_index = MOST;

static int take_index(void *user, unsigned index, void **local)
{
    (void)user;
    EXPECT(index < MOST);
    if (index == failing_index)
        return -EMFILE;
    EXPECT(!atomic_exchange(&occupied[index], true));
    *local = &occupied[index];
    tally_add(&inits);
    return 0;
}

static void leave_index(void *user, unsigned index, void *local)
{
    (void)user;
    EXPECT(local == &occupied[index] && atomic_exchange(&occupied[index], false));
    tally_add(&exits);
}

#define HOOKS .worker_init = take_index, .worker_exit = leave_index

static void expect_workers(unsigned count)
{
    unsigned goal = tally_count(&ran) + count;
    EXPECT_EQ(stats().workers, count);
    for (unsigned i = 0; i < count; i++)
        EXPECT_OK(rp_submit(pool, meet_job, AS_ARG(goal)));
    drain();
    AWAIT(tally_count(&inits) - tally_count(&exits) == count);
}

Test(resize, refuses_bad_counts_and_a_closed_pool)
{
    OPEN_POOL(.workers = 2, HOOKS);
    EXPECT_EQ(rp_pool_resize(pool, 0), RP_EINVAL);
    EXPECT_EQ(rp_pool_resize(pool, 4097), RP_EINVAL);
    EXPECT_OK(rp_pool_resize(pool, 2));
    expect_workers(2);
    rp_pool_close(pool);
    EXPECT_EQ(rp_pool_resize(pool, 3), RP_ECLOSED);
    EXPECT_EQ(tally_count(&inits), 2);
}

Test(resize, new_workers_take_jobs_that_already_wait)
{
    OPEN_POOL(.workers = 1, HOOKS);
    for (unsigned i = 0; i < 4; i++)
        EXPECT_OK(rp_submit(pool, meet_job, AS_ARG(4)));
    EXPECT_OK(rp_pool_resize(pool, 4));
    EXPECT_EQ(tally_count(&inits), 4);
    drain();
}

Test(resize, idle_surplus_workers_leave_and_their_counts_stay)
{
    OPEN_POOL(.workers = MOST, HOOKS);
    expect_workers(MOST);
    EXPECT_OK(rp_pool_resize(pool, 2));
    tally_await(&exits, MOST - 2);
    EXPECT(occupied[0] && occupied[1]);
    expect_workers(2);
    EXPECT_OK(rp_pool_resize(pool, 3));
    expect_workers(3);
    EXPECT_EQ(stats().succeeded, MOST + 2 + 3);
}

static int expect_first_worker(rp_ctx *ctx, void *arg)
{
    EXPECT_EQ(rp_ctx_worker(ctx), 0);
    return count_job(ctx, arg);
}

Test(resize, busy_surplus_workers_leave_after_their_current_job)
{
    OPEN_POOL(.workers = 3, HOOKS);
    hold_workers(3);
    for (unsigned i = 0; i < 100; i++)
        EXPECT_OK(rp_submit(pool, expect_first_worker, NULL));
    EXPECT_OK(rp_pool_resize(pool, 1));
    EXPECT_EQ(tally_count(&exits), 0);
    EXPECT_EQ(stats().active, 3);
    drain();
    expect_workers(1);
}

Test(resize, a_busy_surplus_worker_is_taken_back)
{
    OPEN_POOL(.workers = 3, HOOKS);
    hold_workers(3);
    EXPECT_OK(rp_pool_resize(pool, 1));
    EXPECT_OK(rp_pool_resize(pool, 4));
    release_workers();
    expect_workers(4);
    EXPECT_EQ(tally_count(&inits), 4);
}

Test(resize, a_failed_init_leaves_the_count_as_it_was)
{
    OPEN_POOL(.workers = 2, HOOKS);
    failing_index = 4;
    EXPECT_EQ(rp_pool_resize(pool, MOST), -EMFILE);
    expect_workers(2);
    failing_index = MOST;
    EXPECT_OK(rp_pool_resize(pool, MOST));
    expect_workers(MOST);
}

static int resize_own_pool(rp_ctx *ctx, void *workers)
{
    EXPECT_OK(rp_pool_resize(rp_ctx_pool(ctx), 1));
    return rp_pool_resize(rp_ctx_pool(ctx), AS_NUMBER(workers));
}

Test(resize, a_job_may_resize_its_own_pool)
{
    OPEN_POOL(.workers = 4, HOOKS);
    for (unsigned workers = MOST; workers > 0; workers--) {
        EXPECT_OK(rp_submit(pool, resize_own_pool, AS_ARG(workers)));
        drain();
        expect_workers(workers);
    }
    EXPECT_EQ(stats().failed, 0);
}

Test(resize, moves_the_bound_of_a_handoff_pool)
{
    OPEN_POOL(.workers = 1, .handoff = true);
    hold_workers(1);
    struct call *blocked = call_start_blocked(submit_plain, NULL);
    EXPECT_OK(rp_pool_resize(pool, 3));
    EXPECT_OK(call_join(blocked));
    EXPECT_EQ(stats().capacity, 3);
    hold_workers(2);
    EXPECT_EQ(rp_try_submit(pool, count_job, NULL), RP_EFULL);
    EXPECT_OK(rp_pool_resize(pool, 1));
    EXPECT_EQ(rp_try_submit(pool, count_job, NULL), RP_EFULL);
    drain();
    hold_workers(1);
    EXPECT_EQ(rp_try_submit(pool, count_job, NULL), RP_EFULL);
}

static struct tally accepted, resizes;

static void submit_resize_or_stop(unsigned index)
{
    int result = RP_OK;
    if (index == 0) {
        tally_await(&resizes, 30);
        tally_await(&accepted, 200);
        EXPECT_OK(rp_pool_shutdown(pool, PATIENTLY));
        EXPECT_EQ(tally_count(&exits), tally_count(&inits));
        return;
    }
    for (unsigned turn = 0; result == RP_OK; turn++) {
        result = index % 2 ? rp_pool_resize(pool, 1 + turn * (index + 4) % MOST) : submit_plain(NULL);
        if (result == RP_OK)
            tally_add(index % 2 ? &resizes : &accepted);
    }
    EXPECT_EQ(result, RP_ECLOSED);
}

Test(resize, under_load_and_racing_a_shutdown_loses_no_job_and_no_worker)
{
    for (unsigned round = 0; round < 4; round++) {
        OPEN_POOL(.workers = 2, .capacity = round % 2 ? 0 : 32, .handoff = round % 2, HOOKS);
        accepted = resizes = (struct tally){0};
        race(5, submit_resize_or_stop);
        drain();
        EXPECT_EQ(tally_count(&ran), tally_count(&accepted));
    }
}
