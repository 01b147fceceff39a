#include "lane/lane.h"

#include "lane/keys.h"
#include "lane/reaper.h"
#include "lane/template.h"
#include "sys/invariant.h"

#include <stdlib.h>

_Static_assert(POSITION_BITS == 64 - CURSOR_COUNT_SHIFT, "the head's count is the room's position");

static int init_shards(struct lane *lane)
{
    const struct lane_shape *shape = &lane->shape;
    lane->shards = rp_sys_alloc_aligned(shape->shards * sizeof *lane->shards);
    if (!lane->shards)
        return RP_ENOMEM;
    EACH_SHARD (shard, lane) {
        size_t share = (shape->capacity + shard_number(lane, shard)) / shape->shards;
        struct ring_shape ring = {
            .capacity = share,
            .most_capacity = MAX(share, shape->most_capacity),
            .siblings = shape->shards,
            .counts_running = shape->counts_running,
            .stamped = shape->keeps_time,
            .spin_rate = shape->spin_rate,
        };
        if (rp_ring_init(&shard->ring, &ring) != RP_OK)
            return RP_ENOMEM;
        list_init(&shard->late);
        list_init(&shard->moved);
        fetch_add(&lane->finished, ring_admissions(&shard->ring));
    }
    return RP_OK;
}

int rp_lane_init(struct lane *lane, const struct lane_shape *shape)
{
    INVARIANT(shape->shards >= 1 && shape->shards <= MIN(MOST_SHARDS, shape->capacity));
    lane->shape = *shape;
    lane->registry.seed = lane->seed = rp_sys_random_seed();
    rp_cache_init(&lane->cache, shape->family_records);
    list_init(&lane->delays.periodic);
    list_init(&lane->dead.queue);
    word *times[] = {&lane->delays.next_due, &lane->reaper.due, &lane->reaper.scan_at, &lane->reaper.trim_at};
    for (size_t i = 0; i < sizeof times / sizeof times[0]; i++)
        store_relaxed(times[i], NEVER);
    struct table_shape histograms = {sizeof(struct histograms), FIRST_SLOTS, false};
    if (shape->has_histograms && !rp_table_init(&lane->histograms, histograms))
        return RP_ENOMEM;
    lane->listener = rp_listener_create(rp_reaper_note_cancel, lane);
    if (!lane->listener || !rp_slots_init(&lane->slots) || !rp_room_init(&lane->room, shape->spin_rate))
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
    for (struct lane_slot *slot = NULL; (slot = rp_slots_next(&lane->slots, slot));) {
        if (slot->template)
            rp_template_install(lane, slot, NULL);
        if (slot->token_credit.count ||
            slot->group_credit.count) { /* A store would make the page resident. */
            token_credit_return(&slot->token_credit);
            token_credit_return(&slot->group_credit);
        }
        for (enum record_size size = 0; size < RECORD_SIZES; size++)
            free(slot->magazines[size]);
    }
    for (unsigned i = 0; lane->shards && i < lane->shape.shards; i++)
        rp_ring_destroy(&lane->shards[i].ring);
    free(lane->shards);
    rp_keys_destroy(lane);
    rp_timers_destroy(&lane->delays.timers);
    rp_cache_destroy(&lane->cache);
    rp_registry_destroy(&lane->registry);
    rp_room_destroy(&lane->room);
    rp_slots_destroy(&lane->slots);
    rp_table_destroy(&lane->histograms);
}

unsigned rp_lane_note_retired(struct lane *lane)
{
    rp_room_wake_all(&lane->room);
    if (!(lane_flags(lane) & LANE_HAS_BEATS))
        return 0;
    set_bits(&lane->flags, LANE_BEATS_OVER);
    rp_reaper_suspect(lane); /* Those whose beat is due are in a ring or a ready queue. */
    return NEWS_CHORE;
}

unsigned rp_lane_close(struct lane *lane)
{
    EACH_SHARD (shard, lane)
        ring_close(&shard->ring);
    set_bits(&lane->flags, LANE_CLOSED);
    rp_room_raise_fd(&lane->room);
    return rp_lane_note_retired(lane) | NEWS_FINISHED;
}

unsigned rp_lane_abandon(struct lane *lane)
{
    lane_set_follow_ups(lane, LANE_SEALED);
    EACH_SHARD (shard, lane)
        ring_close(&shard->ring);
    set_bits(&lane->flags, LANE_CLOSED | LANE_DISCARDING | LANE_UNSWEPT);
    EACH_SHARD (shard, lane)
        set_bits(&shard->attention, SHARD_DISCARDING);
    return rp_lane_close(lane) & ~(unsigned)NEWS_CHORE;
}

bool rp_lane_has_work(const struct lane *lane)
{
    /* The ring comes first, because a job that is being moved is flagged before it leaves the ring. */
    EACH_SHARD (shard, lane)
        if (!ring_is_empty(&shard->ring) || shard_has_queued(shard))
            return true;
    return false;
}

uint64_t rp_lane_backlog(const struct lane *lane)
{
    uint64_t backlog = 0;
    EACH_SHARD (shard, lane)
        backlog += ring_length(&shard->ring) + load_relaxed(&shard->queued);
    return backlog;
}

bool rp_lane_is_idle(const struct lane *lane)
{
    /* Read first, `finished` can only be behind, and by less than a wrap of the count if it is found
     * unchanged. If it has changed, whoever changed it has news. */
    uint64_t finished = lane_finished(lane), admitted = 0;
    EACH_SHARD (shard, lane)
        admitted += ring_admissions(&shard->ring);
    return (admitted - finished) * CURSOR_COUNT_ONE == 0 && lane_finished(lane) == finished;
}

struct ring_level rp_lane_level(const struct lane *lane)
{
    struct ring_level sum = {0};
    EACH_SHARD (shard, lane) {
        struct ring_level level = rp_ring_level(&shard->ring);
        sum.counted += level.counted;
        sum.free += level.free;
    }
    uint64_t capacity = lane_capacity(lane);
    sum.free = MIN(sum.free, capacity - MIN(sum.counted, capacity));
    return sum;
}

uint64_t rp_lane_counted_at_least(const struct lane *lane)
{
    uint64_t counted = 0;
    EACH_SHARD (shard, lane)
        counted += rp_ring_counted_at_least(&shard->ring);
    return counted;
}

uint64_t rp_lane_waiting(const struct lane *lane)
{
    /* Each acquire pairs with a change in lane/take.c, where a holder is uncounted before its room is freed.
     */
    for (;;) {
        uint64_t holders = load_acquire(&lane->holders), counted = rp_lane_level(lane).counted;
        uint64_t holders_now = load_acquire(&lane->holders);
        holders = MIN(holders, holders_now);
        if (counted >= holders)
            return counted - holders;
    }
}

void rp_lane_set_capacity(struct lane *lane, size_t capacity)
{
    ring_set_capacity(&lane->shards[0].ring, capacity);
    rp_room_raise_fd(&lane->room);
    rp_room_wake_all(&lane->room);
}

static bool has_room_for_waiters(const struct lane *lane)
{
    return room_has_waiters(&lane->room) && rp_lane_level(lane).free > 0;
}

void rp_lane_note_leaving(struct lane *lane, bool for_long)
{
    if (for_long && room_is_wanted(&lane->room) && !lane_peek(lane))
        rp_lane_wake_submitter(lane);
}

bool rp_lane_wake_submitter(struct lane *lane)
{
    return has_room_for_waiters(lane) && rp_room_wake_oldest(&lane->room);
}

void rp_lane_note_polled(struct lane *lane)
{
    if (has_room_for_waiters(lane) && !lane_peek(lane))
        rp_room_nudge(&lane->room);
}

unsigned rp_lane_note_voids(struct lane *lane, unsigned freed)
{
    /* Skipped tickets free no count, but they do free slots. This leaves the waiters' requests alone, because
     * a submitter frozen between clearing one and waking would strand them. */
    if (room_has_waiters(&lane->room))
        rp_room_wake_oldest(&lane->room);
    if (freed == 0)
        return 0;
    rp_room_raise_fd(&lane->room);
    fetch_add(&lane->finished, freed);
    return NEWS_FINISHED;
}
