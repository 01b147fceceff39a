/* The timers, against a sorted copy. */
#include "lane/timers.h"

#include "fixture.h"

SUITE(timers);

enum {
    MOST = 150000 /* enough runs that popping prefetches */
};

static struct timers timers;

/* By owner. Owners count up, so they are also the order of adding. */
static struct {
    int64_t due;
    uint32_t run;
    bool is_gone;
} added[MOST];
static size_t added_count;

static unsigned below(unsigned limit)
{
    static unsigned seed = 1;
    return (unsigned)rand_r(&seed) % limit;
}

static void add(int64_t due)
{
    EXPECT(rp_timers_reserve(&timers));
    added[added_count].due = due;
    added[added_count].run = rp_timers_add(&timers, added_count, due, 0);
    added_count++;
}

static void remove_owner(size_t owner)
{
    EXPECT_EQ(rp_timers_remove(&timers, added[owner].run, owner), !added[owner].is_gone);
    added[owner].is_gone = true;
}

static int compare_owners(const void *left, const void *right)
{
    uintptr_t a = *(const uintptr_t *)left, b = *(const uintptr_t *)right;
    if (added[a].due != added[b].due)
        return added[a].due < added[b].due ? -1 : 1;
    return (a > b) - (a < b);
}

static void pop_all_due_by(int64_t now)
{
    static uintptr_t expected[MOST];
    size_t count = 0;
    for (size_t owner = 0; owner < added_count; owner++)
        if (!added[owner].is_gone && added[owner].due <= now)
            expected[count++] = owner;
    qsort(expected, count, sizeof *expected, compare_owners);
    uintptr_t owners[TIMERS_PER_POP];
    for (size_t done = 0; done < count;) {
        EXPECT_EQ(rp_timers_next_due(&timers), added[expected[done]].due);
        size_t max = 1 + below(TIMERS_PER_POP), popped = rp_timers_pop(&timers, now, owners, max);
        EXPECT_EQ(popped, max < count - done ? max : count - done);
        for (size_t i = 0; i < popped; i++) {
            EXPECT_EQ(owners[i], expected[done++]);
            added[owners[i]].is_gone = true;
        }
    }
    EXPECT_EQ(rp_timers_pop(&timers, now, owners, 1), 0);
}

static void finish(void)
{
    pop_all_due_by(NEVER);
    EXPECT_EQ(rp_timers_next_due(&timers), NEVER);
    rp_timers_destroy(&timers);
}

Test(timers, none_is_due_even_at_the_end_of_time_until_one_is_added)
{
    pop_all_due_by(NEVER);
    add(NEVER);
    add(0);
    add(NEVER);
    pop_all_due_by(NEVER - 1);
    finish();
}

Test(timers, many_come_out_by_time_and_then_by_order_of_adding)
{
    while (added_count < MOST)
        add(below(MOST / 50));
    for (unsigned i = 0; i < MOST / 4; i++)
        remove_owner(below(MOST));
    finish();
}

Test(timers, adding_removing_and_popping_in_turns_keeps_the_order)
{
    for (int64_t now = 0; now < 1000; now += 10) {
        for (unsigned i = below(600); i > 0; i--) {
            add(now + below(200));
            if (below(3) == 0)
                remove_owner(added_count - 1 - below(added_count < 3000 ? (unsigned)added_count : 3000));
        }
        pop_all_due_by(now);
    }
    finish();
}

/* Each run that is filled keeps a straggler or two, which must not pin it. */
Test(timers, stragglers_do_not_strand_memory)
{
    for (size_t owner = 0; owner < MOST; owner++) {
        add(below(1000));
        if (owner % 100 != 0)
            remove_owner(owner);
    }
    EXPECT_IN(timers.run_count, 1, MOST / 100 / 64 + 1);
    finish();
}

static void add_with_slack(int64_t due_us, int64_t slack_us)
{
    EXPECT(rp_timers_reserve(&timers));
    rp_timers_add(&timers, added_count++, due_us * NS_PER_US, slack_us * NS_PER_US);
}

/* Pops the timers that the next wake serves, and expects so many, at that time. */
static void expect_wake(int64_t at_us, size_t count)
{
    uintptr_t owners[TIMERS_PER_POP];
    EXPECT_EQ(rp_timers_next_wake(&timers), at_us * NS_PER_US);
    EXPECT_EQ(rp_timers_pop(&timers, at_us * NS_PER_US, owners, TIMERS_PER_POP), count);
}

Test(timers, share_a_wake_only_within_every_slack_and_a_millisecond)
{
    add_with_slack(10000, 5000); /* The next is too far off, so this one is not put off at all. */
    add_with_slack(11100, 1000);
    add_with_slack(11500, 1000);
    add_with_slack(12000, 1000);
    add_with_slack(20000, 1000);
    add_with_slack(20100, 0);
    add_with_slack(20200, 1000);
    expect_wake(10000, 1);
    expect_wake(12000, 3);
    expect_wake(20100, 2);
    add_with_slack(20150, 100); /* It can wait for the wake that is planned. */
    EXPECT_EQ(rp_timers_next_wake(&timers), 20200 * NS_PER_US);
    add_with_slack(20160, 0);
    expect_wake(20160, 2);
    expect_wake(20200, 1);
    EXPECT_EQ(rp_timers_next_wake(&timers), NEVER);
    rp_timers_destroy(&timers);
}

static void ignore_move(uintptr_t owner, uint32_t run)
{
    (void)owner, (void)run;
}

Test(timers, none_is_ever_later_than_its_slack)
{
    enum {
        COUNT = 20000
    };
    static int64_t latest[COUNT];
    size_t wakes = 0;
    for (int64_t now = 0; added_count < COUNT || rp_timers_next_due(&timers) != NEVER; wakes++) {
        for (unsigned i = below(wakes ? 40 : 5000); i > 0 && added_count < COUNT; i--, added_count++) {
            int64_t delay = below(200 * NS_PER_MS), slack = timer_slack(delay, now + delay, NEVER);
            latest[added_count] = now + delay + MIN(delay / 100, NS_PER_MS);
            EXPECT(rp_timers_reserve(&timers));
            rp_timers_add(&timers, added_count, now + delay, slack);
        }
        if (wakes % 64 == 0)
            rp_timers_shrink(&timers, ignore_move);
        now = MAX(now, rp_timers_next_wake(&timers));
        for (uintptr_t owner; rp_timers_pop(&timers, now, &owner, 1);)
            EXPECT_GE(latest[owner], now);
    }
    EXPECT_IN(wakes, 1, COUNT / 8);
    rp_timers_destroy(&timers);
}

Test(timers, a_job_that_must_start_soon_after_its_time_has_little_slack)
{
    EXPECT_EQ(timer_slack(NS_PER_S, 2 * NS_PER_S, 2 * NS_PER_S + 500 * NS_PER_US), 5 * NS_PER_US);
    EXPECT_EQ(timer_slack(-1, NS_PER_S, NEVER), 0);
}
