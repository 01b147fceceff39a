/* The wait queue and the table under it, with entries that no thread sleeps on. */
#include "fixture.h"
#include "sync/waitlist.h"

SUITE(sync_waitlist);

enum {
    SLEEPERS = 3 * TABLE_FIRST_ITEMS, /* three levels of the tree, and three chunks of the table */
    SCRAMBLE = 1237                   /* has no factor in common with that */
};

static struct waitlist list;
static struct waitlist_sleep sleeps[SLEEPERS]; /* by rank */

static void join_in_scrambled_order(void)
{
    EXPECT(rp_waitlist_init(&list));
    for (unsigned i = 0; i < SLEEPERS; i++)
        EXPECT(rp_waitlist_join(&list, i * SCRAMBLE % SLEEPERS, &sleeps[i * SCRAMBLE % SLEEPERS]));
}

Test(sync_waitlist, sleepers_are_first_in_order_of_rank_whoever_has_left)
{
    struct waitlist_sleep aside;
    join_in_scrambled_order();
    EXPECT(rp_waitlist_join(&list, UNRANKED, &aside));
    for (unsigned rank = 1; rank < SLEEPERS; rank += 2)
        EXPECT(!rp_waitlist_leave(&list, sleeps[rank]));
    for (unsigned rank = 0; rank < SLEEPERS; rank += 2) {
        struct waitlist_first first = rp_waitlist_first(&list);
        EXPECT(first.rank == rank && first.entry == sleeps[rank].entry);
        EXPECT_EQ(rp_waitlist_wake(first.entry), WAKE_FOUND | WAKE_COMPLETED);
        EXPECT_EQ(rp_waitlist_wake(first.entry), 0);
    }
    EXPECT(!rp_waitlist_first(&list).entry);
    EXPECT(rp_waitlist_leave(&list, sleeps[0]));
    rp_waitlist_destroy(&list);
}

Test(sync_waitlist, a_broadcast_signals_everyone_and_changes_no_place)
{
    join_in_scrambled_order();
    rp_waitlist_broadcast(&list);
    for (unsigned rank = 0; rank < SLEEPERS; rank++) {
        EXPECT(load_relaxed(&sleeps[rank].entry->state) != sleeps[rank].asleep);
        EXPECT_EQ(rp_waitlist_first(&list).rank, rank);
        EXPECT(!rp_waitlist_leave(&list, sleeps[rank]));
    }
    rp_waitlist_destroy(&list);
}

Test(sync_waitlist, a_crowd_that_comes_and_goes_keeps_its_table_dense)
{
    join_in_scrambled_order();
    for (unsigned i = 0; i < 10 * SLEEPERS; i++) {
        struct waitlist_sleep *sleep = &sleeps[i % SLEEPERS];
        rp_waitlist_leave(&list, *sleep);
        EXPECT(rp_waitlist_join(&list, i, sleep));
        EXPECT(table_at(&list.entries, rp_table_index_of(&list.entries, sleep->entry)) == sleep->entry);
    }
    EXPECT_IN(table_used(&list.entries), SLEEPERS, 3 * SLEEPERS);
    rp_waitlist_destroy(&list);
}
