/* The line of blocked submitters by itself, for what a whole pool cannot be made to show. */
#include "fixture.h"
#include "sync/room.h"
#include "sys/thread.h"

SUITE(sync_room);

static struct room room;

static void open_room(uint64_t capacity)
{
    EXPECT(rp_room_init(&room, capacity, 1, (struct spin_rate){.cpus = 1}));
}

static struct room_view see_room_after_6_ms(void *arg, bool nearby)
{
    (void)arg, (void)nearby;
    rp_sys_nap(6000000);
    return (struct room_view){.free = 1, .capacity = 1};
}

Test(sync_room, a_submitter_that_keeps_losing_its_room_joins_the_line_within_10_ms)
{
    open_room(1);
    struct room_waiter waiter = {.room = &room, .backoff = &(struct backoff){0}, .look = see_room_after_6_ms};
    unsigned rounds = 0;
    while (rp_room_wait_briefly(&waiter))
        rounds++;
    EXPECT_IN(rounds, 0, 3); /* The first is not timed, and the next two take 12 ms. */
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

Test(sync_room, nobody_spins_behind_a_front_that_slept_long)
{
    open_room(64);
    struct gauge gauge = {0};
    struct room_waiter front = {
        .room = &room, .backoff = &(struct backoff){0}, .look = read_gauge, .arg = &gauge};
    EXPECT(newcomer_spins());
    rp_room_sleep(&front, NEVER); /* Nobody ends its nap. */
    EXPECT(!newcomer_spins());

    room_leave(&front);
    EXPECT(newcomer_spins()); /* There is no line. */

    rp_room_sleep(&front, NEVER);
    EXPECT(!newcomer_spins());
    gauge.free = 64;
    rp_room_sleep(&front, NEVER); /* It finds room at once. */
    EXPECT(newcomer_spins());
    room_leave(&front);
    rp_room_destroy(&room);
}

static struct room_view see_no_room(void *arg, bool nearby)
{
    (void)arg, (void)nearby;
    return (struct room_view){.capacity = 64};
}

static int sleep_in_line(void *unused)
{
    (void)unused;
    struct room_waiter waiter = {.room = &room, .backoff = &(struct backoff){0}, .look = see_no_room};
    rp_room_sleep(&waiter, NEVER);
    room_leave(&waiter);
    return 0;
}

static struct backoff stalled_backoff;
static struct room_waiter stalled = {.room = &room, .backoff = &stalled_backoff, .look = see_no_room};

/* Opens the room with `stalled` as its front, which is awake after its nap and does nothing more. */
static void open_stalled_line(void)
{
    open_room(64);
    rp_room_sleep(&stalled, NEVER);
}

static void close_stalled_line(void)
{
    room_leave(&stalled);
    rp_room_destroy(&room);
}

Test(sync_room, a_lap_deposes_a_front_only_once_it_has_had_its_time)
{
    open_stalled_line();
    struct call *second = call_start_blocked(sleep_in_line, NULL);
    store_relaxed(&room.wanted, room.lap << MARK_SHIFT | WANTS_MARK);

    store_relaxed(&room.chosen_at, INT64_MAX / 2);
    room_note_freed(&room, room.lap);
    EXPECT_EQ(load_relaxed(&room.front), stalled.ticket);

    store_relaxed(&room.chosen_at, 0);
    room_note_freed(&room, 2 * room.lap - 1);
    EXPECT_EQ(load_relaxed(&room.front), stalled.ticket);
    room_note_freed(&room, 2 * room.lap);
    EXPECT_OK(call_join(second));
    EXPECT(load_relaxed(&room.chosen_at) != 0);
    close_stalled_line();
}

Test(sync_room, an_idle_consumer_wakes_the_next_but_leaves_the_front_its_kept_slot)
{
    open_stalled_line();
    struct call *second = call_start_blocked(sleep_in_line, NULL);
    struct call *third = call_start_blocked(sleep_in_line, NULL);
    store_relaxed(&room.kept, INT64_MAX / 2);
    EXPECT(rp_room_note_idle(&room));
    EXPECT_OK(call_join(second));
    EXPECT_OK(call_join(third)); /* The second has passed its wake on. */
    EXPECT(room_is_kept(&room));
    EXPECT_EQ(rp_room_kept_from(&stalled), 0);
    close_stalled_line();
}

Test(sync_room, an_idle_consumer_starts_the_keeping_that_the_front_asked_for)
{
    stalled.since = 1; /* long ago */
    open_stalled_line();
    EXPECT(room_is_kept(&room));
    int64_t before = now_ns();
    rp_room_note_idle(&room);
    EXPECT_GE((int64_t)load_relaxed(&room.kept), before);
    close_stalled_line();
}

Test(sync_room, a_poll_wakes_nobody_just_after_a_wake)
{
    open_stalled_line();
    struct call *second = call_start_blocked(sleep_in_line, NULL);
    store_relaxed(&room.chosen_at, INT64_MAX / 2);
    rp_room_note_polled(&room);
    EXPECT_EQ(load_relaxed(&room.front), stalled.ticket);

    store_relaxed(&room.chosen_at, 0);
    rp_room_note_polled(&room);
    EXPECT_OK(call_join(second));
    close_stalled_line();
}
