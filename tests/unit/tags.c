/* A tag follows a job into whatever that submits. */
#include "kinds.h"

KINDS_SUITE(tags);

enum {
    TAG = 1234
};

static int expect_tag(rp_ctx *ctx, void *unused)
{
    EXPECT(rp_ctx_current() == ctx);
    EXPECT_EQ(rp_ctx_tag(ctx), TAG);
    return count_job(ctx, unused);
}

static int submit_in_every_way(rp_ctx *ctx, void *unused)
{
    EXPECT_OK(rp_submit(pool, expect_tag, NULL));
    EXPECT_OK(rp_submit_batch(pool, expect_tag, &unused, 1, RP_FOREVER, NULL));
    EXPECT_OK(SUBMIT(.fn = expect_tag, .key = "a"));
    EXPECT_OK(rp_pool_call(pool, expect_tag, NULL));
    return join_apart(ctx, expect_tag, expect_tag, NULL);
}

static void submit_from_done(void *unused, const rp_outcome *outcome)
{
    EXPECT(!rp_ctx_current());
    EXPECT_EQ(outcome->tag, TAG);
    EXPECT_OK(rp_submit(pool, expect_tag, unused));
}

Test(tags, jobs_parts_and_callbacks_pass_theirs_on)
{
    OPEN_POOL(.workers = 2);
    EXPECT(!rp_ctx_current());
    EXPECT_OK(SUBMIT(.fn = submit_in_every_way, .done = submit_from_done, .tag = TAG));
    drain();
    EXPECT_EQ(tally_count(&ran), 7);
    EXPECT_EQ(RUN_JOB(.fn = do_nothing)->tag, 0);
}
