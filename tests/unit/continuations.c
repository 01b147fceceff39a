/* A continuation is never refused for lack of room, and gets into a closed pool while that has a job. */
#include "kinds.h"

KINDS_SUITE(continuations);

Test(continuations, they_pass_the_bound_and_count_against_it)
{
    for (unsigned is_unordered = 0; is_unordered < 2; is_unordered++) {
        OPEN_POOL(.workers = 2, .capacity = 4, .key_capacity = 1, .unordered = is_unordered);
        hold_workers(2);
        for (unsigned i = 0; i < 5000; i++)
            EXPECT_OK(TRY_SUBMIT(.fn = count_job, .continuation = true, .key = i % 2 ? "a" : NULL));
        EXPECT_EQ(TRY_SUBMIT(.fn = count_job), RP_EFULL);
        EXPECT_EQ(stats().queued, 5000);
        drain();
        EXPECT_EQ(tally_count(&ran), 5000);
    }
}

Test(continuations, a_closed_pool_accepts_them_while_a_job_is_unfinished)
{
    OPEN_POOL(.workers = 2);
    hold_workers(1);
    rp_pool_close(pool);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .continuation = true));
    EXPECT_SUCCEEDED(0);
    drain();
    EXPECT_EQ(SUBMIT(.fn = count_job, .continuation = true), RP_ECLOSED);
}

Test(continuations, a_stop_refuses_them)
{
    OPEN_POOL(.workers = 1);
    hold_workers(1);
    EXPECT_EQ(rp_pool_stop(pool, RP_NO_WAIT), RP_ETIMEDOUT);
    EXPECT_EQ(SUBMIT(.fn = count_job, .continuation = true), RP_ECLOSED);
}

Test(continuations, outstanding_work_holds_a_drain_open)
{
    OPEN_POOL(.workers = 1);
    rp_pool_begin_work(pool);
    EXPECT_OK(rp_pool_wait(pool, RP_NO_WAIT));
    struct call *drainer = call_start_blocked(shut_down_pool, NULL);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .continuation = true));
    EXPECT_SUCCEEDED(0);
    rp_pool_end_work(pool);
    EXPECT_OK(call_join(drainer));
}

Test(continuations, a_reference_outlives_the_pool)
{
    OPEN_POOL(.workers = 1);
    rp_pool *kept = pool;
    rp_pool_retain(kept);
    destroy_pool();
    EXPECT_EQ(rp_submit_job(kept, &(rp_job){.fn = count_job, .continuation = true}, RP_FOREVER), RP_ECLOSED);
    rp_pool_release(kept);
}
