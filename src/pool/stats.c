#include "pool/stats.h"

#include "lane/bound.h"
#include "lane/suspended.h"

#include <stdlib.h>

/* Every load here pairs with the release in counter_add(). */

static void add_histogram(struct distribution *sum, const struct histogram *histogram)
{
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        sum->buckets[i] += load_acquire(&histogram->buckets[i]);
    sum->sum_us += load_acquire(&histogram->sum_us);
    sum->sum_spare_ns += load_acquire(&histogram->sum_spare_ns);
}

#define EACH_THREAD(thread_, lane) \
    for (struct lane_thread * (thread_) = NULL; ((thread_) = lane_next_thread(lane, thread_));)

/* Submits are read first, so that the gauges err low under load. Endings are read before starts, so that no
 * job is seen to end without having begun. */
static void add_counters(const struct lane *lane, rp_stats *stats)
{
    EACH_THREAD (thread, lane) {
        stats->submitted += load_acquire(&thread_counters(thread)->submitted);
        stats->rejected += load_acquire(&thread_counters(thread)->rejected);
        stats->merged += load_acquire(&thread_counters(thread)->merged);
    }
    EACH_THREAD (thread, lane) {
        stats->succeeded += load_acquire(&thread_counters(thread)->succeeded);
        stats->failed += load_acquire(&thread_counters(thread)->failed);
        stats->discarded += load_acquire(&thread_counters(thread)->discarded);
    }
    EACH_THREAD (thread, lane) {
        stats->panics += load_acquire(&thread_counters(thread)->panics);
        stats->retries += load_acquire(&thread_counters(thread)->retries);
        stats->started += load_acquire(&thread_counters(thread)->started);
    }
    lane_finished(lane); /* for its hint to a sanitizer */
}

static void take_stats(const struct member *member, rp_stats *stats)
{
    const struct lane *lane = &member->lane;
    const struct sched *sched = member->sched;
    add_counters(lane, stats);
    stats->failed += stats->discarded;
    stats->completed = stats->succeeded + stats->failed;
    /* A job can start before its submitter has counted it. */
    stats->submitted = MAX(stats->submitted, stats->started + stats->discarded);
    stats->workers = member_is_root(member) ? workers_configured(sched) : member_limit(member);
    stats->threads = member_is_root(member) ? workers_alive(sched) : 0;
    stats->paused = member_is_paused(member);
    stats->capacity = lane_capacity(lane);
    stats->limit = stats->capacity - lane_withheld(lane);

    /* Counters move a little after a job leaves the bound, and that must not seem to break it. */
    uint64_t counted = rp_lane_counted_at_least(lane), suspended = lane_suspended(lane), batched = 0;
    uint64_t active = rp_statuses_count(&sched->statuses, member, &batched) + suspended;
    uint64_t bound = MAX(counted, stats->capacity);
    uint64_t unfinished = stats->submitted - stats->completed;
    if (lane_shape(lane)->counts_running)
        unfinished = MIN(unfinished, bound);
    if (!member_is_root(member) && stats->workers) /* One place may be seen on two threads in turn. */
        active = MIN(active, MAX(stats->workers, member_places(member)));
    stats->active = MIN(active + batched, unfinished);
    stats->suspended = MIN(suspended, stats->active);
    stats->queued = MIN(unfinished - stats->active, bound);
}

void rp_pool_stats(rp_pool *pool, rp_stats *stats)
{
    if (!stats)
        return;
    *stats = (rp_stats){0};
    if (pool_check(pool) == RP_OK)
        take_stats(&pool->member, stats);
}

size_t rp_pool_size(rp_pool *pool)
{
    rp_stats stats;
    rp_pool_stats(pool, &stats);
    return stats.queued + stats.active;
}

/* The longest attempts so far, of `count`. They are in order once there are `max`. */
struct listing {
    rp_running *jobs;
    size_t max, count;
};

static int compare_running(const void *left, const void *right)
{
    int64_t one = ((const rp_running *)left)->ran_ns, other = ((const rp_running *)right)->ran_ns;
    return (one < other) - (one > other);
}

static void sort(const struct listing *listing)
{
    if (listing->count > 1 && listing->count <= listing->max)
        qsort(listing->jobs, listing->count, sizeof *listing->jobs, compare_running);
}

/* Counts an attempt, and returns the place to describe it in, or NULL. */
static rp_running *make_place(struct listing *listing, int64_t ran_ns)
{
    if (listing->count == listing->max)
        sort(listing);
    size_t place = MIN(listing->count, listing->max);
    for (; listing->count >= listing->max && place > 0 && listing->jobs[place - 1].ran_ns < ran_ns; place--)
        if (place < listing->max)
            listing->jobs[place] = listing->jobs[place - 1];
    listing->count++;
    return place < listing->max ? &listing->jobs[place] : NULL;
}

size_t rp_pool_running(rp_pool *pool, rp_running *jobs, size_t max)
{
    if (pool_check(pool) != RP_OK)
        return 0;
    struct member *member = &pool->member;
    struct lane *lane = &member->lane;
    struct statuses *statuses = &member->sched->statuses;
    struct lane_thread *thread = pool_enter(pool);
    struct listing listing = {jobs, jobs ? max : 0, 0};
    rp_running job, *place;
    suspended_lock(lane); /* from here, so that a job is not seen both ways */
    int64_t now = rp_sys_now();
    EACH_STATUS (status, statuses)
        if (rp_status_read(statuses, status, member, lane_registry(lane), now, &job) &&
            (place = make_place(&listing, job.ran_ns)))
            *place = job;
    for (rp_pending *pending = NULL; (pending = rp_suspended_next(lane, pending));)
        if ((place = make_place(&listing, rp_suspended_ran_ns(pending, now))))
            rp_suspended_describe(pending, now, place);
    suspended_unlock(lane);
    lane_leave(thread);
    sort(&listing);
    return listing.count;
}

void rp_pool_snapshot(rp_pool *pool, struct snapshot *snapshot)
{
    struct lane *lane = &pool->member.lane;
    rp_running longest = {0};
    *snapshot = (struct snapshot){0};
    take_stats(&pool->member, &snapshot->stats);
    rp_pool_running(pool, &longest, 1);
    snapshot->workers = snapshot->stats.workers;
    snapshot->threads = snapshot->stats.threads;
    snapshot->paused = snapshot->stats.paused;
    snapshot->longest_ns = (uint64_t)longest.ran_ns;
    EACH_THREAD (thread, lane) {
        const struct histograms *histograms = lane_histograms(lane, thread);
        if (histograms) {
            add_histogram(&snapshot->waited, &histograms->waited);
            add_histogram(&snapshot->ran, &histograms->ran);
        }
    }
}
