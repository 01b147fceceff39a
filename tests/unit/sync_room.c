/* The line of blocked submitters by itself, for what a whole pool cannot be made to show. */
#include "fixture.h"
#include "sync/room.h"
#include "sys/thread.h"

SUITE(sync_room);

static struct room_view see_room_after_6_ms(void *arg, bool nearby)
{
    (void)arg, (void)nearby;
    rp_sys_nap(6000000);
    return (struct room_view){.free = 1, .capacity = 1};
}

Test(sync_room, a_submitter_that_keeps_losing_its_room_joins_the_line_within_10_ms)
{
    static struct room room;
    EXPECT(rp_room_init(&room, 1, 1, (struct spin_rate){.cpus = 1}));
    struct room_waiter waiter = {.room = &room, .backoff = &(struct backoff){0}, .look = see_room_after_6_ms};
    unsigned rounds = 0;
    while (rp_room_wait_briefly(&waiter))
        rounds++;
    EXPECT_IN(rounds, 0, 3); /* The first is not timed, and the next two take 12 ms. */
    room_leave(&waiter);
    rp_room_destroy(&room);
}
