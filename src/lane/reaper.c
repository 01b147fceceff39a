#include "lane/reaper.h"

#include "lane/delays.h"
#include "lane/keys.h"
#include "lane/ready.h"
#include "lane/template.h"

enum {
    GRACE_NS = 8000000,     /* two of these and a scan are well within the 50 ms that dead jobs may take */
    REST_PER_SCAN = 3,      /* so scanning takes at most a quarter of a CPU */
    BRIEF_SCAN_NS = 500000, /* needs no rest */
    PROMPT_BACKLOG = 65536, /* jobs; promise 16 has a caller scan this many in its next run, without a rest */
    MOVED_PER_LOCK = 256,   /* jobs; workers wait for the lock meanwhile */
    TRIM_NS = 1000000000    /* memory is given back after two of these */
};

unsigned rp_reaper_suspect(struct lane *lane)
{
    fetch_add(&lane->reaper.cancels, 1);
    bool is_news =
        load_time(&lane->reaper.due) > 1 && rp_lane_waiting(lane) > 0 && lower_time(&lane->reaper.due, 1);
    return is_news ? NEWS_CHORE : 0;
}

void rp_reaper_note_cancel(void *arg)
{
    struct lane *lane = arg;
    lane->shape.tell(lane, rp_reaper_suspect(lane));
}

unsigned rp_reaper_note_waiting(struct lane *lane, int64_t deadline)
{
    if (unlikely(lane_flags(lane) & LANE_DISCARDING)) {
        set_bits(&lane->flags, LANE_UNSWEPT);
        return NEWS_CHORE;
    }
    return deadline != NEVER && lower_time(&lane->reaper.due, MAX(deadline, 1)) ? NEWS_CHORE : 0;
}

unsigned rp_reaper_note_spare(struct lane *lane)
{
    return lower_time(&lane->reaper.trim_at, rp_sys_now() + TRIM_NS) ? NEWS_CHORE : 0;
}

static int64_t next_reaping(const struct lane *lane)
{
    int64_t scan_at = load_time(&lane->reaper.scan_at), due = load_time(&lane->reaper.due);
    return scan_at != NEVER ? scan_at : MAX(due, (int64_t)load_relaxed(&lane->reaper.rest_until));
}

int64_t rp_lane_next_chore(const struct lane *lane)
{
    if (lane_flags(lane) & LANE_BEATS_OVER)
        return 1;
    int64_t reaping = next_reaping(lane), timer = load_time(&lane->delays.next_due);
    int64_t trim = load_time(&lane->reaper.trim_at);
    /* Whoever is reaping or trimming will have news when it has finished. */
    return load_acquire(&lane->reaper.busy) ? timer : MIN(timer, MIN(reaping, trim));
}

bool rp_lane_owes_reaping(const struct lane *lane)
{
    /* A reaping takes over from `due` as it begins, and hands back to it as it ends. */
    return has_passed(load_time(&lane->reaper.due)) || load_time(&lane->reaper.scan_at) != NEVER ||
           has_passed(load_time(&lane->reaper.due));
}

bool rp_lane_suspects_dead(const struct lane *lane)
{
    return rp_lane_owes_reaping(lane) &&
           (has_passed(load_time(&lane->reaper.rest_until)) || rp_lane_waiting(lane) <= PROMPT_BACKLOG);
}

/* Gives a job that has no record one. Returns news. */
static unsigned wrap(struct lane *lane, struct lane_slot *slot, struct record *record,
                     const struct ring_item *item)
{
    record_fill_from(record, item);
    token_retain(record->token);
    token_retain(group_token(record->group));
    return item_is_plain(item) ? 0 : rp_template_drop(lane, slot, item_template(item), 1);
}

/* Moves some of the ring's front, and returns news. */
static unsigned move_some(struct lane *lane, struct lane_slot *slot, struct shard *shard, uint64_t end)
{
    struct cursor_cache head = {0};
    struct ring_item item;
    struct record *spare = NULL;
    int moved = 0;
    unsigned news = NEWS_RUNNABLE;
    lock_acquire(&shard->lock);
    set_bits(&shard->attention, SHARD_MOVED); /* A taker that sees the head move sees this too. */
    while (
        moved < MOVED_PER_LOCK && ring_head_ticket(&shard->ring) < end &&
        (spare || (spare = cache_take(&lane->cache, slot->magazines, RECORD_SHORT, RECORD_WAITING_LINE))) &&
        ring_take(&shard->ring, &head, TAKE_MOVING, NULL, &item)) {
        struct record *record = item.fn ? spare : item.arg;
        if (item.fn) {
            news |= wrap(lane, slot, record, &item);
            spare = NULL;
        }
        record->shard = shard_number(lane, shard);
        record->ticket = (uint32_t)item.ticket;
        list_append(&shard->moved, &record->link);
        moved++;
    }
    rp_ready_publish(shard, moved);
    lock_release(&shard->lock);
    return news | (spare ? lane_give_record(lane, slot, spare) : 0);
}

static unsigned move_front(struct lane *lane, struct lane_slot *slot, struct shard *shard, uint64_t before,
                           int64_t *deadline)
{
    unsigned news = 0;
    uint64_t end = rp_ring_find_last_without_fn(&shard->ring, before);
    for (uint64_t head; (head = ring_head_ticket(&shard->ring)) < end;) {
        news |= move_some(lane, slot, shard, end);
        if (ring_head_ticket(&shard->ring) == head)
            news |= rp_lane_note_voids(lane, rp_ring_clear_head(&shard->ring));
        if (ring_head_ticket(&shard->ring) == head) { /* It has no memory, or met a submit in progress. */
            *deadline = 1;
            break;
        }
    }
    return news;
}

static unsigned reap_queues(struct lane *lane, struct shard *shard, int64_t *deadline)
{
    unsigned news = 0;
    int64_t removed = 0;
    struct link *queues[] = {&shard->late, &shard->moved};
    lock_acquire(&shard->lock);
    for (size_t i = 0; i < sizeof queues / sizeof queues[0]; i++) {
        LIST_EACH (link, queues[i]) {
            struct record *record = record_linked_by(link);
            if (lane_job_status(lane, record) == RP_OK) {
                *deadline = MIN(*deadline, record_deadline(record));
                continue;
            }
            list_remove(link);
            news |= rp_dead_push(lane, record);
            removed++;
        }
    }
    rp_ready_publish(shard, -removed);
    lock_release(&shard->lock);
    return news;
}

unsigned rp_reaper_find(struct lane *lane, struct lane_slot *slot, const struct job_set *set, size_t most,
                        struct record **taken, size_t *count)
{
    unsigned news = 0;
    *count = 0;
    EACH_SHARD (shard, lane) {
        news |= move_front(lane, slot, shard, ring_tail_ticket(&shard->ring), &(int64_t){NEVER});
        struct link *queues[] = {&shard->late, &shard->moved};
        lock_acquire(&shard->lock);
        for (size_t i = 0; i < sizeof queues / sizeof queues[0]; i++) {
            LIST_EACH (link, queues[i]) {
                struct record *record = record_linked_by(link);
                if (*count == most)
                    break;
                if (!job_set_has(set, record) || lane_job_status(lane, record) != RP_OK)
                    continue;
                ++*count;
                if (taken) {
                    *taken = record;
                    list_remove(link);
                    rp_ready_publish(shard, -1);
                }
            }
        }
        lock_release(&shard->lock);
    }
    return news;
}

static void begin_reaping(struct lane *lane, int64_t now)
{
    exchange(&lane->reaper.scan_at, (uint64_t)(now + GRACE_NS));
    exchange(&lane->reaper.due, NEVER); /* Jobs that come after this lower it for themselves. */
    EACH_SHARD (shard, lane)
        shard->reap_before = ring_tail_ticket(&shard->ring);
}

/* Keys come first, because a job goes from behind its key to a ready queue. */
static unsigned finish_reaping(struct lane *lane, struct lane_slot *slot, int64_t now)
{
    int64_t deadline = NEVER;
    unsigned news = rp_keys_reap(lane, &deadline);
    EACH_SHARD (shard, lane) {
        news |= move_front(lane, slot, shard, shard->reap_before, &deadline);
        news |= reap_queues(lane, shard, &deadline);
    }
    int64_t end = rp_sys_now();
    if (end - now > BRIEF_SCAN_NS)
        store_relaxed(&lane->reaper.rest_until, (uint64_t)(end + MIN((end - now) * REST_PER_SCAN, TRIM_NS)));
    lower_time(&lane->reaper.due, deadline);
    exchange(&lane->reaper.scan_at, NEVER);
    return news;
}

static void trim(struct lane *lane)
{
    exchange(&lane->reaper.trim_at, NEVER);
    unsigned result = rp_cache_trim(&lane->cache);
    if (result & TRIM_GOES_ON)
        lower_time(&lane->reaper.trim_at, rp_sys_now());
    if (result & TRIM_FREED)
        rp_delays_shrink(lane);
    if (result & TRIM_AGAIN)
        rp_reaper_note_spare(lane);
}

unsigned rp_lane_tend(struct lane *lane, struct lane_slot *slot, bool at_once)
{
    unsigned news = 0;
    if (lane_flags(lane) & LANE_BEATS_TO_END)
        news |= rp_delays_end_beats(lane);
    int64_t now = rp_sys_now();
    if (load_time(&lane->delays.next_due) <= now)
        news |= rp_delays_fire(lane, now);
    at_once = at_once && rp_lane_owes_reaping(lane);
    bool trims = load_time(&lane->reaper.trim_at) <= now;
    if (!at_once && !trims && next_reaping(lane) > now)
        return news;
    while (!compare_swap(&lane->reaper.busy, 0, 1)) {
        if (!at_once)
            return news;
        rp_await_zero(&lane->reaper.busy);
    }
    if (at_once || (load_time(&lane->reaper.scan_at) == NEVER && next_reaping(lane) <= now))
        begin_reaping(lane, now);
    if (at_once || load_time(&lane->reaper.scan_at) <= now)
        news |= finish_reaping(lane, slot, now);
    if (trims)
        trim(lane);
    exchange(&lane->reaper.busy, 0);
    return news | NEWS_CHORE;
}
