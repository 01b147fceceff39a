#include "model.h"

#include <string.h>

struct model model;

rp_deadline at_hour(int hour)
{
    return hour == NO_HOUR ? RP_FOREVER : (rp_deadline){model.dawn_ns + hour * NS_PER_HOUR};
}

/* Parents come before their children. */
void cancel_scope(struct scope *scope)
{
    if (scope->status != RP_OK)
        return;
    scope->status = RP_ECANCELED;
    for (struct scope *child = scope; child < model.scopes + model.scope_count; child++)
        if (child->status == RP_OK && child->parent)
            child->status = child->parent->status;
}

void pass_an_hour(void)
{
    set_clock_ahead(++model.hour * NS_PER_HOUR);
    for (struct scope *scope = model.scopes; scope < model.scopes + model.scope_count; scope++)
        if (scope->status == RP_OK && scope->expires <= model.hour)
            scope->status = RP_ETIMEDOUT;
}

static bool has_status(const struct scope *scope, int status)
{
    return scope && scope->status == status;
}

bool is_stopped(void)
{
    return model.stopped || has_status(model.pool_token, RP_ECANCELED);
}

bool is_closed(void)
{
    return model.closed || is_stopped();
}

static bool has_cause(const struct job *job, int status)
{
    return has_status(job->token, status) || has_status(job->group, status) ||
           (status == RP_ETIMEDOUT && job->expires <= model.hour);
}

int status_of(const struct job *job)
{
    if (has_cause(job, RP_ECANCELED))
        return RP_ECANCELED;
    return has_cause(job, RP_ETIMEDOUT) ? RP_ETIMEDOUT : RP_OK;
}

bool is_at_the_front(const struct job *job)
{
    for (const struct job *earlier = model.jobs; job->key && earlier < job; earlier++)
        if (earlier->key == job->key && earlier->state != ENDED)
            return false;
    return job->state == WAITING && (job->due <= model.hour || status_of(job) != RP_OK);
}

unsigned unfinished(const struct scope *group, const struct name *name)
{
    unsigned count = 0;
    for (const struct job *job = model.jobs; job < jobs_end(); job++)
        count += job->state != ENDED && (!group || job->group == group) && (!name || job->name == name);
    return count;
}

static bool would_merge(const struct job *newcomer)
{
    for (const struct job *job = model.jobs; job < jobs_end(); job++)
        if (job->key == newcomer->key && job->state == WAITING && !job->attempts && status_of(job) == RP_OK)
            return newcomer->merges;
    return false;
}

/* A cancelled job may keep its slot, unless it waits on a delay or a backoff. */
static void check_bound(bool accepted)
{
    size_t surely = 0, perhaps = 0;
    for (const struct job *job = model.jobs; job < jobs_end(); job++) {
        if (job->state == RUNNING)
            surely += model.config.capacity_counts_running;
        else if (job->state == WAITING && status_of(job) == RP_OK)
            surely++;
        else if (job->state == WAITING)
            perhaps += status_of(job) == RP_ETIMEDOUT || job->due <= model.hour;
    }
    REQUIRE(accepted ? surely < model.config.capacity : surely + perhaps >= model.config.capacity);
}

void note_submit(int result, int when_full)
{
    const struct job *job = &model.jobs[model.totals.submitted];
    if (is_closed()) {
        EXPECT(result, RP_ECLOSED);
    } else if (job->name && job->name->state != REGISTERED) {
        EXPECT(result, RP_ENOENT);
    } else if (status_of(job) != RP_OK) {
        REQUIRE(result != RP_OK && has_cause(job, result));
    } else if (would_merge(job)) {
        EXPECT(result, RP_EALREADY);
        model.totals.merged++;
    } else {
        EXPECT(result, result == RP_OK ? RP_OK : when_full);
        check_bound(result == RP_OK);
        model.totals.submitted += result == RP_OK;
        model.totals.rejected += result != RP_OK;
    }
}

static int earlier_of(int hour, const struct scope *scope)
{
    return scope && scope->expires < hour ? scope->expires : hour;
}

void note_start(rp_ctx *ctx, struct job *job)
{
    REQUIRE(job < jobs_end());
    REQUIRE(is_at_the_front(job) && status_of(job) == RP_OK && !is_stopped());
    for (const struct job *earlier = model.jobs; job->plain && earlier < job; earlier++)
        REQUIRE(!earlier->plain || earlier->state != WAITING);
    job->state = RUNNING;
    ++*(job->attempts++ ? &model.totals.retries : &model.totals.started);

    EXPECT(rp_ctx_attempt(ctx), job->attempts);
    EXPECT(rp_ctx_status(ctx), RP_OK);
    EXPECT(rp_ctx_worker(ctx), -1);
    REQUIRE(rp_ctx_pool(ctx) == model.pool && rp_ctx_data(ctx) == job->name && !rp_ctx_local(ctx));
    EXPECT(rp_ctx_token(ctx) != NULL, job->token != NULL);
    EXPECT(rp_ctx_group(ctx) != NULL, job->group != NULL);
    int hour = earlier_of(earlier_of(job->expires, job->token), job->group);
    if (job->timeout && model.hour + job->timeout < hour)
        EXPECT((rp_ctx_deadline(ctx).ns - model.dawn_ns) / NS_PER_HOUR, model.hour + job->timeout);
    else
        EXPECT(rp_ctx_deadline(ctx).ns, at_hour(hour).ns);
}

static void end(struct job *job, int result)
{
    job->state = ENDED;
    model.totals.completed++;
    model.totals.failed += result != 0;
    model.totals.discarded += job->attempts == 0;
    if (result == 0 || !job->group || job->group->result != 0)
        return;
    job->group->result = result;
    if (job->group->cancel_on_failure)
        cancel_scope(job->group);
}

int note_return(rp_ctx *ctx, struct job *job)
{
    bool live = status_of(job) == RP_OK && !is_stopped();
    EXPECT(rp_ctx_status(ctx), live ? RP_OK : RP_ECANCELED);
    EXPECT(rp_ctx_sleep(ctx, live ? RP_NO_WAIT : RP_FOREVER), rp_ctx_status(ctx));
    if (one_in(16))
        EXPECT(is_readable(rp_ctx_fd(ctx)) && live, false);
    if (job->attempts > job->failures) {
        if (job->plain)
            end(job, 0);
        return job->result = 0;
    }
    job->result = job->panics ? RP_EPANIC : JOB_ERROR;
    model.totals.panics += job->panics;
    if (live && job->attempts < job->allowed) {
        job->state = WAITING;
        job->due = model.hour + (job->backoff << (job->attempts - 1));
    }
    if (job->panics)
        rp_ctx_panic(ctx, "message");
    return rp_ctx_fail(ctx, JOB_ERROR, "message");
}

static void check_outcome(const struct job *job, const rp_outcome *outcome)
{
    REQUIRE(job < jobs_end() && job->state != ENDED);
    bool dropped = model.discarding || is_stopped();
    REQUIRE(job->state == RUNNING || dropped || status_of(job) != RP_OK);
    EXPECT(outcome->attempts, job->attempts);
    REQUIRE(job->name ? strcmp(outcome->name, job->name->text) == 0 : !outcome->name);
    if (job->attempts == 0) {
        EXPECT(outcome->end, RP_END_DISCARDED);
        REQUIRE(outcome->result != RP_OK);
        REQUIRE(has_cause(job, outcome->result) || (dropped && outcome->result == RP_ECANCELED));
        return;
    }
    EXPECT(outcome->result, job->result);
    EXPECT(outcome->end, !job->result ? RP_END_SUCCEEDED : job->panics ? RP_END_PANICKED : RP_END_FAILED);
    REQUIRE(job->result ? strcmp(outcome->message, "message") == 0 : !outcome->message);
}

void note_done(void *arg, const rp_outcome *outcome)
{
    struct job *job = arg;
    check_outcome(job, outcome);
    EXPECT(job->reported, outcome->result != 0);
    model.live_discards += job->state == WAITING && status_of(job) == RP_OK;
    end(job, outcome->result);
}

void note_report(void *user, const rp_outcome *outcome)
{
    struct job *job = outcome->arg;
    REQUIRE(user == &model && !job->reported);
    check_outcome(job, outcome);
    job->reported = true;
    if (job->plain)
        note_done(job, outcome);
}

void note_event(void *user, const rp_event *event)
{
    const struct job *job = event->arg;
    REQUIRE(user == &model && !job->reported);
    EXPECT(event->attempt, job->attempts + (event->kind == RP_EVENT_START));
    model.events[event->kind]++;
}
