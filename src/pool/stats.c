#include "pool/stats.h"

#include "pool/crew.h"

/* Every load here pairs with the release in counter_add(). */

static void add_histogram(struct distribution *sum, const struct histogram *histogram)
{
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        sum->buckets[i] += load_acquire(&histogram->buckets[i]);
    sum->sum_us += load_acquire(&histogram->sum_us);
    sum->sum_spare_ns += load_acquire(&histogram->sum_spare_ns);
}

static void add_endings(rp_stats *stats, const struct counters *counters)
{
    stats->succeeded += load_acquire(&counters->succeeded);
    stats->failed += load_acquire(&counters->failed);
    stats->discarded += load_acquire(&counters->discarded);
}

static void add_attempts(struct snapshot *snapshot, const struct counters *counters, bool timing)
{
    snapshot->stats.active += load_acquire(&counters->active);
    snapshot->stats.panics += load_acquire(&counters->panics);
    snapshot->stats.retries += load_acquire(&counters->retries);
    snapshot->stats.started += load_acquire(&counters->started);
    if (timing) {
        add_histogram(&snapshot->waited, &counters->waited);
        add_histogram(&snapshot->ran, &counters->ran);
    }
}

/* Endings are read before starts, so that no job is seen to end without having begun. */
static void add_counters(rp_pool *pool, struct snapshot *snapshot)
{
    struct crew *crew = &pool->crew;
    lock_acquire(&crew->lock);
    add_endings(&snapshot->stats, &pool->callers_counters);
    for (unsigned i = 0; i < crew->count; i++)
        add_endings(&snapshot->stats, &crew->workers[i]->counters);
    add_attempts(snapshot, &pool->callers_counters, pool->config.timing);
    for (unsigned i = 0; i < crew->count; i++)
        add_attempts(snapshot, &crew->workers[i]->counters, pool->config.timing);
    lock_release(&crew->lock);
}

void rp_pool_snapshot(rp_pool *pool, struct snapshot *snapshot)
{
    *snapshot = (struct snapshot){0};
    if (pool_check(pool) != RP_OK)
        return;
    rp_stats *stats = &snapshot->stats;
    /* Submits are read first, so that the gauges err low under load. */
    for (size_t i = 0; i <= SEATS; i++) {
        const struct guest *guest = &pool->guests.seats[i];
        stats->submitted += load_acquire(&guest->submitted);
        stats->rejected += load_acquire(&guest->rejected);
        stats->merged += load_acquire(&guest->merged);
    }
    add_counters(pool, snapshot);
    tsan_acquire(&pool->settled);
    stats->failed += stats->discarded;
    stats->completed = stats->succeeded + stats->failed;
    /* A job can start before its submitter has counted it. */
    stats->submitted = MAX(stats->submitted, stats->started + stats->discarded);
    stats->workers = (unsigned)load_relaxed(&pool->crew.configured);
    stats->capacity = load_relaxed(&pool->ring.capacity);

    /* Counters move a little after a job leaves the bound, and that must not seem to break it. */
    uint64_t counted = rp_ring_counted_at_least(&pool->ring);
    uint64_t bound = MAX(counted, stats->capacity);
    uint64_t unfinished = stats->submitted - stats->completed;
    if (pool->counts_running)
        unfinished = MIN(unfinished, bound);
    stats->active = MIN(stats->active, unfinished);
    stats->queued = MIN(unfinished - stats->active, bound);
}

void rp_pool_stats(rp_pool *pool, rp_stats *stats)
{
    struct snapshot snapshot;
    rp_pool_snapshot(pool, &snapshot);
    if (stats)
        *stats = snapshot.stats;
}

size_t rp_pool_size(rp_pool *pool)
{
    rp_stats stats;
    rp_pool_stats(pool, &stats);
    return stats.queued + stats.active;
}
