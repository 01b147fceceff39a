#include "model.h"

enum {
    MOST_BATCHED = 5,
    RECENT_SCOPES = 6 /* older ones are mostly cancelled or expired */
};

int some_hour(void)
{
    return model.hour + (int)below(4);
}

struct scope *some_scope(bool group)
{
    unsigned back = below(RECENT_SCOPES);
    struct scope *scope = back < model.scope_count ? &model.scopes[model.scope_count - 1 - back] : NULL;
    return scope && (group ? scope->group != NULL : scope->token != NULL) ? scope : NULL;
}

static struct job *draft(unsigned offset, bool plain)
{
    REQUIRE(model.totals.submitted + offset < MOST_JOBS);
    struct job *job = &model.jobs[model.totals.submitted + offset];
    *job = (struct job){.plain = plain, .expires = NO_HOUR, .start_by = NO_HOUR};
    job->failures = one_in(3) ? below(4) : 0;
    job->panics = one_in(4);
    return job;
}

void submit_plain(void)
{
    note_submit(rp_try_submit(model.pool, run_job, draft(0, true)), RP_EFULL);
}

void submit_batch(void)
{
    void *args[MOST_BATCHED];
    size_t count = 1 + below(MOST_BATCHED), accepted;
    for (unsigned i = 0; i < count; i++)
        args[i] = draft(i, true);
    int result = rp_submit_batch(model.pool, run_job, args, count, rp_in_ms(0), &accepted);
    EXPECT(result == RP_OK, accepted == count);
    for (size_t i = 0; i < accepted; i++)
        note_submit(RP_OK, RP_ETIMEDOUT);
    if (result != RP_OK)
        note_submit(result, RP_ETIMEDOUT);
}

static bool should_retry(void *user, const rp_outcome *attempt)
{
    const struct job *job = job_of(attempt->arg);
    REQUIRE(user == &model);
    EXPECT(attempt->result, job->result);
    return job->attempts < job->allowed;
}

static void draft_options(struct job *job, rp_job *options, rp_retry *retry)
{
    if (one_in(4) && (job->token = some_scope(false)))
        options->token = job->token->token;
    if (one_in(2) && (job->group = some_scope(true)))
        options->group = job->group->group;
    if (one_in(5))
        options->not_before = at_hour(job->due = some_hour());
    if (one_in(6))
        options->expires = at_hour(job->expires = some_hour());
    if (one_in(6))
        options->start_by = at_hour(job->start_by = some_hour());
    if (one_in(6))
        options->timeout_ns = (job->timeout = 1 + (int)below(2)) * NS_PER_HOUR;
    if (one_in(2)) { /* the limit comes from the policy or from should_retry */
        job->backoff = model.draining ? 0 : (int)below(2); /* A drain would really wait for it. */
        options->idempotent = !one_in(4);
        unsigned limit = below(4);
        job->allowed = options->idempotent ? limit : 0;
        *retry = (rp_retry){limit + below(2), job->backoff * NS_PER_HOUR, .should_retry = should_retry};
        options->retry = retry;
    }
    if (!job->key && one_in(5)) {
        options->every_ns = (job->every = 1 + (int)below(3)) * NS_PER_HOUR;
        job->grid = MAX(job->due, model.hour);
        job->good_beats = below(3);
        job->between_beats = true;
    }
    model.used_timers |= job->due || job->backoff || job->every;
}

static void draft_key(struct job *job, rp_job *options, char *key)
{
    job->key = *key = (char)('a' + below(3));
    job->key_mode = one_in(3) ? RP_KEY_MERGE : RP_KEY_SERIAL;
    if (job->key_mode == RP_KEY_MERGE && one_in(2))
        job->key_mode = RP_KEY_MERGE_SOONEST;
    options->key_mode = job->key_mode;
    options->key_len = below(2);
    options->key = options->key_len ? NULL : key;
    options->key_bytes = options->key_len ? key : NULL;
}

/* Makes the options wrong in one way. */
static void spoil(rp_job *options)
{
    switch (below(5)) {
    case 0:
        options->timeout_ns = -1;
        break;
    case 1:
        options->every_ns = -1;
        break;
    case 2:
        options->arg_size = RP_MAX_ARG_BYTES + 1;
        break;
    case 3:
        options->arg = NULL;
        options->arg_size = 1;
        break;
    default:
        options->key = "a";
        options->every_ns = 1;
    }
}

void submit_with_options(void)
{
    static const size_t arg_sizes[] = {2, 8, 48, 64, 65, 300, RP_MAX_ARG_BYTES};
    struct job *job = draft(0, false);
    rp_job options = {.fn = run_job, .arg = job, .done = note_done};
    rp_retry retry;
    char key[2] = {0};
    unsigned char bytes[RP_MAX_ARG_BYTES];
    if (one_in(4)) {
        job->name = &model.names[below(NAMES)];
        options = (rp_job){.name = job->name->text, .arg = job};
    }
    if (one_in(2))
        draft_key(job, &options, key);
    draft_options(job, &options, &retry);
    if (one_in(4)) {
        options.arg_size = job->arg_size = arg_sizes[below(COUNT_OF(arg_sizes))];
        fill_argument(job, options.arg = bytes);
    }
    bool spoilt = one_in(32);
    if (spoilt)
        spoil(&options);
    int result = rp_submit_job(model.pool, &options, RP_NO_WAIT);
    if (spoilt || (is_ordered(job) && (job->key || job->every)))
        EXPECT(result, RP_EINVAL);
    else
        note_submit(result, RP_EFULL);
}

/* The calls with no deadline, where there is surely room. */
void submit_unhurriedly(void)
{
    if (room_in_pool() != SURELY_ROOM)
        return;
    struct job *job = draft(0, one_in(2));
    job->name = job->plain ? NULL : &model.names[below(NAMES)];
    note_submit(job->plain ? rp_submit(model.pool, run_job, job)
                           : rp_submit_named(model.pool, job->name->text, job),
                RP_OK);
}
