/* Jobs that wait for other groups. */
#include "later.h"

LATER_SUITE(after);

/* Returns a group whose one job, probes[index], runs until its gate opens. */
static rp_group *start_group(unsigned index, rp_job_fn fn)
{
    rp_group *group = new_group(NULL, 0);
    EXPECT_OK(SUBMIT(PROBE(fn, index), .group = group));
    AWAIT_START(index);
    return group;
}

/* ---- When it starts ---- */

Test(after, it_waits_on_no_worker_until_every_group_has_finished)
{
    for (EACH_POOL(.workers = 4)) {
        rp_group *one = start_group(0, probe_holds), *other = start_group(1, probe_holds);
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), AFTER(one, new_group(NULL, 0), other, one)));
        gate_open(&probes[0].go);
        EXPECT_SUCCEEDED(0);
        EXPECT_NOT_RUN(2);
        EXPECT(stats().queued == 1 && stats().active == 1);
        gate_open(&probes[1].go);
        EXPECT_SUCCEEDED(2);
        drain();
    }
}

Test(after, a_group_has_finished_only_once_its_callbacks_have_returned)
{
    for (EACH_POOL(.workers = 2)) {
        rp_group *group = new_group(NULL, 0);
        EXPECT_OK(SUBMIT(.fn = probe_suspends, .arg = &probes[0], .done = probe_done_and_hold, .group = group,
                         .idempotent = true, .retry = RETRY(.max_attempts = 2)));
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), AFTER(group)));
        rp_complete(await_handle(0, 1), JOB_ERROR);
        rp_complete(await_handle(0, 2), 0);
        EXPECT_ENDING(0, RP_END_SUCCEEDED, 0, 2);
        EXPECT_NOT_RUN(1);
        release_probes();
        EXPECT_SUCCEEDED(1);
    }
}

Test(after, any_moment_since_the_submit_will_do_for_each_group)
{
    for (EACH_POOL(.workers = 4)) {
        rp_group *one = start_group(0, probe_holds), *other = start_group(1, probe_holds);
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), AFTER(one, other)));
        gate_open(&probes[0].go);
        EXPECT_OK(rp_group_wait(one, PATIENTLY));
        EXPECT_OK(SUBMIT(PROBE(probe_holds_and_fails, 3), .group = one));
        gate_open(&probes[1].go);
        EXPECT_SUCCEEDED(2);
        release_probes();
    }
}

Test(after, a_job_that_joins_the_group_before_that_moment_is_waited_for)
{
    for (EACH_POOL(.workers = 3)) {
        rp_group *group = start_group(0, probe_holds);
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), AFTER(group)));
        EXPECT_OK(SUBMIT(PROBE(probe_holds, 1), .group = group));
        gate_open(&probes[0].go);
        EXPECT_SUCCEEDED(0);
        EXPECT_NOT_RUN(2);
        release_probes();
        EXPECT_SUCCEEDED(2);
    }
}

Test(after, the_group_may_be_of_many_jobs_or_in_another_pool_that_then_goes)
{
    for (EACH_POOL(.workers = 2)) {
        rp_pool *other;
        rp_group *group = new_group(NULL, variant % 2 ? RP_ORDERED : 0);
        EXPECT_OK(rp_pool_create(&other, &(rp_config){.workers = 2, .capacity = 2048}));
        EXPECT_OK(SUBMIT_TO(other, PROBE(probe_holds, 0), .group = group));
        for (unsigned i = 0; i < 1500; i++) /* enough for the group to count on stripes */
            EXPECT_OK(SUBMIT_TO(other, .fn = count_job, .group = group));
        EXPECT_OK(SUBMIT(.fn = in_order_job, .arg = AS_ARG(1501), AFTER(group)));
        release_probes();
        rp_pool_destroy(other);
        drain();
        EXPECT_EQ(tally_count(&ran), 1502);
    }
}

Test(after, a_long_chain_runs_in_order)
{
    for (EACH_POOL(.workers = 2)) {
        rp_group *last = NULL, *next;
        for (unsigned i = 0; i < 1500; i++, last = next) {
            EXPECT_OK(rp_group_create(&next, NULL, 0));
            EXPECT_OK(SUBMIT(.fn = in_order_job, .arg = AS_ARG(i), .group = next, .after = &last,
                             .after_count = i > 0));
            rp_group_release(last);
        }
        rp_group_release(last);
        drain();
        EXPECT_EQ(tally_count(&ran), 1500);
    }
}

Test(after, dependents_of_one_group_run_side_by_side)
{
    for (EACH_BUFFERED_POOL(.workers = 3)) {
        rp_group *group = start_group(0, probe_holds);
        for (unsigned i = 0; i < 3; i++)
            EXPECT_OK(SUBMIT(.fn = meet_job, .arg = AS_ARG(4), AFTER(group)));
        release_probes();
        drain();
    }
}

Test(after, it_then_obeys_its_delay_a_pause_a_rate_and_a_limit)
{
    rp_pool *parent = OPEN_CHILD_OF(3, .workers = 1, .rate = HOURLY, .burst = 2);
    rp_group *group = new_group(NULL, 0);
    rp_deadline start = BRIEFLY;
    EXPECT_OK(SUBMIT_TO(parent, PROBE(probe_holds, 0), .group = group));
    EXPECT_OK(SUBMIT(PROBE(probe_holds, 1), AFTER(group)));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), AFTER(group), .not_before = start));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 3), AFTER(group), .not_before = FAR));
    EXPECT_OK(rp_pool_pause(pool, PATIENTLY));
    gate_open(&probes[0].go);
    EXPECT_OK(rp_group_wait(group, PATIENTLY));
    EXPECT_NOT_RUN(1);
    rp_pool_resume(pool);
    AWAIT_START(1);
    EXPECT_NOT_RUN(2);
    release_probes();
    EXPECT_SUCCEEDED(2);
    EXPECT_GE(probes[2].started_ns, start.ns);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 4), AFTER(group)));
    EXPECT_NOT_RUN(4);
    EXPECT_NOT_RUN(3);
    EXPECT_EQ(rp_pool_discard(pool, 9), 2);
}

Test(after, a_retry_does_not_wait_for_the_groups_again)
{
    for (EACH_POOL(.workers = 3)) {
        rp_group *group = new_group(NULL, 0);
        EXPECT_OK(SUBMIT(PROBE(probe_holds_and_fails, 0), AFTER(group), .idempotent = true,
                         .retry = RETRY(.max_attempts = 2)));
        EXPECT_OK(SUBMIT(PROBE(probe_holds, 1), .group = group));
        gate_open(&probes[0].go);
        EXPECT_ENDING(0, RP_END_FAILED, JOB_ERROR, 2);
        release_probes();
    }
}

/* ---- Failures ---- */

Test(after, groups_that_finished_before_the_submit_still_count)
{
    OPEN_POOL(.workers = 2);
    rp_group *good = new_group(NULL, 0), *bad = new_group(NULL, 0);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .group = good));
    EXPECT_OK(SUBMIT(PROBE(probe_holds_and_fails, 1), .group = bad));
    gate_open(&probes[1].go);
    EXPECT_OK(rp_pool_wait(pool, RP_FOREVER));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), AFTER(good)));
    EXPECT_SUCCEEDED(2);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 3), AFTER(good, bad)));
    EXPECT_DISCARDED(3, RP_ECANCELED);
    EXPECT_EQ(SUBMIT(.fn = count_job, AFTER(good), .group = good), RP_EINVAL);
    EXPECT_EQ(SUBMIT(.fn = count_job, AFTER(good, NULL)), RP_EINVAL);
    drain();
}

Test(after, a_failure_spreads_to_what_depends_on_it_and_no_further)
{
    for (EACH_BUFFERED_POOL(.workers = 3)) {
        rp_group *bad = start_group(0, probe_holds_and_fails), *good = start_group(1, probe_holds);
        rp_group *second = new_group(NULL, 0);
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), AFTER(good, bad), .group = second, .key = "a"));
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 3), AFTER(second), .not_before = FAR));
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 4), AFTER(good)));
        gate_open(&probes[0].go);
        EXPECT_DISCARDED(2, RP_ECANCELED); /* It does not wait for its other group. */
        EXPECT_DISCARDED(3, RP_ECANCELED);
        EXPECT_EQ(rp_group_result(second), RP_ECANCELED);
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 5), AFTER(bad)));
        EXPECT_DISCARDED(5, RP_ECANCELED);
        release_probes();
        EXPECT_SUCCEEDED(4);
        drain();
        EXPECT_EQ(tally_count(&reports), 4);
    }
}

Test(after, a_result_counts_only_once_its_group_has_finished)
{
    for (EACH_POOL(.workers = 3)) {
        rp_group *group = start_group(0, probe_holds), *cancelled = new_group(NULL, 0);
        EXPECT_OK(SUBMIT(PROBE(probe_fails, 1), .group = group));
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), AFTER(group)));
        EXPECT_ENDING(1, RP_END_FAILED, JOB_ERROR, 1);
        EXPECT_NOT_ENDED(2);
        release_probes();
        EXPECT_DISCARDED(2, RP_ECANCELED);
        rp_group_cancel(cancelled); /* None of its jobs has failed, so its result is still 0. */
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 3), AFTER(cancelled)));
        EXPECT_SUCCEEDED(3);
    }
}

Test(after, a_failure_goes_down_a_long_chain_on_a_small_stack)
{
    enum {
        LINKS = 20000
    };
    OPEN_POOL(.workers = 1, .capacity = LINKS, .stack_size = 256 << 10);
    rp_group *first = start_group(0, probe_holds_and_fails), *last = first, *next;
    for (unsigned i = 0; i < LINKS; i++, last = next) {
        EXPECT_OK(rp_group_create(&next, NULL, 0));
        EXPECT_OK(SUBMIT(.fn = count_job, .group = next, AFTER(last)));
        rp_group_release(last == first ? NULL : last);
    }
    rp_group_release(last);
    release_probes();
    drain();
    EXPECT_EQ(stats().discarded, LINKS);
}

/* ---- Meanwhile ---- */

Test(after, it_counts_against_the_bound_and_can_be_cancelled_or_discarded)
{
    for (EACH_FIXED_POOL(.workers = 1, .capacity = 4)) {
        rp_group *group = start_group(0, probe_holds), *own = new_group(NULL, 0);
        rp_token *token = new_token(NULL, RP_FOREVER);
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), AFTER(group), .token = token));
        EXPECT_OK(
            SUBMIT(PROBE(probe_succeeds, 2), AFTER(group), .token = token, .not_before = FAR, .key = "a"));
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 3), AFTER(group), .group = own));
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 4), AFTER(group), .key = "a"));
        EXPECT_EQ(TRY_SUBMIT(.fn = count_job, AFTER(group)), RP_EFULL);
        rp_token_cancel(token);
        EXPECT_DISCARDED(1, RP_ECANCELED);
        EXPECT_DISCARDED(2, RP_ECANCELED);
        rp_group_cancel(own);
        EXPECT_DISCARDED(3, RP_ECANCELED);
        EXPECT_EQ(SUBMIT(.fn = count_job, AFTER(group), .token = token), RP_ECANCELED);
        EXPECT_OK(rp_group_wait(own, PATIENTLY));
        EXPECT_EQ(rp_pool_discard(pool, 5), 1);
        AWAIT(tally_count(&probes[4].endings) == 1);
        EXPECT_DISCARDED(4, RP_ECANCELED);
        release_probes();
        drain();
    }
}

static bool expires_meanwhile(int64_t window_ns)
{
    OPEN_POOL(.workers = 1);
    rp_group *group = start_group(0, probe_holds);
    rp_deadline end = rp_in_ns(window_ns);
    bool fits = SUBMIT(PROBE(probe_succeeds, 1), AFTER(group), .expires = end) == RP_OK &&
                SUBMIT(PROBE(probe_succeeds, 2), AFTER(group), .start_by = end, .not_before = FAR) == RP_OK &&
                SUBMIT(PROBE(probe_succeeds, 3), AFTER(group), .token = new_token(NULL, end)) == RP_OK;
    for (unsigned i = 1; fits && i <= 3; i++)
        EXPECT_DISCARDED(i, RP_ETIMEDOUT);
    release_probes();
    rp_pool_cancel(pool);
    return fits;
}

Test(after, it_can_expire)
{
    WIDENING(expires_meanwhile);
}

Test(after, a_stop_discards_it_and_a_drain_waits_for_it)
{
    for (unsigned stops = 0; stops < 2; stops++) {
        for (EACH_POOL(.workers = 2)) {
            rp_group *group = start_group(0, probe_holds);
            EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), AFTER(group)));
            struct call *stopper = call_start_blocked(stops ? stop_pool : shut_down_pool, NULL);
            if (stops)
                EXPECT_DISCARDED(1, RP_ECANCELED);
            release_probes();
            EXPECT_OK(call_join(stopper));
            EXPECT_EQ(tally_count(&probes[1].runs), !stops);
        }
    }
}

Test(after, a_drain_accepts_it_as_a_follow_up_unless_it_is_delayed)
{
    OPEN_POOL(.workers = 2);
    rp_group *group = new_group(NULL, 0);
    FOLLOW_UP(0, pool, .after = &group, .after_count = 1);
    FOLLOW_UP(1, pool, .after = &group, .after_count = 1, .not_before = FAR);
    START_SUBMITTER(pool, 0, .group = group);
    START_SUBMITTER(pool, 1);
    struct call *drainer = call_start_blocked(shut_down_pool, NULL);
    EXPECT_EQ(follow_up_result(1), RP_ECLOSED);
    EXPECT_OK(follow_up_result(0));
    EXPECT_OK(call_join(drainer));
    EXPECT_EQ(stats().succeeded, 3);
}

Test(after, a_longer_cycle_waits_until_it_is_cancelled)
{
    for (EACH_POOL(.workers = 3)) {
        rp_group *one = start_group(0, probe_holds), *other = new_group(NULL, 0);
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .group = other, AFTER(one)));
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .group = one, AFTER(other)));
        release_probes();
        EXPECT_SUCCEEDED(0);
        EXPECT_NOT_ENDED(1);
        rp_group_cancel(other);
        EXPECT_DISCARDED(1, RP_ECANCELED);
        EXPECT_DISCARDED(2, RP_ECANCELED);
    }
}

/* ---- Keys ---- */

Test(after, it_joins_its_keys_line_only_once_its_groups_have_finished)
{
    for (EACH_BUFFERED_POOL(.workers = 2)) {
        rp_group *group = start_group(0, probe_holds);
        EXPECT_OK(SUBMIT(TRACED('c'), AFTER(group), .key = "k"));
        EXPECT_OK(SUBMIT(PROBE(probe_holds, 1), .key = "k"));
        EXPECT_OK(SUBMIT(TRACED('b'), .key = "k"));
        AWAIT_START(1);
        gate_open(&probes[0].go);
        EXPECT_SUCCEEDED(0);
        EXPECT_RAN_ONLY(2);
        EXPECT_OK(SUBMIT(TRACED('d'), .key = "k"));
        release_probes();
        drain();
        EXPECT_STR(trace(), "bcd");
    }
}

Test(after, it_counts_against_its_keys_capacity)
{
    for (EACH_BUFFERED_POOL(.workers = 2, .key_capacity = 1)) {
        rp_group *group = start_group(0, probe_holds_and_fails);
        EXPECT_OK(SUBMIT(.fn = count_job, AFTER(group), .key = "k"));
        EXPECT_EQ(TRY_SUBMIT(.fn = count_job, .key = "k"), RP_EFULL);
        struct call *blocked = call_start_blocked(submit_job, &(rp_job){.fn = count_job, .key = "k"});
        release_probes();
        EXPECT_OK(call_join(blocked));
        drain();
    }
}

Test(after, a_discarded_one_waits_for_its_keys_running_job)
{
    for (EACH_BUFFERED_POOL(.workers = 3)) {
        rp_group *group = start_group(0, probe_holds_and_fails);
        start_holder(pool, 1, "k");
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), AFTER(group), .key = "k"));
        gate_open(&probes[0].go);
        EXPECT_OK(rp_group_wait(group, PATIENTLY));
        EXPECT_NOT_ENDED(2);
        release_probes();
        EXPECT_DISCARDED(2, RP_ECANCELED);
    }
}

Test(after, it_never_merges_nor_is_merged_into)
{
    for (EACH_BUFFERED_POOL(.workers = 2)) {
        rp_group *empty = new_group(NULL, 0);
        start_holder(pool, 0, "k");
        EXPECT_OK(SUBMIT(TRACED('a'), .key = "k", .not_before = FAR));
        EXPECT_OK(SUBMIT(TRACED('b'), AFTER(empty), .key = "k", .key_mode = RP_KEY_MERGE_SOONEST));
        EXPECT_OK(SUBMIT(TRACED('c'), .key = "k", .key_mode = RP_KEY_MERGE));
        EXPECT_EQ(SUBMIT(TRACED('d'), .key = "k", .key_mode = RP_KEY_MERGE), RP_EALREADY);
        release_probes();
        drain();
        EXPECT_STR(trace(), "abc");
    }
}

/* ---- Arguments ---- */

Test(after, the_array_is_copied_and_the_groups_are_kept)
{
    static rp_group *groups[RP_MAX_AFTER];
    OPEN_POOL(.workers = 2, .capacity = RP_MAX_AFTER + 1);
    hold_workers(2);
    for (size_t i = 0; i < RP_MAX_AFTER; i++) {
        EXPECT_OK(rp_group_create(&groups[i], NULL, 0));
        EXPECT_OK(i % 2 ? SUBMIT(.fn = count_job, .group = groups[i]) : RP_OK);
    }
    EXPECT_OK(SUBMIT(.fn = in_order_job, .arg = AS_ARG(RP_MAX_AFTER / 2), .after = groups,
                     .after_count = RP_MAX_AFTER));
    for (size_t i = 0; i < RP_MAX_AFTER; i++) {
        rp_group_release(groups[i]);
        groups[i] = NULL;
    }
    drain();
    EXPECT_EQ(tally_count(&ran), RP_MAX_AFTER / 2 + 1);
}

static rp_group *inherited;

static void refuse_an_inherited_group(void)
{
    EXPECT_OK(rp_pool_create(&pool, &(rp_config){.caller_driven = true}));
    EXPECT_EQ(SUBMIT(.fn = count_job, AFTER(inherited)), RP_EFORKED);
}

Test(after, bad_arguments_are_refused)
{
    static rp_group *many[RP_MAX_AFTER + 1];
    OPEN_POOL(.caller_driven = true);
    rp_group *group = inherited = new_group(NULL, 0), *ordered = new_group(NULL, RP_ORDERED);
    for (size_t i = 0; i < COUNT_OF(many); i++)
        many[i] = group;
    EXPECT_EQ(SUBMIT(.fn = count_job, .after = many, .after_count = COUNT_OF(many)), RP_EINVAL);
    EXPECT_EQ(SUBMIT(.fn = count_job, .after_count = 1), RP_EINVAL);
    EXPECT_EQ(SUBMIT(.fn = count_job, AFTER(ordered, group), .group = group), RP_EINVAL);
    EXPECT_EQ(SUBMIT(.fn = count_job, AFTER(group, NULL)), RP_EINVAL);
    EXPECT_EQ(SUBMIT(.fn = count_job, AFTER(group), .every_ns = 1), RP_EINVAL);
    EXPECT_EQ(SUBMIT(.fn = count_job, AFTER(group), .group = ordered), RP_EINVAL);
    EXPECT_EQ(stats().submitted, 0);
    expect_in_fork(refuse_an_inherited_group);
    EXPECT_OK(SUBMIT(.fn = count_job, .after = many, .group = group));
}
