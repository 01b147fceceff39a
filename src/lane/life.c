#include "lane/life.h"

#include "lane/due.h"
#include "lane/keytable.h"
#include "sys/invariant.h"

#include <stdlib.h>

_Static_assert(POSITION_BITS == 64 - CURSOR_COUNT_SHIFT, "the head's count is the room's position");
_Static_assert(JOB_HAS_LIMITS * 2 - 1 == ROW_FLAGS &&
                   offsetof(struct record_with_arg, timeout_ns) ==
                       offsetof(struct record, done) + 4 * sizeof(struct row),
               "a job's rows are the ring's");

static int init_shards(struct lane *lane)
{
    const struct lane_shape *shape = &lane->shape;
    lane->shards = rp_sys_alloc_aligned(shape->shards * sizeof *lane->shards);
    if (!lane->shards)
        return RP_ENOMEM;
    EACH_SHARD (shard, lane) {
        size_t share = shard_share(lane, shard, shape->capacity);
        struct ring_shape ring = {
            .capacity = share,
            .most_capacity = MAX(share, shape->most_capacity),
            .siblings = shape->shards,
            .counts_running = shape->counts_running,
            .may_shrink = shape->most_capacity || shape->has_limit,
            .spin_rate = shape->spin_rate,
        };
        if (rp_ring_init(&shard->ring, &ring) != RP_OK)
            return RP_ENOMEM;
        lane->is_unusual |= shard->ring.unusual || shape->keeps_time;
        list_init(&shard->late);
        list_init(&shard->resumed);
        fetch_add(&lane->finished, ring_admissions(&shard->ring));
    }
    return RP_OK;
}

static void note_cancel(void *arg)
{
    struct lane *lane = arg;
    lane->shape.notify(lane, rp_due_note_cancel(lane));
}

int rp_lane_init(struct lane *lane, const struct lane_shape *shape)
{
    INVARIANT(shape->shards >= 1 && shape->shards <= MIN(MOST_SHARDS, shape->capacity));
    lane->shape = *shape;
    lane->registry.seed = lane->seed = rp_sys_random_seed();
    rp_cache_init(&lane->cache, shape->family_records);
    list_init(&lane->delays.periodic);
    list_init(&lane->dead.queue);
    list_init(&lane->suspended.all);
    list_init(&lane->after.all);
    list_init(&lane->linger.names);
    store_relaxed(&lane->finished, UINT64_C(1) << POSITION_BITS); /* so that pins never take it below 0 */
    word *times[] = {&lane->delays.times.next_due,
                     &lane->delays.times.next_wake,
                     &lane->suspended.times.next_due,
                     &lane->suspended.times.next_wake,
                     &lane->linger.due,
                     &lane->reaper.due,
                     &lane->reaper.scan_at,
                     &lane->reaper.trim_at};
    for (size_t i = 0; i < sizeof times / sizeof times[0]; i++)
        store_relaxed(times[i], NEVER);
    struct table_shape histograms = {sizeof(struct histograms), FIRST_SLOTS, false};
    if (shape->has_histograms && !rp_table_init(&lane->histograms, histograms))
        return RP_ENOMEM;
    lane->listener = rp_listener_create(note_cancel, lane);
    if (!lane->listener || !rp_slots_init(&lane->threads) || !rp_room_init(&lane->room, shape->spin_rate))
        return RP_ENOMEM;
    return init_shards(lane);
}

void rp_lane_stop_listening(struct lane *lane)
{
    rp_listener_close(lane->listener);
}

void rp_lane_destroy(struct lane *lane)
{
    rp_listener_destroy(lane->listener);
    for (struct lane_thread *thread = NULL; (thread = lane_next_thread(lane, thread));)
        for (enum record_size size = 0; size < RECORD_SIZES; size++)
            free(thread->magazines[size]);
    for (unsigned i = 0; lane->shards && i < lane->shape.shards; i++)
        rp_ring_destroy(&lane->shards[i].ring);
    free(lane->shards);
    rp_keytable_destroy(lane_keytable(lane));
    rp_timers_destroy(&lane->delays.timers);
    rp_timers_destroy(&lane->suspended.timers);
    rp_cache_destroy(&lane->cache);
    rp_registry_destroy(&lane->registry);
    rp_room_destroy(&lane->room);
    rp_slots_destroy(&lane->threads);
    rp_table_destroy(&lane->histograms);
}

static unsigned end_beats_and_lingering(struct lane *lane)
{
    /* The load is handshake P, with rp_linger_add(). */
    bool ends_lingering = load_relaxed(&lane->linger.count) && lower_time(&lane->linger.due, 1);
    if (!(lane_flags(lane) & LANE_HAS_BEATS))
        return ends_lingering ? EVENT_MAINTENANCE : 0;
    set_bits(&lane->flags, LANE_BEATS_OVER);
    rp_due_note_cancel(lane); /* Those whose beat is due are in a ring or a ready queue. */
    return EVENT_MAINTENANCE;
}

unsigned rp_lane_note_retired(struct lane *lane, const struct entry *entry)
{
    if (load_acquire(&entry->blocked)) /* Handshake P, with a submitter that is about to sleep. */
        rp_room_wake_all(&lane->room);
    return end_beats_and_lingering(lane);
}

static void close_rings(struct lane *lane, uint64_t follow_ups)
{
    set_bits(&lane->flags, follow_ups);
    EACH_SHARD (shard, lane)
        ring_close(&shard->ring);
}

unsigned rp_lane_close(struct lane *lane, uint64_t follow_ups)
{
    close_rings(lane, follow_ups);
    set_bits(&lane->flags, LANE_CLOSED);
    rp_room_raise_fd(&lane->room);
    rp_room_wake_all(&lane->room);
    return end_beats_and_lingering(lane) | EVENT_FINISHED;
}

unsigned rp_lane_abandon(struct lane *lane)
{
    close_rings(lane, LANE_SEALED);
    set_bits(&lane->flags, LANE_CLOSED | LANE_DISCARDING | LANE_UNSWEPT);
    EACH_SHARD (shard, lane)
        set_bits(&shard->attention, SHARD_DISCARDING);
    /* A pause does not hold back what has resumed any more. */
    unsigned resumed = lane_has_resumed(lane) ? EVENT_RESUMED : 0U;
    return (rp_lane_close(lane, LANE_SEALED) & ~(unsigned)EVENT_MAINTENANCE) | resumed;
}
