#include "scenarios.h"

#include <string.h>

enum {
    MOST_JOBS = 256,
    MOST_POOLS = 2 * MANY
};

rp_pool *pool;
struct holding holding;

static struct job jobs[MOST_JOBS];
static rp_pool *pools[MOST_POOLS];
static size_t job_count, pool_count;
static atomic_int hooks_open;

bool worked(int result, bool (*is_excused)(void), const char *file, int line)
{
    if (result < 0 && !(result == RP_ENOMEM && is_excused()))
        die("%s:%d: %s", file, line, rp_strerror(result));
    return result >= 0;
}

int succeed(rp_ctx *ctx, void *arg)
{
    struct job *job = arg;
    EXPECT(rp_ctx_attempt(ctx), ++job->attempts);
    return 0;
}

int fail_twice(rp_ctx *ctx, void *arg)
{
    succeed(ctx, arg);
    return rp_ctx_attempt(ctx) > 2 ? 0 : rp_ctx_fail(ctx, JOB_ERROR, "message");
}

bool always(void *user, const rp_outcome *attempt)
{
    (void)user, (void)attempt;
    return true;
}

int hold_worker(rp_ctx *ctx, void *arg)
{
    tally_add(&holding.arrived);
    gate_wait(&holding.gate);
    return succeed(ctx, arg);
}

void done(void *arg, const rp_outcome *outcome)
{
    struct job *job = arg;
    job->endings++;
    EXPECT(outcome->attempts, job->attempts);
    if (outcome->end == RP_END_FAILED || outcome->end == RP_END_PANICKED)
        REQUIRE(outcome->message ? strcmp(outcome->message, "message") == 0 : fault_has_struck());
}

static int succeed_plainly(rp_ctx *ctx, void *arg)
{
    ((struct job *)arg)->endings++;
    return succeed(ctx, arg);
}

struct job *new_job(void)
{
    REQUIRE(job_count < MOST_JOBS);
    return &jobs[job_count++];
}

struct job *submit(rp_job options)
{
    struct job *job = new_job();
    options.arg = job;
    options.done = options.done ? options.done : done;
    job->accepted = WORKS(rp_submit_job(pool, &options, PATIENTLY));
    return job->accepted ? job : NULL;
}

void submit_plain_jobs(void)
{
    uint64_t before = requests_for(MEMORY) + requests_for(THREADS) + requests_for(DESCRIPTORS);
    struct job *four[] = {new_job(), new_job(), new_job(), new_job()};
    EXPECT(rp_try_submit(pool, succeed_plainly, four[0]), RP_OK);
    EXPECT(rp_submit(pool, succeed_plainly, four[1]), RP_OK);
    EXPECT(rp_submit_batch(pool, succeed_plainly, (void *[]){four[2], four[3]}, 2, PATIENTLY, NULL), RP_OK);
    EXPECT(rp_pool_wait(pool, PATIENTLY), RP_OK);
    for (size_t i = 0; i < COUNT_OF(four); i++)
        four[i]->accepted = true;
    EXPECT(requests_for(MEMORY) + requests_for(THREADS) + requests_for(DESCRIPTORS), before);
}

int open_hook(void *user, unsigned index, void **local)
{
    (void)user, (void)index, (void)local;
    hooks_open++;
    return 0;
}

void close_hook(void *user, unsigned index, void *local)
{
    (void)user, (void)index, (void)local;
    hooks_open--;
}

bool open_pool(rp_config config)
{
    bool opened = WORKS(rp_pool_create(&pool, &config));
    EXPECT(pool != NULL, opened);
    REQUIRE(pool_count < MOST_POOLS);
    pools[pool_count++] = pool;
    return opened;
}

void disown_pool(void)
{
    pool_count--;
}

void play_scenario(const struct scenario *scenario)
{
    memset(jobs, 0, sizeof jobs);
    memset(&holding, 0, sizeof holding);
    job_count = pool_count = 0;
    pool = NULL;
    scenario->play();
    gate_open(&holding.gate);
    /* A parent goes before its children in some runs, and after them in others. */
    bool backwards = requests_for(MEMORY) % 2;
    for (size_t i = 0; i < pool_count; i++)
        rp_pool_destroy(pools[backwards ? pool_count - 1 - i : i]);
    for (const struct job *job = jobs; job < jobs + job_count; job++) {
        EXPECT(job->endings, job->accepted);
        REQUIRE(job->accepted || job->attempts == 0);
    }
    EXPECT(hooks_open, 0);
}
