#include "model.h"

#include <stdio.h>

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
    struct bucket *bucket = &model.bucket;
    bucket->least = MIN(bucket->least + bucket->per_hour, bucket->burst);
    bucket->most = MIN(bucket->most + bucket->per_hour, bucket->burst);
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

bool has_cause(const struct job *job, int status)
{
    return has_status(job->token, status) || has_status(job->group, status) ||
           (status == RP_ETIMEDOUT &&
            (job->expires <= model.hour || (!job->runs && job->start_by <= model.hour)));
}

int status_of(const struct job *job)
{
    if (has_cause(job, RP_ECANCELED))
        return RP_ECANCELED;
    return has_cause(job, RP_ETIMEDOUT) ? RP_ETIMEDOUT : RP_OK;
}

bool is_ordered(const struct job *job)
{
    return job->group && job->group->ordered;
}

bool has_turn_to_end(const struct job *job)
{
    for (const struct job *earlier = model.jobs; is_ordered(job) && earlier < job; earlier++)
        if (earlier->group == job->group && earlier->state != ENDED)
            return false;
    return true;
}

bool is_retired(const struct job *job)
{
    return job->between_beats && (is_closed() || (job->name && job->name->state != REGISTERED));
}

bool is_dead(const struct job *job)
{
    return job->state == WAITING && (status_of(job) != RP_OK || is_stopped() || is_retired(job));
}

bool has_key(const struct job *job, bool dead_have_left)
{
    unsigned holders = 0;
    for (const struct job *earlier = model.jobs; job->key && earlier < job; earlier++) {
        if (earlier->key != job->key || earlier->state == ENDED)
            continue;
        if (earlier->runs == 0 && !(dead_have_left && is_dead(earlier)))
            return false;
        holders += earlier->runs > 0;
    }
    return holders < MAX(model.config.key_limit, 1);
}

static bool is_due(const struct job *job)
{
    return job->state == WAITING && !is_dead(job) && job->due <= model.hour && !model.paused;
}

bool must_run(const struct job *job)
{
    return is_due(job) && !job->doubtful && (!model.bucket.per_hour || model.bucket.least > 0) &&
           has_key(job, false);
}

bool may_run(const struct job *job)
{
    return is_due(job) && (!model.bucket.per_hour || model.bucket.most > 0) && has_key(job, true);
}

unsigned unfinished(const struct scope *group, const struct name *name)
{
    unsigned count = 0;
    EACH_JOB (job)
        count += job->state != ENDED && (!group || job->group == group) && (!name || job->name == name);
    return count;
}

bool awaits_first_start(const struct job *job, char key)
{
    return job->key == key && job->state == WAITING && !job->runs && !is_dead(job);
}

struct job *merge_target(char key)
{
    struct job *last = NULL;
    EACH_JOB (job)
        last = awaits_first_start(job, key) ? job : last;
    return last;
}

/* With no key, it counts every job. A dead job of an ordered group keeps its room until its turn has come. */
static enum room room_under(size_t bound, char key, bool counts_running)
{
    size_t surely = 0, perhaps = 0;
    EACH_JOB (job) {
        if (job->state == ENDED || (key && job->key != key))
            continue;
        if (job->state == RUNNING)
            surely += counts_running;
        else if (is_dead(job) && has_turn_to_end(job))
            perhaps++;
        else
            surely++;
    }
    if (surely >= bound)
        return NO_ROOM;
    return surely + perhaps < bound ? SURELY_ROOM : PERHAPS_ROOM;
}

enum room room_in_pool(void)
{
    return room_under(model.config.capacity, 0, model.config.capacity_counts_running);
}

enum room room_for_key(char key)
{
    return key && model.config.key_capacity ? room_under(model.config.key_capacity, key, false) : SURELY_ROOM;
}

void describe_model(void)
{
    const rp_config *config = &model.config;
    fprintf(stderr, "hour %d: capacity %zu, key limit %u, rate %u, closed %d, stopped %d, paused %d\n",
            model.hour, config->capacity, config->key_limit, model.bucket.per_hour, is_closed(), is_stopped(),
            model.paused);
    EACH_JOB (job)
        if (job->state != ENDED)
            fprintf(stderr,
                    "job %td: %s, dead %d, runs %u, due %d, expires %d, every %d, key %c, token %d, group %d,"
                    " ordered %d, named %d\n",
                    job - model.jobs, (const char *[]){"waiting", "running", "awaiting its turn"}[job->state],
                    is_dead(job), job->runs, job->due, job->expires == NO_HOUR ? -1 : job->expires,
                    job->every, job->key ? job->key : '-', job->token != NULL, job->group != NULL,
                    is_ordered(job), job->name != NULL);
}
