#include "scenarios/tracked.h"

#include <string.h>

rp_pool *pool;
struct tracked tracked[MOST_TRACKED];

static rp_pool *parent;
static struct tally holding, released;

static void forget_jobs(void)
{
    memset(tracked, 0, sizeof tracked);
    holding = released = (struct tally){0};
    parent = NULL;
}

void open_tracked(rp_config config)
{
    forget_jobs();
    CHECK(rp_pool_create(&pool, &config) == RP_OK);
    set_racing(true);
}

void open_tracked_child(unsigned workers, rp_config config)
{
    forget_jobs();
    CHECK(rp_pool_create(&parent, &(rp_config){.workers = workers, .capacity = 1}) == RP_OK);
    config.parent = parent;
    CHECK(rp_pool_create(&pool, &config) == RP_OK);
    set_racing(true);
}

void visit(struct tracked *job)
{
    CHECK(job->ended.count == 0 && !job->is_in_use && has_happened(job->last_active));
    job->is_in_use = true;
    dawdle();
    job->is_in_use = false;
    job->last_active = this_moment();
}

static void done(void *arg, const rp_outcome *outcome)
{
    struct tracked *job = arg;
    visit(job);
    CHECK(outcome->attempts == job->runs);
    job->end = outcome->end;
    job->result = outcome->result;
    tally_add(&job->ended);
}

int track_in(rp_pool *target, unsigned index, rp_job job)
{
    struct tracked *own = job.arg = &tracked[index];
    job.fn = job.fn || job.name ? job.fn : run_tracked;
    job.done = done;
    own->last_active = this_moment();
    int result = rp_submit_job(target, &job, RP_FOREVER);
    own->is_accepted = result == RP_OK;
    return result;
}

int track(unsigned index, rp_job job)
{
    return track_in(pool, index, job);
}

int run_tracked(rp_ctx *ctx, void *job)
{
    (void)ctx;
    ((struct tracked *)job)->runs++;
    visit(job);
    return 0;
}

int fail_tracked(rp_ctx *ctx, void *job)
{
    run_tracked(ctx, job);
    return FAILURE;
}

int hold_tracked(rp_ctx *ctx, void *job)
{
    tally_add(&holding);
    tally_await(&released, 1);
    return run_tracked(ctx, job);
}

void release_tracked(void)
{
    tally_add(&released);
}

void hold_a_worker(rp_job job)
{
    job.fn = hold_tracked;
    CHECK(track(MOST_TRACKED - 1, job) == RP_OK);
    tally_await(&holding, 1);
}

bool has_ended(const struct tracked *job)
{
    return job->ended.count == 1 && has_happened(job->last_active);
}

void check_tracked_ended(void)
{
    for (const struct tracked *job = tracked; job < tracked + MOST_TRACKED; job++)
        CHECK(job->is_accepted ? has_ended(job) : job->runs == 0 && job->ended.count == 0);
}

void run_to_the_close(void)
{
    int result;
    while ((result = rp_pool_run(pool, 4, RP_FOREVER)) >= 0)
        continue;
    CHECK(result == RP_ECLOSED);
}

void destroy_tracked(void)
{
    rp_pool_destroy(pool);
    rp_pool_destroy(parent);
}

void finish_tracked(void)
{
    rp_stats stats;
    await_rest();
    set_racing(false);
    check_tracked_ended();
    rp_pool_stats(pool, &stats);
    CHECK(stats.completed == stats.submitted && stats.active == 0 && stats.suspended == 0 &&
          stats.queued == 0);
    CHECK(rp_pool_wait(pool, RP_NO_WAIT) == RP_OK);
    destroy_tracked();
}
