/* The line of blocked submitters by itself, for what a whole pool cannot be made to show. */
#include "fixture.h"
#include "sync/room.h"
#include "sys/thread.h"

SUITE(sync_room);

enum {
    MANY_SLOTS = 1000,    /* more than a consumer frees between nudges */
    SETTLED_NS = 25000000 /* longer than any sleep that a waiter times for itself */
};

static struct room room;

static void open_room(void)
{
    EXPECT(rp_room_init(&room, (struct spin_rate){.cpus = 1}));
}

static struct room_view see_room_after_6_ms(void *arg, bool nearby)
{
    (void)arg, (void)nearby;
    rp_sys_nap(6000000);
    return (struct room_view){.free = 1, .capacity = 1};
}

Test(sync_room, a_submitter_that_keeps_losing_its_room_joins_the_line_within_10_ms)
{
    open_room();
    struct room_waiter waiter = {.room = &room, .backoff = &(struct backoff){0}, .look = see_room_after_6_ms};
    unsigned rounds = 0;
    while (rp_room_wait_briefly(&waiter))
        rounds++;
    EXPECT_IN(rounds, 0, 2); /* Two take 12 ms. */
    room_leave(&waiter);
    rp_room_destroy(&room);
}

struct gauge {
    uint64_t free;
    unsigned looks;
};

static struct room_view read_gauge(void *arg, bool nearby)
{
    struct gauge *gauge = arg;
    (void)nearby;
    gauge->looks++;
    return (struct room_view){.free = gauge->free, .capacity = 64};
}

static bool newcomer_spins(void)
{
    struct gauge gauge = {.free = 64};
    struct room_waiter newcomer = {
        .room = &room, .backoff = &(struct backoff){0}, .look = read_gauge, .arg = &gauge};
    bool saw_room = rp_room_wait_briefly(&newcomer);
    EXPECT(saw_room == (gauge.looks > 0));
    return saw_room;
}

static word is_over;

static void set_over(bool value)
{
    exchange(&is_over, value);
}

static struct room_view see_no_room(void *arg, bool nearby)
{
    (void)arg, (void)nearby;
    return (struct room_view){.capacity = 64, .over = load_acquire(&is_over)};
}

static int sleep_until_woken(void *waiter)
{
    while (!load_acquire(&is_over))
        rp_room_sleep(waiter, NEVER);
    return 0;
}

static int sleep_in_line(void *unused)
{
    (void)unused;
    struct room_waiter waiter = {.room = &room, .backoff = &(struct backoff){0}, .look = see_no_room};
    sleep_until_woken(&waiter);
    room_leave(&waiter);
    return 0;
}

static void release(struct call *sleeper)
{
    set_over(true);
    rp_room_wake_all(&room);
    EXPECT_OK(call_join(sleeper));
}

static struct backoff stalled_backoff;
static struct room_waiter stalled = {.room = &room, .backoff = &stalled_backoff, .look = see_no_room};

/* Opens the room with `stalled` as its front, which is awake after its nap and does nothing more. */
static void open_stalled_line(void)
{
    open_room();
    rp_room_sleep(&stalled, NEVER);
}

static void close_stalled_line(void)
{
    room_leave(&stalled);
    rp_room_destroy(&room);
}

Test(sync_room, nobody_spins_behind_a_front_that_slept_long)
{
    open_stalled_line();
    EXPECT(newcomer_spins()); /* Nobody sleeps. */
    struct call *second = call_start_blocked(sleep_in_line, NULL);
    EXPECT(!newcomer_spins());
    release(second);
    EXPECT(newcomer_spins());
    close_stalled_line();
}

/* Leaves `stalled` awake with a wake to pass on, and the sleeper that is returned counting on that. */
static struct call *sleep_behind_a_stalled_front(void)
{
    open_room();
    struct call *front = call_start_blocked(sleep_until_woken, &stalled);
    struct call *second = call_start_blocked(sleep_in_line, NULL);
    await_asleep("", SETTLED_NS, &(struct census){0});
    set_over(true);
    room_note_freed(&room, 0);
    EXPECT_OK(call_join(front));
    return second;
}

Test(sync_room, a_busy_consumer_wakes_the_next_only_once_the_front_has_had_its_time)
{
    struct call *second = sleep_behind_a_stalled_front();
    store_relaxed(&room.woken_at, INT64_MAX / 2);
    for (uint64_t position = 1; position <= MANY_SLOTS; position++)
        room_note_freed(&room, position);
    EXPECT(thread_stays_asleep(second->id) && room_has_waiters(&room));

    store_relaxed(&room.woken_at, 1);
    room_note_freed(&room, UINT64_C(2) * MANY_SLOTS); /* A consumer may free many at once. */
    EXPECT_OK(call_join(second));
    close_stalled_line();
}

Test(sync_room, a_poll_wakes_nobody_just_after_a_wake)
{
    struct call *second = sleep_behind_a_stalled_front();
    store_relaxed(&room.woken_at, INT64_MAX / 2);
    rp_room_nudge(&room);
    EXPECT(thread_stays_asleep(second->id) && room_has_waiters(&room));

    store_relaxed(&room.woken_at, 1);
    rp_room_nudge(&room);
    EXPECT_OK(call_join(second));
    close_stalled_line();
}

Test(sync_room, an_idle_consumer_wakes_the_next_but_leaves_the_front_its_kept_slot)
{
    stalled.since = 1; /* long ago */
    open_stalled_line();
    struct call *second = call_start_blocked(sleep_in_line, NULL);
    struct call *third = call_start_blocked(sleep_in_line, NULL);
    await_asleep("", SETTLED_NS, &(struct census){0});
    set_over(true);
    EXPECT(rp_room_wake_oldest(&room));
    EXPECT_OK(call_join(second));
    EXPECT_OK(call_join(third)); /* The second has passed its wake on. */
    EXPECT_EQ(load_relaxed(&room.kept), stalled.ticket);
    EXPECT_EQ(rp_room_kept_from(&stalled), 0);
    close_stalled_line();
}

Test(sync_room, an_idle_consumer_starts_the_keeping_that_the_front_asked_for)
{
    stalled.since = 1; /* long ago */
    open_stalled_line();
    EXPECT(room_is_kept(&room));
    int64_t before = now_ns();
    rp_room_wake_oldest(&room);
    EXPECT_IN(load_relaxed(&room.kept_until), before, now_ns() + NS_PER_S);
    close_stalled_line();
}

Test(sync_room, a_waiter_that_gives_up_behind_the_front_does_not_wake_it)
{
    struct census census;
    open_room();
    struct call *front = call_start_blocked(sleep_in_line, NULL);
    await_asleep("", SETTLED_NS, &census);
    rp_room_sleep(&stalled, BRIEFLY.ns);
    room_leave(&stalled);
    await_quiet();
    EXPECT_EQ(threads_woken(&census), 0);
    release(front);
    rp_room_destroy(&room);
}

struct woken_waiter {
    struct room_waiter waiter;
    unsigned sleeps;
};

/* Each sleep looks thoroughly once. This ends the sleep before it begins, with a few slots free. */
static struct room_view wake_for_a_few_slots(void *arg, bool nearby)
{
    struct woken_waiter *woken = arg;
    woken->sleeps += !nearby;
    rp_room_wake(&woken->waiter);
    return (struct room_view){.free = 3, .capacity = 1024};
}

Test(sync_room, one_that_joins_while_another_is_waking_does_not_go_back_for_a_few_slots)
{
    open_room();
    for (unsigned waking = 0; waking < 2; waking++) {
        struct woken_waiter woken = {.waiter = {.room = &room,
                                                .backoff = &(struct backoff){0},
                                                .look = wake_for_a_few_slots,
                                                .arg = &woken,
                                                .since = INT64_MAX / 2}};
        store_relaxed(&room.sleepers, waking);
        rp_room_sleep(&woken.waiter, NEVER);
        /* If this thread was held up for a whole nap, any slot will do. */
        EXPECT_IN(woken.sleeps, woken.waiter.has_napped ? 1 : 1 + waking, 1 + waking);
        room_leave(&woken.waiter);
    }
    rp_room_destroy(&room);
}
