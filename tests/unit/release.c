/* Giving memory back after a burst. The sanitizers keep what is freed, so these tests run without them. */
#include "kinds.h"

#include <sys/mman.h>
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

/* Returns the address of a page that is free in malloc's heap, between blocks that are not. */
static uintptr_t fragment_the_heap(void)
{
    enum {
        BLOCKS = 256,
        BLOCK_BYTES = 120 << 10 /* malloc would map a much larger one by itself */
    };
    static char *volatile blocks[BLOCKS];
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = memset(malloc(BLOCK_BYTES), 1, BLOCK_BYTES);
    uintptr_t middle = (uintptr_t)blocks[BLOCKS / 2] + BLOCK_BYTES / 2;
    for (size_t i = 0; i < BLOCKS; i += 2)
        free(blocks[i]);
    return middle - middle % (uintptr_t)getpagesize();
}

Test(release, most_of_a_burst_of_keyed_jobs_goes_back_under_light_load_and_the_programs_heap_stays)
{
    unsigned char residence;
    OPEN_POOL(.workers = 1, .capacity = BURST);
    uintptr_t hole = fragment_the_heap();
    expect_most_given_back(true, true);
    await_quiet();
    EXPECT_OK(mincore((void *)hole, 1, &residence));
    EXPECT(residence & 1);
}

Test(release, most_of_a_burst_of_delayed_jobs_in_a_child_goes_back_under_no_load)
{
    OPEN_CHILD_OF(1, .capacity = BURST);
    expect_most_given_back(false, false);
}

enum {
    CHILDREN = 300,
    JOBS_EACH = 1000
};

Test(release, most_of_a_burst_that_is_spread_over_many_children_goes_back)
{
    static rp_pool *children[CHILDREN];
    OPEN_POOL(.workers = 2);
    long before = resident_bytes();
    for (size_t i = 0; i < CHILDREN; i++)
        EXPECT_OK(rp_pool_create(&children[i], &(rp_config){.parent = pool}));
    EXPECT_IN((resident_bytes() - before) / CHILDREN, 0, 16 << 10);

    before = resident_bytes();
    hold_workers(2);
    for (unsigned i = 0; i < CHILDREN * JOBS_EACH; i++) {
        rp_job job = {.fn = do_nothing, .key_bytes = &i, .key_len = sizeof i};
        EXPECT_OK(rp_submit_job(children[i % CHILDREN], &job, RP_NO_WAIT));
    }
    long taken = resident_bytes() - before;
    drain();
    AWAIT(resident_bytes() - before < taken / 2);
    for (size_t i = 0; i < CHILDREN; i++)
        rp_pool_destroy(children[i]);
}
