#include "lane/firing.h"

#include "lane/delays.h"
#include "lane/due.h"
#include "lane/keys.h"
#include "lane/ready.h"
#include "sys/invariant.h"

/* Call once the job's timer is gone. Returns false if another hold still has it. */
static bool release(struct lane *lane, struct record *record, bool is_dead)
{
    INVARIANT(record_is(record, HOLD_TIMER));
    return record->options & JOB_KEYED ? rp_keys_release_hold(lane, record, HOLD_TIMER, is_dead)
                                       : record_release(record, HOLD_TIMER);
}

static unsigned cancel(struct lane *lane, struct record *record)
{
    delays_remove(lane, record);
    return release(lane, record, true) ? rp_dead_push_from_timer(lane, record) : 0;
}

static void on_cancel(void *arg)
{
    struct record *record = arg;
    struct lane *lane = long_of(record)->lane;
    delays_lock(lane);
    unsigned events = record_is(record, HOLD_TIMER) ? cancel(lane, record) : 0;
    lane->shape.notify(lane, events | delays_unlock(lane));
}

void rp_firing_watch(struct lane *lane, struct record *record)
{
    if (!(record->options & JOB_WATCHED) || long_of(record)->watching)
        return;
    long_of(record)->lane = lane;
    long_of(record)->watching = true;
    record_watch(record, &long_of(record)->watch, on_cancel, record);
}

unsigned rp_firing_check(struct lane *lane, struct record *record)
{
    return lane_job_status(lane, record) == RP_OK ? 0 : cancel(lane, record);
}

unsigned rp_firing_fire(struct lane *lane, int64_t now)
{
    uintptr_t owners[TIMERS_PER_POP];
    unsigned events = 0;
    delays_lock(lane);
    size_t count = rp_timers_pop(&lane->delays.timers, now, owners, TIMERS_PER_POP);
    for (size_t i = 0; i < count; i++) {
        prefetch_for_write(owners[i]);
        prefetch_for_write(owners[i] + CACHE_LINE);
    }
    for (size_t i = 0; i < count; i++) {
        struct record *record = (struct record *)owners[i];
        int64_t deadline = record_deadline(record);
        bool is_dead = record_status(record) != RP_OK;
        delays_note_popped(record);
        if (!release(lane, record, is_dead))
            /* A cancel since that status fires its watch, which waits for this lock, before its listener. */
            events |= due_note_waiting(lane, deadline);
        else if (is_dead)
            events |= rp_dead_push(lane, record);
        else
            events |= rp_ready_push(lane, &lane->shards[record->shard], record);
    }
    return events | delays_unlock(lane);
}

unsigned rp_firing_end_beats(struct lane *lane)
{
    unsigned events = 0;
    delays_lock(lane);
    set_bits(&lane->flags, LANE_ENDING_BEATS); /* A caller's run must wait for this, and not go past. */
    clear_bits(&lane->flags, LANE_BEATS_OVER);
    LIST_EACH (link, &lane->delays.periodic)
        events |= rp_firing_check(lane, record_linked_by(link));
    clear_bits(&lane->flags, LANE_ENDING_BEATS);
    return events | delays_unlock(lane);
}

/* A key's line goes first, or discarding its delayed holder would let the next job start. */
bool rp_firing_pull(struct lane *lane, struct record **to_end, unsigned *events)
{
    uintptr_t owner;
    delays_lock(lane);
    bool found = rp_keys_pull(lane, to_end);
    if (!found && (found = rp_timers_pop(&lane->delays.timers, NEVER, &owner, 1))) {
        struct record *record = (struct record *)owner;
        delays_note_popped(record);
        *to_end = release(lane, record, true) ? record : NULL;
    }
    *events |= delays_unlock(lane);
    return found;
}

static void note_new_run(uintptr_t owner, uint32_t run)
{
    ((struct record *)owner)->timer_run = run;
}

void rp_firing_shrink(struct lane *lane)
{
    delays_lock(lane);
    rp_timers_shrink(&lane->delays.timers, note_new_run);
    delays_unlock(lane);
}
