#include "lane/delays.h"

#include "lane/keys.h"
#include "lane/ready.h"
#include "lane/reaper.h"
#include "sys/invariant.h"

unsigned rp_delays_unlock(struct lane *lane)
{
    int64_t before = load_time(&lane->delays.next_due), due = rp_timers_next_due(&lane->delays.timers);
    if (due != before)
        store_relaxed(&lane->delays.next_due, (uint64_t)due);
    lock_release(&lane->delays.lock); /* This is the read-modify-write of handshake P for that store. */
    return due < before ? NEWS_CHORE : 0;
}

static void add_timer(struct timers *timers, struct record *record)
{
    record->timer_run = rp_timers_add(timers, (uintptr_t)record, MIN(record->due, record_deadline(record)));
}

/* Call once the record's timer is gone. Returns false if it goes on waiting, behind its key. */
static bool leave_timer(struct lane *lane, struct record *record, bool is_dead)
{
    INVARIANT(record->on_timer);
    if (record->options & JOB_PERIODIC)
        list_remove(&record->link);
    if (record->options & JOB_KEYED)
        return rp_keys_leave_timer(lane, record, is_dead);
    record->on_timer = false;
    return true;
}

static unsigned doom(struct lane *lane, struct record *record)
{
    rp_timers_remove(&lane->delays.timers, record->timer_run, (uintptr_t)record);
    return leave_timer(lane, record, true) ? rp_dead_push(lane, record) : 0;
}

static void on_cancel(void *arg)
{
    struct record *record = arg;
    struct lane *lane = long_of(record)->lane;
    delays_lock(lane);
    unsigned news = record->on_timer ? doom(lane, record) : 0;
    lane->shape.tell(lane, news | rp_delays_unlock(lane));
}

void rp_delays_watch(struct lane *lane, struct record *record)
{
    if (!(record->options & JOB_WATCHED) || long_of(record)->watching)
        return;
    long_of(record)->lane = lane;
    long_of(record)->watching = true;
    record_watch(record, &long_of(record)->watch, on_cancel, record);
}

void rp_delays_add(struct lane *lane, struct record *record, int64_t start)
{
    record->due = start;
    add_timer(&lane->delays.timers, record);
    if (record->options & JOB_PERIODIC)
        list_append(&lane->delays.periodic, &record->link);
}

unsigned rp_delays_check(struct lane *lane, struct record *record)
{
    return lane_job_status(lane, record) == RP_OK ? 0 : doom(lane, record);
}

void rp_delays_move(struct lane *lane, struct record *record, int64_t start)
{
    rp_timers_remove(&lane->delays.timers, record->timer_run, (uintptr_t)record);
    record->due = start;
    add_timer(&lane->delays.timers, record);
}

unsigned rp_delays_fire(struct lane *lane, int64_t now)
{
    uintptr_t owners[TIMERS_PER_POP];
    unsigned news = 0;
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
        if (leave_timer(lane, record, is_dead))
            news |= is_dead ? rp_dead_push(lane, record)
                            : rp_ready_push(lane, &lane->shards[record->shard], record);
        else /* A cancel since that status fires its watch, which waits for this lock, before its listener. */
            news |= rp_reaper_note_waiting(lane, deadline);
    }
    return news | rp_delays_unlock(lane);
}

unsigned rp_delays_end_beats(struct lane *lane)
{
    unsigned news = 0;
    delays_lock(lane);
    set_bits(&lane->flags, LANE_ENDING_BEATS); /* A caller's run must wait for this, and not go past. */
    clear_bits(&lane->flags, LANE_BEATS_OVER);
    LIST_EACH (link, &lane->delays.periodic)
        if (lane_job_status(lane, record_linked_by(link)) != RP_OK)
            news |= doom(lane, record_linked_by(link));
    clear_bits(&lane->flags, LANE_ENDING_BEATS);
    return news | rp_delays_unlock(lane);
}

bool rp_delays_pull(struct lane *lane, struct record **to_end, unsigned *news)
{
    uintptr_t owner = 0;
    delays_lock(lane);
    if (rp_timers_pop(&lane->delays.timers, NEVER, &owner, 1))
        *to_end = leave_timer(lane, (struct record *)owner, true) ? (struct record *)owner : NULL;
    *news |= rp_delays_unlock(lane);
    return owner != 0;
}

static void note_new_run(uintptr_t owner, uint32_t run)
{
    ((struct record *)owner)->timer_run = run;
}

void rp_delays_shrink(struct lane *lane)
{
    delays_lock(lane);
    rp_timers_shrink(&lane->delays.timers, note_new_run);
    rp_delays_unlock(lane);
}
