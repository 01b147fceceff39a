/* Giving memory back after a burst. The sanitizers keep what is freed, so these tests run without them. */
#include "kinds.h"

#include <unistd.h>

TestSuite(release, .init = fixture_init, .fini = kinds_fini, .disabled = UNDER_ASAN || UNDER_TSAN);

enum {
    BURST = 1000000,
    RING_BYTES_EACH = 32 /* the ring's own pages may stay */
};

static long resident_bytes(void)
{
    return (long)thread_status(gettid(), "VmRSS", 10) * 1024;
}

/* One job of the burst stays, as a real program's long timer would. */
static void expect_most_given_back(bool keyed, bool light_load)
{
    long before = resident_bytes();
    hold_workers(1);
    for (unsigned i = 0; i < BURST; i++) {
        if (i == BURST - 1)
            EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .key = "stays", .not_before = FAR));
        else if (keyed)
            EXPECT_OK(SUBMIT(.fn = do_nothing, .key_bytes = &i, .key_len = sizeof i));
        else
            EXPECT_OK(SUBMIT(.fn = do_nothing, .not_before = BRIEFLY));
    }
    long taken = resident_bytes() - before;
    EXPECT_GE(taken, 64L * BURST);
    release_workers();
    for (rp_deadline deadline = PATIENTLY;
         resident_bytes() - before > taken / 4 + (long)RING_BYTES_EACH * BURST;) {
        EXPECT(now_ns() < deadline.ns);
        if (light_load)
            EXPECT_OK(SUBMIT(.fn = count_job, .key = "light", .not_before = BRIEFLY));
        sleep_until_ns(rp_in_ms(10).ns);
    }
    EXPECT_EQ(SUBMIT(.fn = count_job, .key = "stays", .key_mode = RP_KEY_MERGE_SOONEST), RP_EALREADY);
    EXPECT_SUCCEEDED(0);
    drain();
}

Test(release, most_of_a_burst_of_keyed_jobs_goes_back_under_light_load)
{
    OPEN_POOL(.workers = 1, .capacity = BURST);
    expect_most_given_back(true, true);
}

Test(release, most_of_a_burst_of_delayed_jobs_in_a_child_goes_back_under_no_load)
{
    OPEN_CHILD_OF(1, .capacity = BURST);
    expect_most_given_back(false, false);
}
