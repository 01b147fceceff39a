/* A backlog of plain jobs, which a worker takes one after another with a cached head. */
#include "fixture.h"

SUITE(backlog);

enum {
    JOBS = 2000, /* more than a worker takes between two flushes */
    EVERY = 37
};

static int look_at_self(rp_ctx *ctx, void *arg)
{
    rp_running job;
    EXPECT_EQ(rp_pool_running(pool, &job, 1), 1);
    EXPECT(job.fn == look_at_self && job.arg == arg);
    rp_stats now = stats();
    EXPECT_EQ(now.started, AS_NUMBER(arg) + 2); /* with itself and the job that held the worker */
    EXPECT_EQ(now.completed, AS_NUMBER(arg) + 1);
    EXPECT_EQ(now.active, 1);
    return in_order_job(ctx, arg);
}

Test(backlog, each_job_is_seen_and_counted_while_it_runs)
{
    OPEN_POOL(.workers = 1, .capacity = JOBS);
    hold_workers(1);
    for (unsigned i = 0; i < JOBS; i++)
        EXPECT_OK(rp_submit(pool, look_at_self, AS_ARG(i)));
    drain();
    EXPECT_EQ(tally_count(&ran), JOBS);
}

static int count_and_fail(rp_ctx *ctx, void *arg)
{
    in_order_job(ctx, arg);
    return JOB_ERROR;
}

static int count_and_panic(rp_ctx *ctx, void *arg)
{
    in_order_job(ctx, arg);
    rp_ctx_panic(ctx, "boom");
}

static int count_and_recover(rp_ctx *ctx, void *arg)
{
    rp_ctx_fail(ctx, JOB_ERROR, "stale");
    return in_order_job(ctx, arg);
}

Test(backlog, a_wait_ends_and_the_counts_are_right_whatever_interrupts_it)
{
    const struct {
        rp_job job;
        bool fails;
    } cases[] = {
        {{.fn = count_and_fail}, true},
        {{.fn = count_and_panic}, true},
        {{.fn = count_and_recover}, false},
        {{.fn = in_order_job, .token = new_token(NULL, RP_FOREVER)}, false},
    };
    for (size_t kind = 0; kind < COUNT_OF(cases); kind++) {
        OPEN_POOL(.workers = 1, .capacity = JOBS);
        hold_workers(1);
        for (unsigned i = 0; i < JOBS; i++) {
            rp_job job = i % EVERY == EVERY - 1 ? cases[kind].job : (rp_job){.fn = in_order_job};
            job.arg = AS_ARG(i);
            EXPECT_OK(job.token ? rp_submit_job(pool, &job, RP_NO_WAIT)
                                : rp_try_submit(pool, job.fn, job.arg));
        }
        drain();
        EXPECT_EQ(tally_count(&ran), JOBS);
        EXPECT_EQ(stats().failed, cases[kind].fails ? JOBS / EVERY : 0);
    }
}
