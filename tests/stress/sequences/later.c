#include "later.h"

#include <ringpool/work.h>

#include <stdio.h>

static const char *const names[FORMS] = {NULL, "batched", "lingering"};

static rp_deadline at_hour(int hour)
{
    return hour == NO_HOUR ? RP_FOREVER : (rp_deadline){later.dawn_ns + hour * NS_PER_HOUR};
}

static void add_team(void)
{
    if (later.team_count < MOST_REQUESTS)
        EXPECT(rp_group_create(&later.teams[later.team_count++].group, NULL, 0), RP_OK);
}

static struct team *recent_team(unsigned back)
{
    return &later.teams[later.team_count - 1 - back];
}

/* `groups` gets its `after`. */
static rp_job draft(struct request *request, rp_group **groups)
{
    static const rp_retry retry = {.max_attempts = 2, .should_retry = retry_request};
    *request = (struct request){.form = one_in(2) ? SINGLE : below(FORMS)};
    rp_job job = {.name = names[request->form], .arg = request, .done = end_request, .after = groups};
    job.fn = job.name ? NULL : run_request;
    job.continuation = one_in(4);
    job.tag = one_in(3) ? 1 + below(UINT_MAX) : 0;
    request->tag = job.tag ? job.tag : later.tag;
    if (request->form != LINGERING && one_in(3))
        request->key = *(job.key = one_in(2) ? "a" : "b");
    if (request->form != LINGERING && (request->retries = job.idempotent = one_in(3)))
        job.retry = &retry;
    if (request->form == SINGLE && (request->has_timeout = one_in(4)))
        job.timeout_ns = NS_PER_HOUR / 2;
    if (one_in(3))
        EXPECT(rp_token_create(&job.token, NULL, RP_FOREVER), RP_OK);
    request->token = job.token;
    if (one_in(2))
        job.group = (request->team = recent_team(below(GROUPS)))->group;
    for (unsigned i = 0, odds = one_in(3) ? 2 : UINT_MAX; i < GROUPS; i++) {
        struct team *team = recent_team(i);
        if (team == request->team || !one_in(odds))
            continue;
        groups[job.after_count++] = team->group;
        request->needs[i] = count_unfinished(team) ? team : NULL;
        request->has_lost_a_group |= !request->needs[i] && team->result != 0;
    }
    return job;
}

/* Dead jobs may or may not have given their room back. */
static size_t count_room_taken(bool by_the_dead_too)
{
    size_t count = 0;
    EACH_REQUEST(request)
    count += request->state != ENDED && (request->state != RUNNING || later.config.capacity_counts_running) &&
             (by_the_dead_too || !must_not_start(request));
    return count;
}

static bool has_ended(void)
{
    return later.closed && !count_unfinished(NULL) && (!later.outstanding || later.stopped);
}

void submit_request(void)
{
    REQUIRE(later.totals.submitted < MOST_REQUESTS);
    struct request *request = &later.requests[later.totals.submitted];
    rp_group *groups[GROUPS];
    rp_job job = draft(request, groups);
    int result = rp_submit_job(later.pool, &job, RP_NO_WAIT);
    if (later.closed)
        EXPECT(result, job.continuation && !later.stopped && !has_ended() ? RP_OK : RP_ECLOSED);
    else if (result == RP_OK)
        REQUIRE(job.continuation || count_room_taken(false) < later.config.capacity);
    else
        REQUIRE(result == RP_EFULL && !job.continuation && count_room_taken(true) >= later.config.capacity);
    later.totals.rejected += result == RP_EFULL;
    if (result != RP_OK) {
        rp_token_release(job.token);
        return;
    }
    later.totals.submitted++;
    later.step++;
    note_runnable(request);
    take_stock();
}

void spend_handle(struct request *request)
{
    bool may_call = later.may_call;
    unsigned how = below(3);
    int result = one_in(4) ? JOB_ERROR + 2 : 0;
    request->state = SPENT;
    request->has_next = how > 0;
    request->wakes_at = how < 2 ? 0 : one_in(4) ? NO_HOUR : later.hour + (int)below(3);
    request->result = request->has_failed ? request->result : result;
    later.may_call = false;
    if (how == 0)
        rp_complete(request->handle, result);
    else if (how == 1)
        rp_resume(request->handle, go_on);
    else
        rp_resume_at(request->handle, go_on, at_hour(request->wakes_at));
    later.may_call = may_call;
}

static void spend_some(void)
{
    EACH_REQUEST(request)
    if (request->state == SUSPENDED && one_in(2))
        spend_handle(request);
}

static void cancel_one(void)
{
    EACH_REQUEST(request)
    {
        if (request->state != ENDED && request->token && one_in(4)) {
            rp_token_cancel(request->token);
            request->is_cancelled = true;
            return;
        }
    }
}

static void pass_an_hour(void)
{
    set_clock_ahead(++later.hour * NS_PER_HOUR);
}

static void pause_or_resume(void)
{
    if ((later.paused = one_in(4)))
        EXPECT(rp_pool_pause(later.pool, RP_NO_WAIT), RP_OK);
    else
        rp_pool_resume(later.pool);
}

static void begin_or_end_work(void)
{
    bool begins = !later.closed && one_in(3);
    if (begins || later.outstanding > 0) {
        (begins ? rp_pool_begin_work : rp_pool_end_work)(later.pool);
        later.outstanding += begins ? 1 : UINT_MAX;
    }
}

static bool must_start(const struct request *request)
{
    bool has_lingered = request->form != LINGERING || later.closed || request->runnable_hour < later.hour;
    return request->state == WAITING && !later.paused && has_lingered && !is_key_taken(request);
}

static void run_some(void)
{
    int most = 1 + (int)below(8);
    uint64_t turns = later.turns;
    later.most_turns = turns + (uint64_t)most;
    later.may_call = true;
    int result = rp_pool_run(later.pool, most, RP_NO_WAIT);
    later.may_call = false;
    EXPECT(MAX(result, 0), later.turns - turns);
    REQUIRE(result >= 0 || result == (has_ended() ? RP_ECLOSED : RP_ETIMEDOUT));
    EACH_REQUEST(request)
    REQUIRE(result == most || !(request->is_owed_notice || may_go_on(request) ||
                                (must_not_start(request) ? !is_key_taken(request) : must_start(request))));
}

static void stop_as(unsigned how)
{
    later.closed = true;
    later.stopped |= later.may_call = how > 0;
    later.cancelled |= how > 1;
    take_stock();
    if (how == 0)
        rp_pool_close(later.pool);
    else if (how == 1)
        REQUIRE(rp_pool_stop(later.pool, RP_NO_WAIT) == RP_ETIMEDOUT || has_ended());
    else
        rp_pool_cancel(later.pool);
    later.may_call = false;
}

static void compare(void)
{
    static rp_running listed[MOST_REQUESTS];
    rp_stats stats;
    size_t suspended = 0, unfinished = count_unfinished(NULL);
    take_stock();
    rp_pool_stats(later.pool, &stats);
    expect_counters(&stats, &later.totals);
    EACH_REQUEST(request)
    suspended += request->state == SUSPENDED || request->state == SPENT;
    REQUIRE(stats.suspended == suspended && stats.active == suspended &&
            stats.queued <= unfinished - suspended);
    EXPECT(rp_pool_running(later.pool, listed, MOST_REQUESTS), suspended);
    for (const rp_running *job = listed; job < listed + suspended; job++) {
        const struct request *request = job->arg;
        REQUIRE(job->suspended && request->state >= SUSPENDED && job->tag == request->tag);
    }
    EXPECT(rp_pool_wait(later.pool, RP_NO_WAIT), unfinished ? RP_ETIMEDOUT : RP_OK);
    const struct team *team = recent_team(below(GROUPS));
    EXPECT(rp_group_wait(team->group, RP_NO_WAIT), count_unfinished(team) ? RP_ETIMEDOUT : RP_OK);
    EXPECT(rp_group_result(team->group), team->result);
}

static void describe(void)
{
    fprintf(stderr, "hour %d: capacity %zu, closed %d, stopped %d, paused %d\n", later.hour,
            later.config.capacity, later.closed, later.stopped, later.paused);
    EACH_REQUEST(request)
    if (request->state != ENDED)
        fprintf(stderr, "job %td: state %d, form %d, key %c, attempts %u, dead %d, owed on_cancel %d\n",
                request - later.requests, request->state, request->form, request->key ? request->key : '-',
                request->attempts, must_not_start(request), request->is_owed_notice);
}

static void open_pool(void)
{
    later = (struct later){.config = {.caller_driven = true}, .max_batch = 1 + below(5), .dawn_ns = now_ns()};
    later.config.capacity = 1 + below(24);
    later.config.capacity_counts_running = one_in(3);
    later.config.timing = one_in(4);
    set_light_sleep(true);
    EXPECT(rp_pool_create(&later.pool, &later.config), RP_OK);
    rp_definition definition = {.batch = run_requests, .max_batch = later.max_batch};
    EXPECT(rp_register(later.pool, names[BATCHED], &definition), RP_OK);
    definition.linger_ns = NS_PER_HOUR / 2;
    EXPECT(rp_register(later.pool, names[LINGERING], &definition), RP_OK);
    while (later.team_count < GROUPS)
        add_team();
}

/* Only a cancel ends a cycle of jobs, or an endless sleep. */
static void close_pool(void)
{
    for (stop_as(2); count_unfinished(NULL) > 0; compare()) {
        spend_some();
        run_some();
    }
    for (; later.outstanding > 0; later.outstanding--)
        rp_pool_end_work(later.pool);
    rp_pool_destroy(later.pool);
    EACH_REQUEST(request)
    rp_token_release(request->token);
    for (unsigned i = 0; i < later.team_count; i++)
        rp_group_release(later.teams[i].group);
    set_clock_ahead(0);
    set_light_sleep(false);
}

void play_later(unsigned operations)
{
    /* Listed as often as they should be drawn. */
    static void (*const choices[])(void) = {
        submit_request, submit_request, submit_request,  submit_request,    submit_request, submit_request,
        run_some,       run_some,       run_some,        spend_some,        spend_some,     cancel_one,
        pass_an_hour,   add_team,       pause_or_resume, begin_or_end_work,
    };
    on_failure(describe);
    open_pool();
    for (unsigned i = 0; i < operations; i++) {
        if (one_in(later.closed ? 32 : operations))
            stop_as(later.closed || one_in(2) ? below(3) : 0);
        else
            choices[below(COUNT_OF(choices))]();
        compare();
    }
    close_pool();
    on_failure(NULL);
}
