/* Calls beside many children, keys or tokens. */
#include "costs.h"

#include <stdlib.h>

enum {
    WORKERS = 2,
    JOBS = 100000,
    JOBS_EACH = 50, /* of the children */
    CALLS = 1000
};

static rp_pool *parent, *children[RP_MAX_CHILDREN];

static void make_children(int count, rp_config config)
{
    config.parent = parent;
    config.capacity = JOBS_EACH;
    for (int i = 0; i < count; i++)
        children[i] = make_pool(config);
}

static void destroy_children(int count)
{
    for (int i = 0; i < count; i++)
        rp_pool_destroy(children[i]);
}

/* The jobs all wait at once. Their times, if they have any, are a microsecond apart. */
static void spread_jobs(int count, rp_job job)
{
    job.fn = do_nothing;
    for (int i = 0; i < count * JOBS_EACH; i++) {
        job.expires.ns += job.expires.ns ? US : 0;
        job.not_before.ns += job.not_before.ns ? US : 0;
        int result = rp_submit_job(children[i % count], &job, RP_FOREVER);
        require(result == RP_OK || (result == RP_ETIMEDOUT && job.expires.ns),
                "only an expiry refuses a job");
    }
}

static void measure_backlog(const char *what, int count, rp_job job)
{
    check(rp_pool_pause(parent, PATIENCE));
    begin_calls();
    spread_jobs(count, job);
    if (!job.expires.ns)
        rp_pool_resume(parent);
    check(rp_pool_wait(parent, PATIENCE));
    end_calls(what, (int64_t)count * JOBS_EACH);
    rp_pool_resume(parent);
}

static void use_children(int count)
{
    parent = make_pool((rp_config){.workers = WORKERS});
    make_children(count, (rp_config){0});
    measure_backlog("a job that also touches its ring first", count, (rp_job){0});
    measure_backlog("a plain job", count, (rp_job){0});
    measure_backlog("a job that expires", count, (rp_job){.expires = rp_in_ms(30)});
    measure_backlog("a delayed job", count, (rp_job){.not_before = rp_in_ms(30)});
    rp_token *token = make_token(NULL);
    measure_backlog("a job with a shared token", count, (rp_job){.token = token});
    rp_token_release(token);

    rp_pool *last = children[count - 1];
    REPEAT("a job, and a wait for its child", CALLS, check(rp_submit(last, do_nothing, NULL));
           check(rp_pool_wait(last, PATIENCE)));
    REPEAT("a job, and a wait for the parent", CALLS / 10, check(rp_submit(last, do_nothing, NULL));
           check(rp_pool_wait(parent, PATIENCE)));
    REPEAT("pause and resume a child", CALLS, check(rp_pool_pause(last, PATIENCE)); rp_pool_resume(last));
    REPEAT("a child's stats", CALLS, stats_of(last));
    REPEAT("create and destroy a child", CALLS / 10,
           rp_pool_destroy(make_pool((rp_config){.parent = parent})));
    begin_calls();
    require(rp_prometheus(NULL, 0, children, (size_t)count) > 0, "there is a page");
    end_calls("a child's metrics", count);
    begin_calls();
    check(rp_pool_shutdown(parent, PATIENCE));
    end_calls("a child's part of a shutdown", count);
    destroy_children(count);
    rp_pool_destroy(parent);

    parent = make_pool((rp_config){.workers = WORKERS});
    make_children(count, (rp_config){.target_wait_ns = 20 * MS});
    measure_backlog("a job in a child with a target", count, (rp_job){0});
    destroy_children(count);
    rp_pool_destroy(parent);
}

CASE(many_children)
{
    compare_sizes("children", 300, use_children);
}

static int offer_keyed(rp_pool *pool, int key, rp_key_mode mode)
{
    rp_job job = {.fn = do_nothing, .key_bytes = &key, .key_len = sizeof key, .key_mode = mode};
    return rp_submit_job(pool, &job, RP_NO_WAIT);
}

static rp_pool *make_paused_pool(int capacity)
{
    rp_pool *pool = make_pool((rp_config){.workers = WORKERS, .capacity = (size_t)capacity});
    check(rp_pool_pause(pool, PATIENCE));
    return pool;
}

static void run_backlog(rp_pool *pool, const char *what)
{
    int64_t jobs = (int64_t)stats_of(pool).queued;
    begin_calls();
    rp_pool_resume(pool);
    check(rp_pool_wait(pool, PATIENCE));
    end_calls(what, jobs);
    abandon_pool(pool);
}

static void use_keys(int count)
{
    rp_pool *pool = make_paused_pool(2 * count);
    REPEAT("a submit with a new key", count, check(offer_keyed(pool, repeat, RP_KEY_SERIAL)));
    REPEAT("a submit behind a key", count, check(offer_keyed(pool, repeat, RP_KEY_SERIAL)));
    REPEAT("a merge", count, require(offer_keyed(pool, repeat, RP_KEY_MERGE) == RP_EALREADY, "it merges"));
    REPEAT("a discard", CALLS, require(rp_pool_discard(pool, 1) == 1, "a job is discarded"));
    run_backlog(pool, "running a job");
}

CASE(many_keys)
{
    compare_sizes("keys", JOBS / 10, use_keys);
}

static void use_tokens(int count)
{
    rp_pool *pool = make_paused_pool(count);
    rp_token *root = make_token(NULL), **tokens = bench_allocate((size_t)count, sizeof(rp_token *));
    REPEAT("create one", count, tokens[repeat] = make_token(root));
    REPEAT("a submit with one", count, submit(pool, (rp_job){.fn = do_nothing, .token = tokens[repeat]}));
    begin_calls();
    for (int i = 0; i < count; i += 2)
        rp_token_cancel(tokens[i]);
    while (stats_of(pool).discarded < (uint64_t)count / 2)
        sleep_ns(MS);
    end_calls("cancel one, and end its job", count / 2);
    run_backlog(pool, "running a job");
    REPEAT("release one", count, rp_token_release(tokens[repeat]));
    rp_token_release(root);
    free(tokens);
}

CASE(many_tokens)
{
    compare_sizes("tokens", JOBS / 10, use_tokens);
}
