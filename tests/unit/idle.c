/* Part load: the idle modes, and what shares a wake. */
#include "family/arrivals.h"
#include "fixture.h"
#include "sys/thread.h"

SUITE(idle);

#define EACH_MODE(mode) for (rp_idle mode = RP_IDLE_BALANCED; (mode) <= RP_IDLE_LOW_CPU; (mode)++)

enum {
    WORKERS = 3,
    STREAM = 200 /* jobs; many more than a pool takes to notice a stream */
};

static void send_a_stream(void)
{
    for (unsigned i = 0; i < STREAM; i++) {
        EXPECT_OK(submit_plain(NULL));
        for (int64_t until = now_ns() + 20 * NS_PER_US; now_ns() < until;)
            continue;
    }
    tally_await(&ran, STREAM);
}

Test(idle, every_mode_sleeps_once_jobs_stop_and_is_woken_by_the_next)
{
    EACH_MODE(mode)
    {
        OPEN_POOL(.workers = WORKERS, .idle = mode);
        send_a_stream();
        struct census census;
        await_asleep("ringpool", 20 * NS_PER_MS, &census);
        EXPECT_EQ(census.count, WORKERS);
        EXPECT_OK(submit_plain(NULL));
        tally_await(&ran, STREAM + 1);
    }
}

Test(idle, jobs_that_wait_for_each_other_reach_every_worker_during_a_stream)
{
    EACH_MODE(mode)
    {
        OPEN_POOL(.workers = WORKERS, .idle = mode);
        send_a_stream();
        for (unsigned i = 0; i < WORKERS; i++)
            EXPECT_OK(rp_submit(pool, meet_job, AS_ARG(STREAM + WORKERS)));
        drain();
    }
}

Test(idle, a_small_pool_keeps_its_order_under_a_backlog)
{
    EACH_MODE(mode)
    {
        OPEN_POOL(.workers = 1, .capacity = 2, .idle = mode);
        for (unsigned i = 0; i < 10 * STREAM; i++)
            EXPECT_OK(rp_submit(pool, in_order_job, AS_ARG(i)));
        drain();
        EXPECT_EQ(tally_count(&ran), 10 * STREAM);
    }
}

static bool note_a_stream(int64_t window_ns)
{
    struct arrivals arrivals = {0};
    int64_t most_gap = 250 * NS_PER_US, start = now_ns();
    EXPECT_EQ(rp_arrivals_expects_until(&arrivals, most_gap), 0);
    rp_arrivals_note_work(&arrivals, 1);
    EXPECT_EQ(rp_arrivals_expects_until(&arrivals, most_gap), 0);
    for (int i = 0; i < STREAM; i++)
        rp_arrivals_note_work(&arrivals, (uint64_t)(window_ns / (most_gap / 2)));
    if (now_ns() - start > window_ns)
        return false;
    EXPECT_IN(rp_arrivals_expects_until(&arrivals, most_gap), start + NS_PER_MS, now_ns() + NS_PER_MS);
    for (int i = 0; i < 4; i++) {
        rp_sys_nap(NS_PER_MS);
        rp_arrivals_note_work(&arrivals, 1);
    }
    EXPECT_EQ(rp_arrivals_expects_until(&arrivals, most_gap), 0);
    return true;
}

Test(idle, work_is_expected_only_while_it_has_lately_been_close_together)
{
    WIDENING(note_a_stream);
}

static struct tally cancelled;

static void count_cancel(void *arg, const rp_outcome *outcome)
{
    (void)arg;
    EXPECT_EQ(outcome->result, RP_ECANCELED);
    tally_add(&cancelled);
}

Test(idle, a_stream_of_cancels_never_runs_out_of_room_and_all_of_it_ends)
{
    OPEN_POOL(.workers = 1, .capacity = 16);
    unsigned count = 0;
    for (int64_t until = now_ns() + 40 * NS_PER_MS; now_ns() < until; count++) {
        rp_token *token;
        EXPECT_OK(rp_token_create(&token, NULL, RP_FOREVER));
        EXPECT_OK(SUBMIT(.fn = count_job, .done = count_cancel, .token = token, .not_before = FAR));
        rp_token_cancel(token);
        rp_token_release(token);
    }
    tally_await(&cancelled, count);
    EXPECT_EQ(tally_count(&ran), 0);
    await_quiet();
}
