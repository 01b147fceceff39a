#include "lane/reaper.h"

#include "lane/after.h"
#include "lane/bound.h"
#include "lane/due.h"
#include "lane/firing.h"
#include "lane/keys.h"
#include "lane/ready.h"
#include "lane/search.h"
#include "lane/suspended.h"

enum {
    GRACE_NS = 8000000,     /* two of these and a scan are well within the 50 ms that dead jobs may take */
    REST_PER_SCAN = 3,      /* so scanning takes at most a quarter of a CPU */
    BRIEF_SCAN_NS = 500000, /* needs no rest, unless expiries will repeat it */
    /* Then it rests until the next multiple of this. So many small lanes are scanned no more often than one
     * large one, and in the same wake. */
    RESCAN_GRID_NS = 20000000,
    PROMPT_BACKLOG = 65536 /* jobs; a caller must scan this many in its next run, without a rest */
};

static int64_t next_reaping(const struct lane *lane)
{
    int64_t scan_at = load_time(&lane->reaper.scan_at), due = load_time(&lane->reaper.due);
    return scan_at != NEVER ? scan_at : MAX(due, (int64_t)load_relaxed(&lane->reaper.rest_until));
}

static int64_t next_wake(const struct lane *lane)
{
    int64_t delays = load_time(&lane->delays.times.next_wake),
            sleeps = load_time(&lane->suspended.times.next_wake);
    int64_t batches = load_time(&lane->linger.due);
    return MIN(delays, MIN(sleeps, batches));
}

int64_t rp_lane_next_maintenance(const struct lane *lane)
{
    if (lane_flags(lane) & LANE_BEATS_OVER)
        return 1;
    int64_t reaping = next_reaping(lane), timer = next_wake(lane);
    int64_t trim = load_time(&lane->reaper.trim_at);
    /* Whoever is reaping or trimming will have an event when it has finished. The acquire is handshake P,
     * with the exchange that ends rp_lane_maintain(). */
    return load_acquire(&lane->reaper.busy) ? timer : MIN(timer, MIN(reaping, trim));
}

static bool owes_reaping(const struct lane *lane)
{
    /* A reaping takes over from `due` as it begins, and hands back to it as it ends. */
    return has_passed(load_time(&lane->reaper.due)) || load_time(&lane->reaper.scan_at) != NEVER ||
           has_passed(load_time(&lane->reaper.due));
}

bool rp_lane_suspects_dead(const struct lane *lane)
{
    return owes_reaping(lane) &&
           (has_passed(load_time(&lane->reaper.rest_until)) || rp_lane_waiting(lane) <= PROMPT_BACKLOG);
}

static void begin_reaping(struct lane *lane, int64_t now)
{
    exchange(&lane->reaper.scan_at, (uint64_t)(now + GRACE_NS));
    exchange(&lane->reaper.due, NEVER); /* Jobs that come after this lower it for themselves. */
    EACH_SHARD (shard, lane) {
        lock_acquire(&shard->lock);
        shard->reap_before = ring_tail_ticket(&shard->ring);
        lock_release(&shard->lock);
    }
}

struct reaping {
    struct search search;
    int64_t deadline; /* the earliest of the live jobs' */
    int64_t began;
};

static enum pick pick_dead(struct search *search, const struct record *job)
{
    struct reaping *reaping = container_of(search, struct reaping, search);
    /* Reading the clock for each job would be half the cost of a scan. */
    if (lane_job_status_at(search->lane, job, reaping->began) != RP_OK) {
        lane_note_lapsed(search->lane); /* Before it leaves, so whoever finds the lane empty knows why. */
        return PICK_EXTRACT;
    }
    int64_t deadline = record_deadline(job);
    reaping->deadline = MIN(reaping->deadline, deadline);
    return PICK_LEAVE;
}

/* It looks in the order in which a job goes from one place to the next, so it misses none. */
static unsigned finish_reaping(struct lane *lane, struct lane_thread *thread, int64_t now)
{
    struct reaping reaping = {{lane, thread, pick_dead, JOB_CANCELLABLE, .is_thorough = true,
                               .sees = SEES_STARTING | SEES_LINGERING},
                              NEVER,
                              now};
    struct search *search = &reaping.search;
    search->events = rp_after_reap(lane, &reaping.deadline);
    search->events |= rp_keys_reap(lane, &reaping.deadline);
    search->events |= rp_suspended_reap(lane, &reaping.deadline);
    EACH_SHARD (shard, lane)
        rp_search_shard(search, shard, true);
    for (struct link *link; (link = search->found);) {
        circle_remove(&search->found, link);
        search->events |= rp_dead_push(lane, record_linked_by(link));
    }
    int64_t end = rp_sys_now();
    int64_t rest = end - now > BRIEF_SCAN_NS ? MIN((end - now) * REST_PER_SCAN, TRIM_NS) : 0;
    if (reaping.deadline != NEVER)
        rest = MAX(rest, RESCAN_GRID_NS - end % RESCAN_GRID_NS);
    if (rest)
        store_relaxed(&lane->reaper.rest_until, (uint64_t)(end + rest));
    lower_time(&lane->reaper.due, search->is_incomplete ? 1 : reaping.deadline);
    exchange(&lane->reaper.scan_at, NEVER);
    return search->events;
}

static void trim(struct lane *lane)
{
    exchange(&lane->reaper.trim_at, NEVER);
    unsigned result = rp_cache_trim(&lane->cache);
    if (result & TRIM_GOES_ON)
        lower_time(&lane->reaper.trim_at, rp_sys_now());
    if (result & TRIM_FREED) {
        rp_firing_shrink(lane);
        rp_suspended_shrink(lane);
    }
    if (result & TRIM_AGAIN)
        rp_due_note_spare(lane);
}

/* The wake is the earlier only while some thread is between its stores of the two. Then it is right to wait
 * for that thread's lock: with nothing done, the maintenance would be due again at once, and spin. */
static bool is_due(const struct timer_times *times, int64_t now)
{
    return load_time(&times->next_due) <= now || load_time(&times->next_wake) <= now;
}

unsigned rp_lane_maintain(struct lane *lane, struct lane_thread *thread, bool at_once)
{
    unsigned events = 0;
    if (lane_flags(lane) & LANE_BEATS_TO_END)
        events |= rp_firing_end_beats(lane);
    int64_t now = rp_sys_now();
    if (is_due(&lane->delays.times, now))
        events |= rp_firing_fire(lane, now);
    if (is_due(&lane->suspended.times, now))
        events |= rp_suspended_fire(lane, now);
    if (load_time(&lane->linger.due) <= now)
        events |= rp_ready_end_lingering(lane, false);
    at_once = at_once && owes_reaping(lane);
    bool trims = load_time(&lane->reaper.trim_at) <= now;
    if (!at_once && !trims && next_reaping(lane) > now)
        return events;
    while (!compare_swap(&lane->reaper.busy, 0, 1)) {
        if (!at_once)
            return events;
        rp_await_zero(&lane->reaper.busy);
    }
    if (at_once || (load_time(&lane->reaper.scan_at) == NEVER && next_reaping(lane) <= now))
        begin_reaping(lane, now);
    if (at_once || load_time(&lane->reaper.scan_at) <= now)
        events |= finish_reaping(lane, thread, now);
    if (trims)
        trim(lane);
    exchange(&lane->reaper.busy, 0);
    return events | EVENT_MAINTENANCE;
}
