/* More calling threads than a pool or a queue keeps private state for. */
#include "fixture.h"

SUITE(crowd);

enum {
    CROWD = 100,
    CAPACITY = 3
};

static void submit_each_way(unsigned index)
{
    EXPECT_EQ(rp_try_submit(pool, count_job, NULL), RP_EFULL);
    EXPECT_EQ(TRY_SUBMIT(.fn = count_job, .key = "held", .key_mode = RP_KEY_MERGE), RP_EALREADY);
    static struct tally refused;
    if (tally_add(&refused) == CROWD)
        release_workers();
    EXPECT_OK(submit_plain(NULL));
    EXPECT_OK(rp_submit_batch(pool, count_job, (void *[2]){0}, 2, RP_FOREVER, NULL));
    EXPECT_OK(SUBMIT(.fn = count_job, .key = index % 2 ? "k" : NULL));
}

Test(crowd, every_submit_is_counted_and_runs)
{
    OPEN_POOL(.workers = 2, .capacity = CAPACITY);
    hold_workers(2);
    for (unsigned i = 0; i < CAPACITY; i++)
        EXPECT_OK(SUBMIT(.fn = count_job, .key = "held"));
    race(CROWD, submit_each_way);
    drain();
    EXPECT_EQ(tally_count(&ran), CAPACITY + 4 * CROWD);
    EXPECT_EQ(stats().submitted, 2 + CAPACITY + 4 * CROWD);
    EXPECT_EQ(stats().rejected, CROWD);
    EXPECT_EQ(stats().merged, CROWD);
}

static rp_queue *queue;
static struct tally deliveries[CROWD];

static void write_or_read(unsigned index)
{
    for (unsigned i = 0; i < 4; i++) {
        unsigned writer = index;
        if (index % 2) {
            EXPECT_OK(rp_queue_write(queue, &writer, RP_FOREVER));
        } else {
            EXPECT_OK(rp_queue_read(queue, &writer, RP_FOREVER));
            tally_add(&deliveries[writer]);
        }
    }
}

Test(crowd, every_item_is_read_once)
{
    EXPECT_OK(rp_queue_create(&queue, sizeof(unsigned), CAPACITY));
    race(CROWD, write_or_read);
    for (unsigned i = 0; i < CROWD; i++)
        EXPECT_EQ(tally_count(&deliveries[i]), i % 2 * 4);
    rp_queue_destroy(queue);
}
