/* Jobs that wait for other groups. */
#include "kinds.h"

KINDS_SUITE(after);

#define AFTER(...) \
    .after = (rp_group *[]){__VA_ARGS__}, .after_count = COUNT_OF(((rp_group *[]){__VA_ARGS__}))

Test(after, it_starts_once_every_group_has_finished)
{
    OPEN_POOL(.workers = 3);
    rp_group *one = new_group(NULL, 0), *other = new_group(NULL, 0), *empty = new_group(NULL, 0);
    EXPECT_OK(SUBMIT(PROBE(probe_holds, 0), .group = one));
    EXPECT_OK(SUBMIT(PROBE(probe_holds, 1), .group = other));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), AFTER(one, empty, other), .key = "a", .not_before = BRIEFLY));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 3), .key = "a", .key_mode = RP_KEY_MERGE));
    EXPECT_SUCCEEDED(3);
    gate_open(&probes[0].go);
    EXPECT_SUCCEEDED(0);
    await_quiet();
    EXPECT_EQ(tally_count(&probes[2].runs), 0);
    gate_open(&probes[1].go);
    EXPECT_SUCCEEDED(2);
    drain();
}

Test(after, a_failure_spreads_through_a_graph)
{
    OPEN_POOL(.workers = 2);
    rp_group *first = new_group(NULL, 0), *second = new_group(NULL, 0);
    EXPECT_OK(SUBMIT(PROBE(probe_holds_and_fails, 0), .group = first));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), AFTER(first), .group = second, .key = "a"));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), AFTER(second)));
    gate_open(&probes[0].go);
    EXPECT_DISCARDED(1, RP_ECANCELED);
    EXPECT_DISCARDED(2, RP_ECANCELED);
    drain();
}

Test(after, it_can_be_cancelled_and_discarded_meanwhile)
{
    OPEN_POOL(.workers = 1, .capacity = 2);
    rp_group *group = new_group(NULL, 0);
    rp_token *token = new_token(NULL, RP_FOREVER);
    EXPECT_OK(SUBMIT(PROBE(probe_holds, 0), .group = group));
    AWAIT_START(0);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), AFTER(group), .token = token));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), AFTER(group)));
    EXPECT_EQ(TRY_SUBMIT(.fn = count_job), RP_EFULL);
    rp_token_cancel(token);
    EXPECT_DISCARDED(1, RP_ECANCELED);
    EXPECT_EQ(rp_pool_discard(pool, 5), 1);
    EXPECT_DISCARDED(2, RP_ECANCELED);
    gate_open(&probes[0].go);
    drain();
}

Test(after, a_long_chain_runs_in_order)
{
    for (EACH_BUFFERED_KIND) {
        rp_group *last = NULL, *next;
        for (unsigned i = 0; i < 3000; i++, last = next) {
            EXPECT_OK(rp_group_create(&next, NULL, 0));
            EXPECT_OK(SUBMIT(.fn = in_order_job, .arg = AS_ARG(i), .group = next, .after = &last,
                             .after_count = i > 0));
            rp_group_release(last);
        }
        rp_group_release(last);
        drain();
        EXPECT_EQ(tally_count(&ran), 3000);
    }
}

static int fill_with_dependents(rp_ctx *ctx, void *unused)
{
    int result;
    while ((result = SUBMIT(.fn = do_nothing, .arg = unused, AFTER(rp_ctx_group(ctx)))) == RP_OK)
        continue;
    EXPECT_EQ(result, RP_EDEADLK);
    return 0;
}

Test(after, a_job_that_fills_its_pool_with_its_dependents_is_told)
{
    OPEN_POOL(.workers = 2, .capacity = 4);
    EXPECT_OK(SUBMIT(.fn = fill_with_dependents, .group = new_group(NULL, 0)));
    drain();
    EXPECT_EQ(stats().succeeded, 5);
}

static int wait_for_a_graph(rp_ctx *ctx, void *unused)
{
    rp_group *first = new_group(NULL, 0), *second = new_group(NULL, 0);
    EXPECT_OK(SUBMIT(.fn = do_nothing, .group = first));
    EXPECT_OK(SUBMIT(.fn = do_nothing, .group = second, AFTER(first)));
    EXPECT_EQ(rp_group_wait(second, RP_FOREVER), RP_EDEADLK);
    EXPECT_OK(rp_group_wait(first, RP_FOREVER));
    EXPECT_OK(rp_group_wait(second, RP_FOREVER));
    return count_job(ctx, unused);
}

Test(after, the_only_worker_cannot_wait_for_a_job_that_needs_another_group)
{
    OPEN_POOL(.workers = 1);
    EXPECT_OK(SUBMIT(.fn = wait_for_a_graph));
    drain();
    EXPECT_EQ(tally_count(&ran), 1);
}
