/* Tokens on their own, and a pool's token. */
#include "fixture.h"

#include <limits.h>

SUITE(token);

Test(token, cancelling_reaches_descendants_only)
{
    rp_token *root = new_token(NULL, RP_FOREVER);
    rp_token *elder = new_token(root, RP_FOREVER), *middle = new_token(root, FAR);
    rp_token *younger = new_token(root, RP_FOREVER);
    rp_token *leaves[] = {new_token(middle, RP_FOREVER), new_token(new_token(middle, FAR), RP_FOREVER)};
    EXPECT_OK(rp_token_status(leaves[1]));
    rp_token_cancel(middle);
    rp_token_cancel(middle);
    EXPECT_EQ(rp_token_status(middle), RP_ECANCELED);
    EXPECT_EQ(rp_token_status(leaves[0]), RP_ECANCELED);
    EXPECT_EQ(rp_token_status(leaves[1]), RP_ECANCELED);
    EXPECT_EQ(rp_token_status(new_token(leaves[1], FAR)), RP_ECANCELED);
    EXPECT_OK(rp_token_status(root));
    EXPECT_OK(rp_token_status(elder));
    EXPECT_OK(rp_token_status(younger));
    rp_token_cancel(root);
    EXPECT_EQ(rp_token_status(elder), RP_ECANCELED);
    EXPECT_EQ(rp_token_status(younger), RP_ECANCELED);
}

Test(token, a_cancel_reaches_the_children_and_jobs_that_are_left)
{
    enum {
        CHILDREN = 4
    };
    OPEN_POOL(.caller_driven = true);
    for (unsigned gone = 0; gone < 1 << CHILDREN; gone++) {
        rp_token *parent = new_token(NULL, RP_FOREVER), *children[CHILDREN];
        for (unsigned i = 0; i < CHILDREN; i++) {
            EXPECT_OK(SUBMIT(.fn = count_job, .token = parent, .not_before = FAR));
            EXPECT_OK(rp_token_create(&children[i], parent, RP_FOREVER));
        }
        for (unsigned i = 0; i < CHILDREN; i++)
            if (gone >> i & 1)
                rp_token_release(children[i]);
        EXPECT_EQ(rp_pool_discard(pool, gone % CHILDREN), gone % CHILDREN);
        rp_token_cancel(parent);
        rp_pool_run(pool, CHILDREN, RP_NO_WAIT); /* ends those that the cancel took off their timers */
        EXPECT_EQ(stats().queued, 0);
        for (unsigned i = 0; i < CHILDREN; i++) {
            if (!(gone >> i & 1)) {
                EXPECT_EQ(rp_token_status(children[i]), RP_ECANCELED);
                rp_token_release(children[i]);
            }
        }
    }
}

Test(token, a_child_never_outlasts_its_parent_nor_shortens_it)
{
    rp_deadline deadline = BRIEFLY;
    rp_token *root = new_token(NULL, FAR), *parent = new_token(root, deadline);
    rp_token *patient = new_token(parent, FAR), *endless = new_token(parent, RP_FOREVER);
    AWAIT(rp_token_status(patient) == RP_ETIMEDOUT);
    EXPECT_GE(now_ns(), deadline.ns);
    EXPECT_EQ(rp_token_status(endless), RP_ETIMEDOUT);
    EXPECT_EQ(rp_token_status(parent), RP_ETIMEDOUT);
    EXPECT_OK(rp_token_status(root));
}

Test(token, expiry_before_a_cancel_decides_for_good_even_if_nobody_looked)
{
    rp_token *root = new_token(NULL, RP_FOREVER);
    rp_token *expired = new_token(root, PAST), *at_once = new_token(root, RP_NO_WAIT);
    rp_token_cancel(expired);
    rp_token_cancel(root);
    EXPECT_EQ(rp_token_status(expired), RP_ETIMEDOUT);
    EXPECT_EQ(rp_token_status(at_once), RP_ETIMEDOUT);
    EXPECT_EQ(rp_token_status(new_token(expired, RP_FOREVER)), RP_ETIMEDOUT);
}

static bool cancel_before_expiry(int64_t window_ns)
{
    rp_deadline deadline = rp_in_ns(window_ns);
    rp_token *token = new_token(NULL, deadline);
    rp_token_cancel(token);
    if (now_ns() >= deadline.ns)
        return false;
    sleep_until_ns(deadline.ns);
    EXPECT_EQ(rp_token_status(token), RP_ECANCELED);
    return true;
}

Test(token, a_cancel_before_expiry_decides_for_good)
{
    WIDENING(cancel_before_expiry);
}

Test(token, null_is_never_cancelled)
{
    rp_token_cancel(NULL);
    rp_token_release(NULL);
    EXPECT_OK(rp_token_status(NULL));
    EXPECT_EQ(rp_token_create(NULL, NULL, RP_FOREVER), RP_EINVAL);
}

Test(token, a_chain_lives_through_its_last_link_and_stops_at_depth_1024)
{
    rp_token *root = new_token(NULL, RP_FOREVER), *last, *next;
    rp_group *group;
    EXPECT_OK(rp_token_create(&last, root, RP_FOREVER));
    for (unsigned depth = 3; depth <= 1024; depth++) {
        EXPECT_OK(rp_token_create(&next, last, RP_FOREVER));
        rp_token_release(last);
        last = next;
    }
    EXPECT_EQ(rp_token_create(&next, last, RP_FOREVER), RP_EINVAL);
    EXPECT_EQ(rp_group_create(&group, last, 0), RP_EINVAL);

    OPEN_POOL(.workers = 1);
    EXPECT_OK(SUBMIT(PROBE(probe_sleeps, 0), .token = last));
    rp_token_release(last);
    AWAIT_START(0);
    rp_token_cancel(root);
    EXPECT_ENDING(0, RP_END_FAILED, RP_ECANCELED, 1);
}

static int cancel_a_deep_chain(rp_ctx *ctx, void *probe)
{
    rp_token *root, *last, *next;
    EXPECT_OK(rp_token_create(&root, NULL, RP_FOREVER));
    last = root;
    for (unsigned depth = 2; depth <= 1024; depth++, last = next) {
        EXPECT_OK(rp_token_create(&next, last, RP_FOREVER));
        if (last != root)
            rp_token_release(last);
    }
    rp_token_cancel(root);
    rp_token_release(root);
    EXPECT_EQ(rp_token_status(last), RP_ECANCELED);
    rp_token_release(last);
    return probe_succeeds(ctx, probe);
}

Test(token, the_deepest_chain_is_cancelled_and_freed_on_a_small_stack)
{
    size_t least = (size_t)PTHREAD_STACK_MIN, small = (size_t)32 << 10;
    OPEN_POOL(.workers = 1, .stack_size = least > small ? least : small);
    EXPECT_OK(SUBMIT(PROBE(cancel_a_deep_chain, 0)));
    EXPECT_SUCCEEDED(0);
}

static rp_token *shared;
static struct tally born;

static void breed_or_cancel(unsigned index)
{
    if (index == 0) {
        tally_await(&born, 30);
        rp_token_cancel(shared);
        return;
    }
    rp_token *kept[100], *passing;
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        EXPECT_OK(rp_token_create(&passing, shared, RP_FOREVER));
        EXPECT_OK(rp_token_create(&kept[i], i % 2 ? shared : passing, RP_FOREVER));
        rp_token_release(passing);
        tally_add(&born);
    }
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        AWAIT(rp_token_status(kept[i]) == RP_ECANCELED);
        rp_token_release(kept[i]);
    }
}

Test(token, no_child_escapes_a_racing_cancel)
{
    for (unsigned round = 0; round < 20; round++) {
        born = (struct tally){0};
        shared = new_token(NULL, RP_FOREVER);
        race(4, breed_or_cancel);
    }
}

Test(token, a_pool_keeps_its_own_reference_and_is_cancelled_with_it)
{
    rp_token *root = new_token(NULL, RP_FOREVER), *own;
    EXPECT_OK(rp_token_create(&own, root, RP_FOREVER));
    OPEN_POOL(.workers = 1, .token = own);
    rp_token_release(own);
    hold_workers(1);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0)));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .not_before = FAR));
    rp_token_cancel(root);
    EXPECT_EQ(submit_plain(NULL), RP_ECLOSED);
    EXPECT_DISCARDED(0, RP_ECANCELED);
    EXPECT_DISCARDED(1, RP_ECANCELED);
}

Test(token, a_pool_is_born_closed_under_a_dead_token)
{
    rp_token *dead[] = {new_token(NULL, RP_FOREVER), new_token(NULL, PAST)};
    rp_token_cancel(dead[0]);
    for (size_t i = 0; i < COUNT_OF(dead); i++) {
        OPEN_POOL(.workers = 1, .token = dead[i]);
        EXPECT_EQ(submit_plain(NULL), RP_ECLOSED);
    }
}

static bool expire_a_stuck_pool(int64_t window_ns)
{
    rp_deadline deadline = rp_in_ns(window_ns);
    OPEN_POOL(.workers = 1, .capacity = 1, .token = new_token(NULL, deadline));
    bool ready = SUBMIT(PROBE(probe_holds, 0)) == RP_OK && SUBMIT(PROBE(probe_succeeds, 1)) == RP_OK;
    AWAIT(tally_count(&ran) > 0 || now_ns() >= deadline.ns);
    ready = ready && now_ns() < deadline.ns;
    if (ready) {
        EXPECT_EQ(submit_plain(NULL), RP_ECLOSED);
        EXPECT_GE(now_ns(), deadline.ns);
        EXPECT_DISCARDED(1, RP_ETIMEDOUT);
    }
    gate_open(&probes[0].go);
    return ready;
}

Test(token, a_pool_expires_with_it_though_its_worker_is_stuck)
{
    WIDENING(expire_a_stuck_pool);
}

Test(token, cancelling_a_pool_leaves_its_token_alone)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.workers = 1, .token = token);
    rp_pool_cancel(pool);
    destroy_pool();
    EXPECT_OK(rp_token_status(token));
    rp_token_cancel(token);
}

static void cancel_or_destroy(unsigned index)
{
    index ? rp_token_cancel(shared) : destroy_pool();
}

Test(token, may_be_cancelled_while_its_pool_is_destroyed)
{
    for (unsigned round = 0; round < 30; round++) {
        shared = new_token(NULL, RP_FOREVER);
        OPEN_POOL(.workers = 1, .token = shared);
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .not_before = rp_in_ns(50000), .token = shared));
        race(2, cancel_or_destroy);
        EXPECT_EQ(tally_count(&probes[0].endings), 1);
    }
}
