/* The wait queue by itself. In this build its tree has two roots, and its table grows at the third entry. */
#include "sync/waitlist.h"

#include "explorer/model.h"
#include "sys/futex.h"

enum {
    MOST_FILLERS = 6 /* these fill two levels of the tree */
};

static struct waitlist list;
static struct waitlist_sleep fillers[MOST_FILLERS], sleeps[MOST_THREADS];
static word is_over;

/* Later sleepers go below the fillers, which are never first. */
static void open_list(unsigned filler_count)
{
    list = (struct waitlist){0};
    is_over = (word){0};
    set_racing(false);
    CHECK(rp_waitlist_init(&list));
    for (unsigned i = 0; i < filler_count; i++)
        CHECK(rp_waitlist_join(&list, UNRANKED, &fillers[i]));
}

static void join_by_number(void)
{
    CHECK(rp_waitlist_join(&list, this_thread(), &sleeps[this_thread()]));
}

SCENARIO(waitlist, mending_a_bound_hides_no_sleeper, SMALL, ONE_CPU | WEAK)
{
    open_list(pick(2) ? 2 : MOST_FILLERS);
    struct waitlist_sleep stale;
    CHECK(rp_waitlist_join(&list, pick(2), &stale));
    rp_waitlist_leave(&list, stale);
    set_racing(true);
    unsigned sleeper = spawn(join_by_number);
    rp_waitlist_first(&list);
    join(sleeper);
    CHECK(rp_waitlist_first(&list).entry == sleeps[sleeper].entry);
    rp_waitlist_destroy(&list);
}

static unsigned fronts;

static void join_and_see_if_first(void)
{
    join_by_number();
    uint64_t first = rp_waitlist_first(&list).rank;
    CHECK(first > 0 && first <= this_thread());
    fronts += first == this_thread();
}

SCENARIO(waitlist, one_of_two_that_join_at_once_finds_itself_first, SMALL, ONE_CPU | WEAK)
{
    fronts = 0;
    open_list(2 * pick(4));
    set_racing(true);
    unsigned older = spawn(join_and_see_if_first), younger = spawn(join_and_see_if_first);
    join(older);
    join(younger);
    CHECK(fronts > 0 && sleeps[older].entry != sleeps[younger].entry);
    CHECK(rp_waitlist_first(&list).rank == MIN(older, younger));
    rp_waitlist_destroy(&list);
}

static void sleep_until_over(void)
{
    for (bool may_leave = false; !may_leave;) {
        struct waitlist_sleep sleep;
        CHECK(rp_waitlist_join(&list, 0, &sleep));
        if (!(may_leave = load_relaxed(&is_over)))
            rp_sys_futex_wait(&sleep.entry->state, sleep.asleep, NEVER);
        rp_waitlist_leave(&list, sleep);
    }
}

/* A broadcast has two sleepers awake at once here, so it outlives one that freezes. */
SCENARIO(waitlist, broadcast_reaches_everyone_past_a_frozen_sleeper, VAST, ONE_CPU | WEAK)
{
    open_list(0);
    unsigned victim = spawn_freezable(sleep_until_over), others[4];
    for (unsigned i = 0; i < 4; i++)
        others[i] = spawn(sleep_until_over);
    await_rest();
    set_racing(true);
    if (pick(2)) { /* Those whom this wakes may sleep again before the next. */
        rp_waitlist_broadcast(&list);
        dawdle();
    }
    exchange(&is_over, 1);
    rp_waitlist_broadcast(&list);
    for (unsigned i = 0; i < 4; i++)
        join(others[i]);
    thaw(victim);
    join(victim);
    rp_waitlist_destroy(&list);
}

static void wake_the_first(void)
{
    struct waitlist_entry *first = rp_waitlist_first(&list).entry;
    if (first)
        rp_waitlist_wake(first);
}

SCENARIO(waitlist, frozen_waker_hides_no_sleeper, SMALL, ONE_CPU | WEAK)
{
    open_list(0);
    unsigned sleeper = spawn(sleep_until_over);
    await_rest();
    exchange(&is_over, 1);
    set_racing(true);
    unsigned victim = spawn_freezable(wake_the_first);
    await_rest();
    wake_the_first();
    join(sleeper);
    thaw(victim);
    join(victim);
    rp_waitlist_destroy(&list);
}

static void join_and_broadcast(void)
{
    CHECK(rp_waitlist_join(&list, 0, &sleeps[0]));
    rp_waitlist_broadcast(&list);
}

SCENARIO(waitlist, leaver_that_carries_a_broadcast_on_skips_no_new_sleeper, SMALL, WEAK)
{
    open_list(2);
    rp_waitlist_leave(&list, fillers[0]);
    set_racing(true);
    unsigned caller = spawn(join_and_broadcast);
    rp_waitlist_leave(&list, fillers[1]);
    join(caller);
    CHECK(load_relaxed(&sleeps[0].entry->state) != sleeps[0].asleep);
    rp_waitlist_destroy(&list);
}

SCENARIO(waitlist, entry_that_is_in_use_can_be_found_while_the_table_grows, SMALL, WEAK)
{
    open_list(2);
    set_racing(true);
    unsigned sleeper = spawn(join_by_number);
    dawdle();
    size_t used = table_used(&list.entries);
    const struct waitlist_entry *third = table_at(&list.entries, 2);
    CHECK(third ? load_relaxed(&third->rank) <= sleeper : used == 2);
    join(sleeper);
    rp_waitlist_destroy(&list);
}
