/* After fork: the calls for pauses, rates, splits, room and seeing inside. */
#include "kinds.h"

KINDS_SUITE(forked);

static int count_range(rp_ctx *ctx, void *arg, size_t begin, size_t end)
{
    (void)begin, (void)end;
    return count_job(ctx, arg);
}

static void use_inherited_pool(void)
{
    rp_running job;
    unsigned before = tally_count(&ran);
    EXPECT_EQ(rp_pool_pause(pool, RP_FOREVER), RP_EFORKED);
    rp_pool_resume(pool);
    EXPECT_EQ(rp_pool_set_rate(pool, 1, 1), RP_EFORKED);
    EXPECT_EQ(rp_pool_room_fd(pool), RP_EFORKED);
    EXPECT_EQ(rp_pool_call(pool, count_job, NULL), RP_EFORKED);
    EXPECT_EQ(rp_parallel_for(pool, 1, 0, count_range, NULL), RP_EFORKED);
    EXPECT_EQ(rp_try_submit(pool, count_job, NULL), RP_EFORKED);
    EXPECT_EQ(SUBMIT(.fn = count_job, .every_ns = 1), RP_EFORKED);
    EXPECT_EQ(rp_pool_running(pool, &job, 1), 0);
    EXPECT(stats().threads == 0 && !stats().paused);
    rp_pool_close(pool);
    rp_pool_destroy(pool);
    EXPECT_EQ(tally_count(&ran), before);
}

static int fork_inside(rp_ctx *ctx, void *arg)
{
    expect_in_fork(use_inherited_pool);
    return count_job(ctx, arg);
}

Test(forked, an_inherited_pool_of_any_kind_refuses_them_even_if_its_own_job_forked)
{
    for (EACH_KIND) {
        expect_in_fork(use_inherited_pool);
        RUN_JOB(.fn = fork_inside);
        EXPECT_EQ(tally_count(&ran), 1);
    }
}

Test(forked, the_child_leaves_the_parents_room_descriptor_alone)
{
    OPEN_POOL(.caller_driven = true, .capacity = 1);
    int fd = rp_pool_room_fd(pool);
    EXPECT_OK(submit_plain(NULL));
    EXPECT_EQ(TRY_SUBMIT(.fn = count_job), RP_EFULL);
    expect_in_fork(use_inherited_pool);
    EXPECT(!is_readable(fd));
}

static int split_on_two_threads(rp_ctx *ctx, void *arg)
{
    return join_apart(ctx, count_job, count_job, arg);
}

static void split_in_a_new_pool(void)
{
    /* ThreadSanitizer would not let a new thread reuse a stack of the parent's. */
    OPEN_POOL(.workers = 1, .stack_size = (size_t)64 << 20);
    EXPECT_OK(rp_pool_call(pool, split_on_two_threads, NULL));
    destroy_pool();
}

Test(forked, a_thread_that_has_split_can_split_in_a_new_pool)
{
    OPEN_POOL(.workers = 1);
    EXPECT_OK(rp_pool_call(pool, split_on_two_threads, NULL));
    await_quiet_workers();
    expect_in_fork(split_in_a_new_pool);
}
