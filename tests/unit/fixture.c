#include "scenes.h"

#include <limits.h>
#include <poll.h>

enum {
    MAX_OWNED = 64 /* tokens, groups and related pools, of each per test */
};

rp_pool *pool;
struct tally reports, ran;
struct probe probes[8];

static struct tally held, releases;
static rp_token *tokens[MAX_OWNED];
static rp_group *groups[MAX_OWNED];
static rp_pool *relatives[MAX_OWNED];
static size_t token_count, group_count, relative_count;

void fixture_fini(void)
{
    destroy_pool();
    /* Forgotten as well as released, or LeakSanitizer would count them as reachable. */
    for (size_t i = 0; i < MAX_OWNED; i++) {
        rp_token_release(tokens[i]);
        rp_group_release(groups[i]);
        tokens[i] = NULL;
        groups[i] = NULL;
    }
}

static void count_report(void *user, const rp_outcome *outcome)
{
    (void)user;
    EXPECT(outcome->end != RP_END_SUCCEEDED);
    tally_add(&reports);
}

static rp_pool *create(rp_config config)
{
    rp_pool *created;
    if (!config.report)
        config.report = count_report;
    EXPECT_STR(rp_config_check(&config), NULL);
    EXPECT_OK(rp_pool_create(&created, &config));
    return created;
}

void destroy_pool(void)
{
    release_workers();
    rp_pool_destroy(pool);
    pool = NULL;
    while (relative_count > 0)
        rp_pool_destroy(relatives[--relative_count]);
}

static rp_pool *new_relative(rp_config config)
{
    EXPECT(relative_count < MAX_OWNED);
    return relatives[relative_count++] = create(config);
}

rp_pool *new_child(rp_config config)
{
    config.parent = pool;
    return new_relative(config);
}

void open_pool_as(enum pool_kind kind, rp_config config)
{
    destroy_pool();
    reports = ran = (struct tally){0};
    memset(probes, 0, sizeof probes);
    config.unordered |= kind == UNORDERED_POOL;
    if (kind == CHILD_POOL)
        config.parent = new_relative((rp_config){.name = config.name, .workers = config.workers});
    if (kind == RATED_POOL)
        config.rate = 1e9, config.burst = UINT_MAX;
    pool = create(config);
    if (kind == PARENT_POOL)
        new_child((rp_config){0});
}

/* A child is a whole pool, so CMakeLists.txt runs some suites again with this variable set. */
void open_pool(rp_config config)
{
    bool as_child = getenv("UNIT_CHILD_POOLS") && !config.caller_driven && !config.handoff &&
                    !config.worker_init && !config.worker_exit && !config.stack_size;
    open_pool_as(as_child ? CHILD_POOL : PLAIN_POOL, config);
}

static int hold_job(rp_ctx *ctx, void *release)
{
    tally_add(&held);
    tally_await(&releases, AS_NUMBER(release));
    return rp_ctx_status(ctx);
}

void hold_workers(unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        unsigned before = tally_count(&held);
        EXPECT_OK(rp_submit(pool, hold_job, AS_ARG(tally_count(&releases) + 1)));
        tally_await(&held, before + 1);
    }
}

void release_workers(void)
{
    tally_add(&releases);
}

void drain(void)
{
    release_workers();
    EXPECT_OK(rp_pool_wait(pool, PATIENTLY));
    rp_stats now = stats();
    EXPECT_EQ(now.completed, now.submitted);
    EXPECT_EQ(now.succeeded + now.failed, now.completed);
    EXPECT_EQ(now.started + now.discarded, now.completed);
    EXPECT_EQ(now.active, 0);
    EXPECT_EQ(now.queued, 0);
    EXPECT_EQ(rp_pool_size(pool), 0);
}

void finish_discarding(void)
{
    int result = rp_pool_run(pool, 1, RP_NO_WAIT);
    EXPECT(result == 0 || result == RP_ECLOSED);
}

rp_stats stats(void)
{
    rp_stats now;
    memset(&now, 0xff, sizeof now);
    rp_pool_stats(pool, &now);
    return now;
}

rp_token *new_token(rp_token *parent, rp_deadline expires)
{
    EXPECT(token_count < MAX_OWNED);
    EXPECT_OK(rp_token_create(&tokens[token_count], parent, expires));
    return tokens[token_count++];
}

rp_group *new_group(rp_token *parent, unsigned flags)
{
    EXPECT(group_count < MAX_OWNED);
    EXPECT_OK(rp_group_create(&groups[group_count], parent, flags));
    return groups[group_count++];
}

bool always_retry(void *user, const rp_outcome *attempt)
{
    (void)user, (void)attempt;
    return true;
}

int count_job(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    tally_add(&ran);
    return 0;
}

int fail_job(rp_ctx *ctx, void *arg)
{
    count_job(ctx, arg);
    return JOB_ERROR;
}

int in_order_job(rp_ctx *ctx, void *arg)
{
    (void)ctx;
    EXPECT_EQ(AS_NUMBER(arg), tally_add(&ran) - 1);
    return 0;
}

int meet_job(rp_ctx *ctx, void *arg)
{
    count_job(ctx, NULL);
    tally_await(&ran, AS_NUMBER(arg));
    return 0;
}

int probe_succeeds(rp_ctx *ctx, void *probe)
{
    struct probe *self = probe;
    self->started_ns = now_ns();
    self->position = tally_add(&ran);
    EXPECT_EQ(rp_ctx_attempt(ctx), tally_add(&self->runs));
    return 0;
}

int probe_fails(rp_ctx *ctx, void *probe)
{
    char message[32];
    probe_succeeds(ctx, probe);
    snprintf(message, sizeof message, "attempt %u", rp_ctx_attempt(ctx));
    return rp_ctx_fail(ctx, JOB_ERROR, message);
}

int probe_holds(rp_ctx *ctx, void *probe)
{
    probe_succeeds(ctx, probe);
    gate_wait(&((struct probe *)probe)->go);
    return rp_ctx_status(ctx);
}

int probe_holds_and_fails(rp_ctx *ctx, void *probe)
{
    probe_holds(ctx, probe);
    return JOB_ERROR;
}

int probe_sleeps(rp_ctx *ctx, void *probe)
{
    probe_succeeds(ctx, probe);
    int status = rp_ctx_sleep(ctx, RP_FOREVER);
    EXPECT_EQ(rp_ctx_status(ctx), status);
    return status;
}

static const char *keep(char *copy, size_t size, const char *text)
{
    if (!text)
        return NULL;
    snprintf(copy, size, "%s", text);
    return copy;
}

void probe_done(void *probe, const rp_outcome *outcome)
{
    struct probe *self = probe;
    EXPECT(outcome->arg == probe);
    self->outcome = *outcome;
    self->outcome.name = keep(self->name, sizeof self->name, outcome->name);
    self->outcome.message = keep(self->message, sizeof self->message, outcome->message);
    tally_add(&self->endings);
}

void probe_done_and_hold(void *probe, const rp_outcome *outcome)
{
    probe_done(probe, outcome);
    gate_wait(&((struct probe *)probe)->go);
}

int submit_plain(void *unused)
{
    return rp_submit(pool, count_job, unused);
}

int submit_job(void *job)
{
    return rp_submit_job(pool, job, RP_FOREVER);
}

int wait_for_pool(void *unused)
{
    (void)unused;
    return rp_pool_wait(pool, RP_FOREVER);
}

int run_one(void *unused)
{
    (void)unused;
    return rp_pool_run(pool, 1, RP_FOREVER);
}

int shut_down_pool(void *unused)
{
    (void)unused;
    return rp_pool_shutdown(pool, RP_FOREVER);
}

int stop_pool(void *unused)
{
    (void)unused;
    return rp_pool_stop(pool, RP_FOREVER);
}

static bool poll_one(int fd, int timeout_ms)
{
    struct pollfd entry = {.fd = fd, .events = POLLIN};
    EXPECT_GE(fd, 0);
    EXPECT_GE(poll(&entry, 1, timeout_ms), 0);
    EXPECT_EQ(entry.revents & ~POLLIN, 0);
    return entry.revents == POLLIN;
}

bool is_readable(int fd)
{
    return poll_one(fd, 0);
}

int await_readable(void *fd)
{
    EXPECT(poll_one((int)AS_NUMBER(fd), PATIENCE_MS));
    return RP_OK;
}
