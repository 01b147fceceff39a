/* The soak's pools: their shapes, what disturbs them, and what watches them. */
#include "soak.h"

#include "splits.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_ON_THREADS = 2 * MOST_WORKERS, /* a worker that waits may be in a second job */
    LONG_LISTING = 1024,
    WATCH_US = 2000,     /* the longest between two looks */
    SLOWEST_RATE = 50000 /* attempts a second; a full pool still drains in a fraction of a second */
};

struct disturbances disturbances;

static void check_running(const rp_running *job)
{
    bool is_batch = strcmp(job->name, BATCH_NAME) == 0 || strcmp(job->name, LINGERING_NAME) == 0;
    REQUIRE(job->fn == run_plain || job->fn == run_job || is_batch);
    REQUIRE(job->worker >= -1 && job->worker < MOST_WORKERS && job->ran_ns >= 0);
    REQUIRE(job->suspended ? job->worker == -1 && job->thread_id == 0 : job->thread_id > 0);
    REQUIRE(job->attempt >= 1 && job->attempt <= ATTEMPTS);
    REQUIRE(!*job->name || is_batch || strcmp(job->name, JOB_NAME) == 0);
    REQUIRE(!*job->note || strcmp(job->note, JOB_NOTE) == 0 || strcmp(job->note, PART_TEXT) == 0);
    /* What is listed belongs to one job, however quickly the worker goes from each to the next. */
    uint64_t id = (uintptr_t)job->arg;
    if (id & 1) {
        EXPECT(job->fn == run_plain, kind_of(id) < WITH_CALLBACK);
        EXPECT(*job->name != 0, kind_of(id) == NAMED || kind_of(id) == IN_BATCHES);
        EXPECT(job->tag, kind_of(id) < WITH_CALLBACK ? 0 : tag_of(id));
        REQUIRE(!*job->note || kind_of(id) == SPLITTING);
    }
}

static void note_stuck(void *user, const rp_running *job)
{
    const struct site *site = user;
    check_running(job);
    REQUIRE(job->ran_ns >= site->config.stuck_ns * 3 / 4);
    ADD(disturbances.stuck, 1);
}

static int register_name(struct site *site)
{
    site->alive = 1;
    return rp_register(site->pool, JOB_NAME, &(rp_definition){.fn = run_job, .data = &site->alive});
}

void open_site(struct subject *subject, rp_config config)
{
    struct site *site = &subject->sites[subject->site_count];
    config.parent = subject->site_count ? subject->sites[0].pool : NULL;
    if (!config.parent && !config.caller_driven)
        config.idle = below(config.handoff ? RP_IDLE_LOW_CPU : RP_IDLE_LOW_CPU + 1);
    config.report = report_ending;
    config.stuck = config.stuck_ns ? note_stuck : NULL;
    config.user = site;
    *site = (struct site){.config = config};
    int result = rp_pool_create(&site->pool, &config);
    if (result == RP_ECLOSED && config.parent) { /* the parent's token has expired */
        rp_token_release(config.token);
        return;
    }
    EXPECT(result, RP_OK);
    EXPECT(register_name(site), RP_OK);
    rp_definition batch = {.batch = run_batch, .max_batch = 1 + below(200)};
    EXPECT(rp_register(site->pool, BATCH_NAME, &batch), RP_OK);
    batch.linger_ns = 1 + below(BRIEF_US) * NS_PER_US;
    EXPECT(rp_register(site->pool, LINGERING_NAME, &batch), RP_OK);
    subject->site_count++;
}

static rp_config random_config(rp_config config, int64_t round_ns)
{
    static const size_t capacities[] = {1, 2, 7, 64, 1000, 1024, 3072, 10000};
    if (!config.handoff) {
        config.capacity = capacities[below(COUNT_OF(capacities))];
        config.capacity_counts_running = one_in(6);
        config.unordered = !config.capacity_counts_running && !config.caller_driven && one_in(3);
    }
    config.timing = one_in(8);
    config.key_limit = one_in(4) ? 2 + below(3) : 0;
    config.key_capacity = one_in(4) ? 1 + below(8) : 0;
    config.stuck_ns = !config.caller_driven && one_in(6) ? NS_PER_MS : 0;
    if (!config.handoff && !config.caller_driven && one_in(3))
        config.target_wait_ns = 1 + below(one_in(2) ? BRIEF_US : 10 * BRIEF_US) * NS_PER_US;
    if (one_in(8)) {
        config.rate = SLOWEST_RATE * (1 + below(20));
        config.burst = below(200);
    }
    rp_deadline expires = one_in(8) ? rp_in_ns(below(round_ns)) : RP_FOREVER;
    EXPECT(rp_token_create(&config.token, NULL, expires), RP_OK);
    return config;
}

void open_random_subject(struct subject *subject, int64_t round_ns)
{
    rp_config config = {.handoff = one_in(8)};
    config.caller_driven = !config.handoff && one_in(8);
    bool can_share = !config.handoff && !config.caller_driven;
    config.workers = config.caller_driven ? 0 : 1 + below(one_in(2) ? 4 : MOST_WORKERS);
    if (can_share && one_in(4)) {
        config.max_workers = MOST_WORKERS;
        config.idle_ns = (1 + below(4)) * NS_PER_MS;
    }
    subject->site_count = 0;
    open_site(subject, random_config(config, round_ns));
    for (unsigned children = can_share && one_in(2) ? below(MOST_SITES) : 0; children > 0; children--) {
        config = (rp_config){.priority = (int)below(3) - 1};
        config.weight = below(5);
        config.workers = below(4);
        open_site(subject, random_config(config, round_ns));
    }
}

void close_subject(struct subject *subject)
{
    unsigned first = below(subject->site_count);
    for (unsigned i = 0; i < subject->site_count; i++) {
        struct site *site = &subject->sites[(first + i) % subject->site_count];
        rp_pool_destroy(site->pool);
        site->pool = NULL;
        rp_token_release(site->config.token);
    }
}

static void linger(void)
{
    sleep_until_ns(soon().ns);
}

static void resize(struct site *site)
{
    if (site->config.caller_driven)
        return;
    unsigned workers = site->config.parent ? below(4) : 1 + below(one_in(2) ? 4 : MOST_WORKERS);
    int result = rp_pool_resize(site->pool, workers);
    REQUIRE(result == RP_OK || is_refusal(result) || (result == RP_ECLOSED && site->config.token));
    disturbances.resizes++;
}

static void set_quiet(struct subject *subject, const struct site *paused, bool quiet)
{
    for (struct site *site = subject->sites; site < subject->sites + subject->site_count; site++)
        if (site == paused || paused == subject->sites)
            POKE(site->quiet, quiet);
}

static void pause_briefly(struct subject *subject, struct site *site)
{
    bool hurried = one_in(2);
    int result = rp_pool_pause(site->pool, hurried ? soon() : rp_in_ms(BRIEF_US / 10));
    REQUIRE(result == RP_OK || result == RP_EDEADLK || result == RP_ETIMEDOUT);
    set_quiet(subject, site, result == RP_OK);
    linger();
    set_quiet(subject, site, false);
    rp_pool_resume(site->pool);
    disturbances.pauses += result == RP_OK;
}

/* A pool's own rate is never exceeded, so that the audit can hold it to that. */
static void change_rate(struct site *site)
{
    const rp_config *config = &site->config;
    double lower = config->rate > 0 ? config->rate / (1 + below(4)) : SLOWEST_RATE;
    int result = rp_pool_set_rate(site->pool, lower, MAX(config->burst / 2, 1));
    REQUIRE(result == RP_OK || is_refusal(result));
    linger();
    result = rp_pool_set_rate(site->pool, config->rate, config->burst);
    EXPECT(result, RP_OK);
    disturbances.rates++;
}

static void replace_name(struct site *site)
{
    EXPECT(rp_unregister(site->pool, JOB_NAME, PATIENTLY), RP_OK);
    site->alive = 0;
    linger();
    int result;
    while (is_refusal(result = register_name(site)))
        continue;
    EXPECT(result, RP_OK);
    disturbances.unregisters++;
}

void disturb(struct subject *subject)
{
    struct site *site = &subject->sites[below(subject->site_count)];
    switch (below(5)) {
    case 0:
        resize(site);
        break;
    case 1:
        rp_pool_discard(site->pool, below(16));
        break;
    case 2:
        pause_briefly(subject, site);
        break;
    case 3:
        change_rate(site);
        break;
    default:
        replace_name(site);
    }
}

static void check_gauges(const struct site *site, rp_stats *last)
{
    rp_stats stats;
    rp_pool_stats(site->pool, &stats);
    REQUIRE(site->config.target_wait_ns ? stats.limit >= 1 && stats.limit <= stats.capacity
                                        : stats.limit == stats.capacity);
    ADD(disturbances.limited, stats.limit < stats.capacity);
    REQUIRE(stats.submitted >= last->submitted && stats.started >= last->started);
    REQUIRE(stats.completed >= last->completed && stats.failed >= last->failed);
    REQUIRE(stats.completed + stats.active + stats.queued <= stats.submitted);
    REQUIRE(stats.threads <= MOST_WORKERS && stats.suspended <= stats.active);
    *last = stats;
}

static size_t count_on_threads(rp_pool *pool)
{
    static rp_running jobs[LONG_LISTING];
    size_t count = rp_pool_running(pool, jobs, LONG_LISTING), on_threads = 0;
    for (size_t i = 0; i < MIN(count, LONG_LISTING); i++)
        on_threads += !jobs[i].suspended;
    return on_threads;
}

static void check_listing(rp_pool *pool)
{
    rp_running jobs[MOST_WORKERS];
    size_t room = 1 + below(MOST_WORKERS), count = rp_pool_running(pool, jobs, room);
    REQUIRE(count <= MOST_ON_THREADS || count_on_threads(pool) <= MOST_ON_THREADS);
    for (size_t i = 0; i < MIN(count, room); i++) {
        check_running(&jobs[i]);
        REQUIRE(i == 0 || jobs[i].ran_ns <= jobs[i - 1].ran_ns);
    }
    ADD(disturbances.listed, count);
}

int watch(void *arg)
{
    static char page[16384];
    struct subject *subject = arg;
    rp_stats last[MOST_SITES] = {0};
    seed_random(~traffic.seed);
    while (!PEEK(traffic.over)) {
        unsigned index = below(subject->site_count);
        rp_pool *pool = subject->sites[index].pool;
        check_gauges(&subject->sites[index], &last[index]);
        for (unsigned looks = below(16); looks > 0; looks--)
            check_listing(pool);
        if (one_in(32))
            REQUIRE(rp_prometheus(page, sizeof page, &pool, 1) > 0 || traffic.refusing);
        sleep_until_ns(now_ns() + below(WATCH_US) * NS_PER_US);
    }
    return 0;
}

static void describe_site(unsigned index, const struct site *site)
{
    const rp_config *config = &site->config;
    dprintf(STDERR_FILENO,
            "pool %u: capacity %zu, most workers %u, priority %d, rate %g, key limit %u, key capacity %zu,"
            " counts running %d, hand-off %d, caller-driven %d, unordered %d, idle %d\n",
            index, config->capacity, config->max_workers, config->priority, config->rate, config->key_limit,
            config->key_capacity, config->capacity_counts_running, config->handoff, config->caller_driven,
            config->unordered, (int)config->idle);
    rp_stats stats;
    rp_pool_stats(site->pool, &stats);
    dprintf(STDERR_FILENO,
            "  %" PRIu64 " queued, %" PRIu64 " active, %u workers, %u threads, paused %d, limit %zu\n",
            stats.queued, stats.active, stats.workers, stats.threads, stats.paused, stats.limit);
    rp_running jobs[MOST_WORKERS];
    size_t count = rp_pool_running(site->pool, jobs, MOST_WORKERS);
    for (const rp_running *job = jobs; job < jobs + MIN(count, MOST_WORKERS); job++) {
        uint64_t id = (uintptr_t)job->arg;
        dprintf(STDERR_FILENO, "  worker %d, thread %d, has run a %s job for %" PRId64 " ms\n", job->worker,
                job->thread_id, id & 1 ? kind_names[kind_of(id)] : "rare", job->ran_ns / NS_PER_MS);
    }
}

void describe_pools(struct subject *subject)
{
    for (unsigned i = 0; i < subject->site_count; i++)
        if (subject->sites[i].pool)
            describe_site(i, &subject->sites[i]);
}
