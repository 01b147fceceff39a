/* Random operations on a caller-driven pool, some of them from inside its jobs. The model judges them. */
#include "model.h"

#include "inject.h"
#include "splits.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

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
        scope->ordered = one_in(2);
        unsigned flags =
            (scope->cancel_on_failure ? RP_CANCEL_ON_FAILURE : 0) | (scope->ordered ? RP_ORDERED : 0);
        EXPECT(rp_group_create(&scope->group, above, flags), RP_OK);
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
        rp_definition definition = {.fn = run_job, .data = name, .done = note_done};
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

/* No other job runs, so a pause never has to wait. */
static void pause_or_resume(void)
{
    model.paused = one_in(3) && !model.paused;
    if (model.paused)
        EXPECT(rp_pool_pause(model.pool, RP_FOREVER), model.shut_down ? RP_ECLOSED : RP_OK);
    else
        rp_pool_resume(model.pool);
    model.paused &= !model.shut_down;
}

static double per_second(unsigned per_hour)
{
    return (double)per_hour * NS_PER_S / NS_PER_HOUR;
}

static void set_rate(unsigned per_hour, unsigned burst)
{
    struct bucket *bucket = &model.bucket;
    EXPECT(rp_pool_set_rate(model.pool, per_second(per_hour), burst), RP_OK);
    burst = MAX(burst, 1);
    *bucket = (struct bucket){per_hour, burst, 0, bucket->per_hour ? MIN(bucket->most, burst) : burst};
    model.used_timers |= per_hour > 0;
}

static void change_the_rate(void)
{
    if (one_in(8))
        EXPECT(rp_pool_set_rate(model.pool, (double[]){-1, INFINITY, NAN}[below(3)], 1), RP_EINVAL);
    else if (one_in(3))
        set_rate(one_in(2) ? 1 + below(4) : 0, below(4));
}

int run_job(rp_ctx *ctx, void *arg)
{
    static void (*const nested[])(void) = {submit_plain, submit_with_options, submit_with_options,
                                           cancel_or_release, pause_or_resume};
    note_start(ctx, arg);
    struct job *job = job_of(arg);
    if (one_in(4))
        nested[below(COUNT_OF(nested))]();
    if (one_in(16))
        check_split(ctx, below(UINT_MAX), SPLIT_MAY_FAIL);
    if (one_in(8)) {
        EXPECT(rp_pool_wait(model.pool, RP_FOREVER), RP_EDEADLK);
        EXPECT(rp_pool_stop(model.pool, RP_FOREVER), RP_EDEADLK);
        REQUIRE(!job->group || rp_group_wait(rp_ctx_group(ctx), RP_FOREVER) == RP_EDEADLK);
        REQUIRE(!job->name || rp_unregister(model.pool, job->name->text, RP_FOREVER) == RP_EDEADLK);
    }
    return note_return(ctx, job);
}

/* Whether a job may be dropped with no callback to show it, because it is not its turn to end. */
static bool may_drop_unseen(void)
{
    EACH_JOB (job)
        if ((is_dead(job) || (job->state == WAITING && job->doubtful)) && is_ordered(job))
            return true;
    return false;
}

static void run_some(void)
{
    bool was_dead[MOST_JOBS] = {0}, unseen = may_drop_unseen();
    EACH_JOB (job)
        was_dead[job - model.jobs] = is_dead(job);
    uint64_t attempts = model.attempts, completed = model.totals.completed;
    int most = 1 + (int)below(6);
    model.may_call = true;
    int result = rp_pool_run(model.pool, most, RP_NO_WAIT);
    model.may_call = false;
    if (model.attempts > attempts || model.totals.completed > completed || (unseen && result == 0))
        EXPECT(result, model.attempts - attempts);
    else
        EXPECT(result, is_closed() && !unfinished(NULL, NULL) ? RP_ECLOSED : RP_ETIMEDOUT);
    REQUIRE(result <= most);
    EACH_JOB (job) {
        REQUIRE(result == most || !must_run(job));
        REQUIRE(job->state == ENDED || !was_dead[job - model.jobs] || !has_turn_to_end(job));
    }
}

static void discard_some(void)
{
    uint64_t completed = model.totals.completed, live = model.live_discards;
    size_t most = below(4), unseen = 0;
    model.discarding = model.may_call = true;
    size_t count = rp_pool_discard(model.pool, most);
    model.discarding = model.may_call = false;
    EACH_JOB (job) {
        if (job->state != WAITING)
            continue;
        bool hidden = count > 0 && !has_turn_to_end(job);
        job->doubtful |= hidden;
        unseen += hidden;
        REQUIRE(count == most || job->doubtful || is_dead(job));
    }
    REQUIRE(count <= most && count <= model.totals.completed - completed + unseen);
    REQUIRE(count >= model.live_discards - live);
}

/* Whether the pool's descriptor must be readable, or else whether it has a reason to be. */
static bool is_ready(bool surely)
{
    bool ready = is_closed() && !unfinished(NULL, NULL);
    EACH_JOB (job) {
        ready |= must_run(job) || (is_stopped() && job->state != ENDED);
        ready |= !surely && (may_run(job) || is_dead(job) || (job->state == WAITING && job->doubtful));
    }
    return ready;
}

/* The service thread raises a descriptor too, when an hour has come or it has freed a dead job's room. It may
 * be held up on the way: then this thread's calls leave the raise to it, and it comes late. */
static void expect_raised(int fd)
{
    REQUIRE(has_other_threads() ? becomes_readable(fd) : is_readable(fd));
}

static void expect_cleared_by(int fd, void (*clear)(void))
{
    clear();
    for (unsigned late_raises = 0; is_readable(fd); late_raises++) {
        REQUIRE(has_other_threads() && late_raises <= model.config.capacity);
        clear();
    }
}

static void poll_the_pool(void)
{
    int fd = rp_pool_fd(model.pool);
    if (is_ready(true))
        expect_raised(fd);
    else if (!is_ready(false) && !model.used_timers)
        expect_cleared_by(fd, run_some); /* It may be readable for nothing. */
}

static void poll_for_room(void)
{
    int fd = rp_pool_room_fd(model.pool);
    if (model.closed)
        REQUIRE(is_readable(fd));
    else if (is_closed() || room_in_pool() == SURELY_ROOM)
        expect_raised(fd);
    else if (room_in_pool() == NO_ROOM)
        expect_cleared_by(fd, submit_plain);
}

static int split_in_a_call(rp_ctx *ctx, void *panics)
{
    REQUIRE(rp_ctx_pool(ctx) == model.pool);
    EXPECT(rp_ctx_status(ctx), RP_OK);
    check_split(ctx, below(UINT_MAX), panics ? SPLIT_PANICS : SPLIT_MAY_FAIL);
    return JOB_ERROR;
}

static void call_from_outside(void)
{
    bool panics = one_in(4);
    int result = panics ? RP_EPANIC : JOB_ERROR;
    EXPECT(rp_pool_call(model.pool, split_in_a_call, panics ? &model : NULL),
           is_closed() ? RP_ECLOSED : result);
    result = check_loop(model.pool, below(UINT_MAX));
    REQUIRE(result == RP_OK || (result == RP_ECLOSED && is_closed()));
    EXPECT(rp_pool_running(model.pool, NULL, 0), 0);
}

/* A shutdown or stop whose deadline has passed may leave the discarding to a later call. */
static void stop_somehow(void)
{
    unsigned how = below(4);
    bool idle = !unfinished(NULL, NULL), live = false, patient = one_in(2);
    model.closed = true;
    EACH_JOB (job)
        live |= job->state == WAITING && !is_dead(job) && !job->doubtful;
    model.stopped |= how > 1 || (how == 1 && !idle);
    model.may_call = how > 0;
    if (how == 0) {
        rp_pool_close(model.pool);
    } else if (how == 1) {
        model.shut_down = true;
        model.paused = false;
        int result = rp_pool_shutdown(model.pool, RP_NO_WAIT);
        REQUIRE(result == RP_OK ? !live && !unfinished(NULL, NULL) : result == RP_ETIMEDOUT && !idle);
    } else if (how == 2) {
        int result = rp_pool_stop(model.pool, patient ? RP_FOREVER : RP_NO_WAIT);
        EXPECT(result, !patient && unfinished(NULL, NULL) ? RP_ETIMEDOUT : RP_OK);
        REQUIRE(!patient || !unfinished(NULL, NULL));
    } else {
        rp_pool_cancel(model.pool);
        EXPECT(unfinished(NULL, NULL), 0);
    }
    model.may_call = false;
}

static void compare(void)
{
    rp_stats stats;
    rp_pool_stats(model.pool, &stats);
    expect_counters(&stats, &model.totals);
    EXPECT(stats.active, 0);
    EXPECT(stats.paused, model.paused);
    unsigned live = 0, waiting = unfinished(NULL, NULL);
    EACH_JOB (job)
        live += job->state != ENDED && !is_dead(job);
    REQUIRE(stats.queued >= live && stats.queued <= waiting);
    EXPECT(rp_pool_wait(model.pool, RP_NO_WAIT), waiting ? RP_ETIMEDOUT : RP_OK);
    /* Only one of each, since looking at a token can settle its status. */
    const struct scope *token = some_scope(false), *group = some_scope(true);
    if (token)
        EXPECT(rp_token_status(token->token), token->status);
    if (group) {
        EXPECT(rp_group_result(group->group), group->result);
        EXPECT(rp_group_wait(group->group, RP_NO_WAIT), unfinished(group, NULL) ? RP_ETIMEDOUT : RP_OK);
        if (one_in(8))
            EXPECT(is_readable(rp_group_fd(group->group)), !unfinished(group, NULL));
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
    config->key_limit = below(4);
    config->key_capacity = one_in(3) ? 1 + below(3) : 0;
    if (one_in(4)) {
        unsigned per_hour = 1 + below(4), burst = 1 + below(4);
        config->burst = burst > 1 ? burst : below(2);
        config->rate = per_second(per_hour);
        model.bucket = (struct bucket){per_hour, burst, burst, burst};
        model.used_timers = true;
    }
    if (one_in(3)) {
        EXPECT(rp_token_create(&config->token, NULL, RP_FOREVER), RP_OK);
        model.pool_token = &model.scopes[model.scope_count++];
        *model.pool_token = (struct scope){.token = config->token, .expires = NO_HOUR};
    }
    set_light_sleep(true);
    EXPECT(rp_pool_create(&model.pool, config), RP_OK);
}

static void close_pool(void)
{
    static char page[16384];
    char line[100];
    snprintf(line, sizeof line, "ringpool_jobs_completed_total{pool=\"ringpool\"} %" PRIu64 "\n",
             model.totals.completed);
    REQUIRE(rp_prometheus(page, sizeof page, &model.pool, 1) < sizeof page && strstr(page, line));
    /* A drain would really wait for a delay, a backoff or the rate. */
    set_rate(0, 0);
    model.draining = !is_closed();
    model.closed = model.may_call = true;
    EACH_JOB (job)
        model.stopped |= job->state != ENDED && !is_retired(job) && (job->due > model.hour || job->backoff);
    if (model.stopped)
        rp_pool_cancel(model.pool);
    model.shut_down = true;
    model.paused = false;
    rp_pool_destroy(model.pool);
    EXPECT(unfinished(NULL, NULL), 0);
    if (model.config.observer) {
        EXPECT(model.events[RP_EVENT_START], model.attempts);
        EXPECT(model.events[RP_EVENT_END], model.totals.submitted);
    }
    for (unsigned i = 0; i < model.scope_count; i++)
        release_scope(&model.scopes[i]);
    set_clock_ahead(0);
    set_light_sleep(false);
}

static void look_around(void)
{
    static void (*const looks[])(void) = {poll_the_pool, poll_for_room, call_from_outside};
    looks[below(COUNT_OF(looks))]();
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
        look_around,
        pause_or_resume,
        change_the_rate,
    };
    on_failure(describe_model);
    open_pool();
    for (unsigned i = 0; i < operations; i++) {
        if (one_in(is_closed() ? 16 : 2 * operations))
            stop_somehow();
        else
            choices[below(COUNT_OF(choices))]();
        compare();
    }
    close_pool();
    on_failure(NULL);
}
