/* The queue of ready jobs. Turns stand for the jobs. */
#include "job/lineup.h"

#include "fixture.h"

SUITE(lineup);

static struct lineup lineup;

static void put(void (*at_an_end)(struct lineup *lineup, struct ready_job job), uint64_t turn)
{
    EXPECT(lineup_reserve(&lineup, lineup_length(&lineup)));
    at_an_end(&lineup, ready_job_of(NULL, turn, turn % 2));
}

Test(lineup, growing_keeps_the_order_wherever_the_positions_are)
{
    enum {
        HALF = 100
    };
    for (uint32_t start = UINT32_MAX - 2 * HALF; start != 2 * HALF; start++) {
        lineup = (struct lineup){.front = start, .back = start};
        for (unsigned i = 0; i < HALF; i++) {
            put(lineup_append, HALF + i);
            put(lineup_prepend, HALF - 1 - i);
        }
        for (unsigned turn = 0; turn < 2 * HALF; turn++) {
            struct ready_job job = lineup_pop(&lineup);
            EXPECT_EQ(job.turn, turn);
            EXPECT_EQ(job.keyed, turn % 2);
        }
        EXPECT_EQ(lineup_length(&lineup), 0);
        rp_lineup_destroy(&lineup);
    }
}

Test(lineup, each_job_is_previewed_once_before_it_is_popped)
{
    for (unsigned turn = 0; turn < 100; turn++)
        put(lineup_append, turn);
    unsigned previewed = 0;
    while (lineup_length(&lineup) > 0) {
        struct ready_job soon[LINEUP_PREVIEW];
        size_t count = lineup_preview(&lineup, soon, 1 + previewed % LINEUP_PREVIEW);
        for (size_t i = 0; i < count; i++)
            EXPECT_EQ(soon[i].turn, previewed++);
        EXPECT_IN(lineup_pop(&lineup).turn, 0, previewed - 1);
    }
    EXPECT_EQ(previewed, 100);
    rp_lineup_destroy(&lineup);
}
