/* Random operations on a caller-driven pool, some of them from inside its jobs. model.c judges them. */
#include "model.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    MOST_BATCHED = 5,
    RECENT_SCOPES = 6 /* older ones are mostly cancelled or expired */
};

static int run(rp_ctx *ctx, void *arg);

/* Now, or up to three hours on. */
static int some_hour(void)
{
    return model.hour + (int)below(4);
}

static struct scope *some_scope(bool group)
{
    unsigned back = below(RECENT_SCOPES);
    struct scope *scope = back < model.scope_count ? &model.scopes[model.scope_count - 1 - back] : NULL;
    return scope && (group ? scope->group != NULL : scope->token != NULL) ? scope : NULL;
}

static struct job *draft(unsigned offset, bool plain)
{
    REQUIRE(model.totals.submitted + offset < MOST_JOBS);
    struct job *job = &model.jobs[model.totals.submitted + offset];
    *job = (struct job){.plain = plain, .expires = NO_HOUR};
    job->failures = one_in(3) ? below(4) : 0;
    job->panics = one_in(4);
    return job;
}

static void submit_plain(void)
{
    note_submit(rp_try_submit(model.pool, run, draft(0, true)), RP_EFULL);
}

static void submit_batch(void)
{
    void *args[MOST_BATCHED];
    size_t count = 1 + below(MOST_BATCHED), accepted;
    for (unsigned i = 0; i < count; i++)
        args[i] = draft(i, true);
    int result = rp_submit_batch(model.pool, run, args, count, rp_in_ms(0), &accepted);
    EXPECT(result == RP_OK, accepted == count);
    for (size_t i = 0; i < accepted; i++)
        note_submit(RP_OK, RP_ETIMEDOUT);
    if (result != RP_OK)
        note_submit(result, RP_ETIMEDOUT);
}

static bool should_retry(void *user, const rp_outcome *attempt)
{
    const struct job *job = attempt->arg;
    REQUIRE(user == &model);
    EXPECT(attempt->result, job->result);
    return job->attempts < job->allowed;
}

static void draft_options(struct job *job, rp_job *options, rp_retry *retry)
{
    if (one_in(4) && (job->token = some_scope(false)))
        options->token = job->token->token;
    if (one_in(3) && (job->group = some_scope(true)))
        options->group = job->group->group;
    if (one_in(5))
        options->not_before = at_hour(job->due = some_hour());
    if (one_in(6))
        options->expires = at_hour(job->expires = some_hour());
    if (one_in(6))
        options->timeout_ns = (job->timeout = 1 + (int)below(2)) * NS_PER_HOUR;
    if (one_in(2)) { /* the limit comes from the policy or from should_retry */
        job->backoff = (int)below(2);
        options->idempotent = !one_in(4);
        unsigned limit = below(4);
        job->allowed = options->idempotent ? limit : 0;
        *retry = (rp_retry){limit + below(2), job->backoff * NS_PER_HOUR, .should_retry = should_retry};
        options->retry = retry;
    }
    model.used_timers |= job->due || job->backoff;
}

static void submit_with_options(void)
{
    struct job *job = draft(0, false);
    rp_job options = {.fn = run, .arg = job, .done = note_done};
    rp_retry retry;
    char key[2] = {0};
    if (one_in(4)) {
        job->name = &model.names[below(NAMES)];
        options = (rp_job){.name = job->name->text, .arg = job};
    }
    if (one_in(2)) {
        job->key = key[0] = (char)('a' + below(3));
        job->merges = one_in(3);
        options.key_mode = job->merges ? RP_KEY_MERGE : RP_KEY_SERIAL;
        options.key_len = below(2);
        options.key = options.key_len ? NULL : key;
        options.key_bytes = options.key_len ? key : NULL;
    }
    draft_options(job, &options, &retry);
    if (one_in(32)) {
        options.timeout_ns = -1;
        EXPECT(rp_submit_job(model.pool, &options, RP_NO_WAIT), RP_EINVAL);
    } else {
        note_submit(rp_submit_job(model.pool, &options, RP_NO_WAIT), RP_EFULL);
    }
}

/* The calls with no deadline, where there is surely room. */
static void submit_unhurriedly(void)
{
    if (unfinished(NULL, NULL) >= model.config.capacity)
        return;
    struct job *job = draft(0, one_in(2));
    job->name = job->plain ? NULL : &model.names[below(NAMES)];
    note_submit(job->plain ? rp_submit(model.pool, run, job)
                           : rp_submit_named(model.pool, job->name->text, job),
                RP_OK);
}

static void create_scope(void)
{
    if (model.scope_count == MOST_SCOPES)
        return;
    const struct scope *parent = one_in(2) ? some_scope(false) : NULL;
    rp_token *above = parent ? parent->token : NULL;
    struct scope *scope = &model.scopes[model.scope_count++];
    *scope = (struct scope){.parent = parent, .expires = NO_HOUR, .status = parent ? parent->status : RP_OK};
    if (one_in(2)) {
        scope->cancel_on_failure = one_in(2);
        EXPECT(rp_group_create(&scope->group, above, scope->cancel_on_failure ? RP_CANCEL_ON_FAILURE : 0),
               RP_OK);
    } else {
        scope->expires = one_in(3) ? some_hour() : NO_HOUR;
        EXPECT(rp_token_create(&scope->token, above, at_hour(scope->expires)), RP_OK);
    }
    if (parent && parent->expires < scope->expires)
        scope->expires = parent->expires;
    if (scope->status == RP_OK && scope->expires <= model.hour)
        scope->status = RP_ETIMEDOUT;
}

static void release_scope(struct scope *scope)
{
    rp_token_release(scope->token);
    rp_group_release(scope->group);
    scope->token = NULL;
    scope->group = NULL;
}

static void cancel_or_release(void)
{
    struct scope *scope = some_scope(one_in(2));
    if (!scope || (scope == model.pool_token && !one_in(8)))
        return;
    if (one_in(3)) {
        release_scope(scope);
        return;
    }
    if (scope->group)
        rp_group_cancel(scope->group);
    else
        rp_token_cancel(scope->token);
    cancel_scope(scope);
}

static void change_a_name(void)
{
    struct name *name = &model.names[below(NAMES)];
    if (!one_in(3)) {
        rp_definition definition = {.fn = run, .data = name, .done = note_done};
        EXPECT(rp_register(model.pool, name->text, &definition), name->state == ABSENT ? RP_OK : RP_EEXIST);
        if (name->state == ABSENT)
            name->state = REGISTERED;
        return;
    }
    bool in_use = unfinished(NULL, name) > 0;
    int expected = in_use ? RP_ETIMEDOUT : RP_OK;
    EXPECT(rp_unregister(model.pool, name->text, RP_NO_WAIT), name->state == ABSENT ? RP_ENOENT : expected);
    name->state = in_use ? RETIRING : ABSENT;
}

static int run(rp_ctx *ctx, void *arg)
{
    static void (*const nested[])(void) = {submit_plain, submit_with_options, cancel_or_release};
    struct job *job = arg;
    note_start(ctx, job);
    if (one_in(4))
        nested[below(COUNT_OF(nested))]();
    if (one_in(8)) {
        EXPECT(rp_pool_wait(model.pool, RP_FOREVER), RP_EDEADLK);
        EXPECT(rp_pool_stop(model.pool, RP_FOREVER), RP_EDEADLK);
        REQUIRE(!job->group || rp_group_wait(rp_ctx_group(ctx), RP_FOREVER) == RP_EDEADLK);
        REQUIRE(!job->name || rp_unregister(model.pool, job->name->text, RP_FOREVER) == RP_EDEADLK);
    }
    return note_return(ctx, job);
}

static void run_some(void)
{
    rp_stats before = model.totals;
    int most = 1 + (int)below(6);
    int result = rp_pool_run(model.pool, most, RP_NO_WAIT);
    uint64_t attempts = model.totals.started + model.totals.retries - before.started - before.retries;
    if (attempts > 0 || model.totals.completed > before.completed)
        EXPECT(result, attempts);
    else
        EXPECT(result, is_closed() && !unfinished(NULL, NULL) ? RP_ECLOSED : RP_ETIMEDOUT);
    REQUIRE(result <= most);
    for (const struct job *job = model.jobs; job < jobs_end(); job++)
        REQUIRE(job->state == ENDED || (!is_stopped() && (result == most || !is_at_the_front(job))));
}

static void discard_some(void)
{
    uint64_t completed = model.totals.completed, live = model.live_discards;
    size_t most = below(4);
    model.discarding = true;
    size_t count = rp_pool_discard(model.pool, most);
    model.discarding = false;
    REQUIRE(count <= most && count <= model.totals.completed - completed &&
            count >= model.live_discards - live);
    for (const struct job *job = model.jobs; job < jobs_end(); job++)
        REQUIRE(count == most || job->state == ENDED || status_of(job) != RP_OK);
}

/* The service thread sleeps through the model's hours, so only pools without it are checked. */
static void poll_the_pool(void)
{
    bool ready = is_stopped() || (is_closed() && !unfinished(NULL, NULL));
    for (const struct job *job = model.jobs; job < jobs_end(); job++)
        ready |= is_at_the_front(job);
    bool readable = is_readable(rp_pool_fd(model.pool));
    if (!model.used_timers)
        EXPECT(readable, ready);
}

static void stop_somehow(void)
{
    bool idle = !unfinished(NULL, NULL);
    unsigned how = below(4);
    model.closed = true;
    model.stopped |= how > 1 || (how == 1 && !idle);
    if (how == 0)
        rp_pool_close(model.pool);
    else if (how == 1)
        EXPECT(rp_pool_shutdown(model.pool, RP_NO_WAIT), idle ? RP_OK : RP_ETIMEDOUT);
    else if (how == 2)
        EXPECT(rp_pool_stop(model.pool, RP_NO_WAIT), RP_OK);
    else
        rp_pool_cancel(model.pool);
    REQUIRE(how == 0 || !unfinished(NULL, NULL));
}

static void compare(void)
{
    rp_stats stats, expected = model.totals;
    rp_pool_stats(model.pool, &stats);
    expected.succeeded = expected.completed - expected.failed;
    EXPECT(memcmp(&stats, &expected, offsetof(rp_stats, queued)), 0);
    unsigned live = 0, waiting = unfinished(NULL, NULL);
    for (const struct job *job = model.jobs; job < jobs_end(); job++)
        live += job->state == WAITING && status_of(job) == RP_OK;
    REQUIRE(stats.queued >= live && stats.queued <= waiting);
    EXPECT(rp_pool_wait(model.pool, RP_NO_WAIT), waiting ? RP_ETIMEDOUT : RP_OK);
    /* Only one of each, since looking at a token can settle its status. */
    const struct scope *token = some_scope(false), *group = some_scope(true);
    if (token)
        EXPECT(rp_token_status(token->token), token->status);
    if (group) {
        EXPECT(rp_group_result(group->group), group->result);
        EXPECT(rp_group_wait(group->group, RP_NO_WAIT), unfinished(group, NULL) ? RP_ETIMEDOUT : RP_OK);
    }
}

static void open_pool(void)
{
    model = (struct model){.names = {{.text = "x"}, {.text = "y"}, {.text = "z"}}, .dawn_ns = now_ns()};
    rp_config *config = &model.config;
    *config = (rp_config){.caller_driven = true, .report = note_report, .user = &model};
    config->capacity = 1 + below(12);
    config->capacity_counts_running = one_in(3);
    config->timing = one_in(4);
    config->observer = one_in(3) ? note_event : NULL;
    if (one_in(3)) {
        EXPECT(rp_token_create(&config->token, NULL, RP_FOREVER), RP_OK);
        model.pool_token = &model.scopes[model.scope_count++];
        *model.pool_token = (struct scope){.token = config->token, .expires = NO_HOUR};
    }
    EXPECT(rp_pool_create(&model.pool, config), RP_OK);
}

static void close_pool(void)
{
    static char page[16384];
    char line[100];
    snprintf(line, sizeof line, "ringpool_jobs_completed_total{pool=\"ringpool\"} %" PRIu64 "\n",
             model.totals.completed);
    REQUIRE(rp_prometheus(page, sizeof page, &model.pool, 1) < sizeof page && strstr(page, line));
    /* A drain would really wait for a delay or a backoff. */
    for (const struct job *job = model.jobs; job < jobs_end(); job++)
        model.stopped |= job->state != ENDED && (job->due > model.hour || job->backoff);
    if (model.stopped)
        rp_pool_cancel(model.pool);
    model.closed = true;
    rp_pool_destroy(model.pool);
    EXPECT(unfinished(NULL, NULL), 0);
    if (model.config.observer) {
        EXPECT(model.events[RP_EVENT_START], model.totals.started + model.totals.retries);
        EXPECT(model.events[RP_EVENT_END], model.totals.submitted);
    }
    for (unsigned i = 0; i < model.scope_count; i++)
        release_scope(&model.scopes[i]);
    set_clock_ahead(0);
}

void play_jobs(unsigned operations)
{
    /* Listed as often as they should be drawn. */
    static void (*const choices[])(void) = {
        submit_plain,
        submit_batch,
        submit_unhurriedly,
        submit_with_options,
        submit_with_options,
        submit_with_options,
        submit_with_options,
        submit_with_options,
        run_some,
        run_some,
        run_some,
        create_scope,
        cancel_or_release,
        change_a_name,
        discard_some,
        pass_an_hour,
        poll_the_pool,
    };
    open_pool();
    for (unsigned i = 0; i < operations; i++) {
        if (one_in(is_closed() ? 16 : 2 * operations))
            stop_somehow();
        else
            choices[below(COUNT_OF(choices))]();
        compare();
    }
    close_pool();
}
