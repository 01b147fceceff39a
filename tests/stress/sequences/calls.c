#include "model.h"

#include "splits.h"

#include <stdalign.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_IN_A_ROW = 4 /* turns in a row that still count as "about half" */
};

static void accept(struct job *job)
{
    job->waited_for_time = job->due > model.hour;
    job->waited_for_key = !has_key(job, true);
    model.totals.submitted++;
    /* Dead jobs never pile up. Those that have run came back regardless of the bound. */
    size_t unstarted = 0;
    EACH_JOB (other)
        unstarted += other->state == WAITING && other->runs == 0;
    REQUIRE(unstarted <= 2 * model.config.capacity + 1);
}

static bool is_follow_up(const struct job *job)
{
    return model.draining && !is_stopped() && !job->every && job->due <= model.hour;
}

static bool can_stand_for(const struct job *target, const struct job *request)
{
    return (!target->token || target->token == request->token) &&
           (!target->group || target->group == request->group);
}

/* Brings the jobs from `first` to `last` that wait for the request's key forward to its start. */
static void hurry(struct job *first, const struct job *last, const struct job *request)
{
    for (struct job *job = first; job <= last; job++) {
        if (awaits_first_start(job, request->key) && request->due < job->due) {
            job->due = request->due;
            job->waited_for_time = job->waited_for_key = false; /* its turn is anyone's guess */
        }
    }
}

void note_submit(int result, int when_full)
{
    struct job *job = jobs_end(), *target = job->key_mode == RP_KEY_SERIAL ? NULL : merge_target(job->key);
    bool hurries = target && job->key_mode == RP_KEY_MERGE_SOONEST;
    if (is_closed() && !is_follow_up(job)) {
        EXPECT(result, RP_ECLOSED);
    } else if (job->name && job->name->state != REGISTERED) {
        EXPECT(result, RP_ENOENT);
    } else if (status_of(job) != RP_OK) {
        REQUIRE(result != RP_OK && has_cause(job, result));
    } else if (target && can_stand_for(target, job)) {
        EXPECT(result, RP_EALREADY);
        model.totals.merged++;
        target->expires = MAX(target->expires, job->expires);
        target->start_by = MAX(target->start_by, job->start_by);
        if (hurries)
            hurry(target->hurries ? model.jobs : target, target, job);
    } else if (result == RP_OK) {
        REQUIRE(room_in_pool() != NO_ROOM && room_for_key(job->key) != NO_ROOM);
        if ((job->hurries = hurries))
            hurry(model.jobs, target, job);
        accept(job);
    } else {
        EXPECT(result, when_full);
        REQUIRE(room_in_pool() != SURELY_ROOM || room_for_key(job->key) != SURELY_ROOM);
        model.totals.rejected++;
    }
}

/* It begins with the job's index. The rest changes with every attempt. */
void fill_argument(const struct job *job, unsigned char *bytes)
{
    uint16_t index = (uint16_t)(job - model.jobs);
    memcpy(bytes, &index, sizeof index);
    for (size_t i = sizeof index; i < job->arg_size; i++)
        bytes[i] = (unsigned char)(index + i * 7 + job->runs);
}

struct job *job_of(void *arg)
{
    if ((uintptr_t)arg - (uintptr_t)model.jobs < sizeof model.jobs) {
        EXPECT(((struct job *)arg)->arg_size, 0);
        return arg;
    }
    EXPECT((uintptr_t)arg % alignof(max_align_t), 0);
    struct job *job = &model.jobs[*(uint16_t *)arg];
    REQUIRE(job < jobs_end() && job->arg_size > 0 && (!job->copy || job->copy == arg));
    job->copy = arg;
    unsigned char expected[RP_MAX_ARG_BYTES];
    fill_argument(job, expected);
    EXPECT(memcmp(arg, expected, job->arg_size), 0);
    return job;
}

static bool is_late(const struct job *job)
{
    return job->waited_for_time || job->waited_for_key;
}

static bool is_new(const struct job *job)
{
    return !job->key && !job->due && !job->every && !job->runs;
}

/* The library may see that a time has come later than the model does, so only like is compared with like. */
static bool became_runnable_before(const struct job *first, const struct job *second)
{
    if (!first->key && !second->key)
        return first->waited_for_time && second->waited_for_time && first->due < second->due;
    return first->runnable_since && first->runnable_since < second->runnable_since;
}

static void check_turn(const struct job *job)
{
    const struct job *youngest_late = NULL, *oldest_new = NULL, *youngest_new = NULL;
    EACH_JOB (other) {
        if (other != job && !must_run(other))
            continue;
        REQUIRE(!(job->plain && other->plain && other < job));
        REQUIRE(!became_runnable_before(other, job));
        if (is_late(other))
            youngest_late = other;
        if (is_new(other) && !oldest_new)
            oldest_new = other;
        if (is_new(other))
            youngest_new = other;
    }
    /* If every job that the late ones passed has been discarded, those that wait now have lost no turn. */
    if (model.in_a_row > 0 && oldest_new && oldest_new > model.youngest_passed)
        model.in_a_row = 0;
    model.youngest_passed = youngest_new;
    bool contested = youngest_late && oldest_new > youngest_late;
    if (contested && is_late(job))
        model.in_a_row = MAX(model.in_a_row, 0) + 1;
    else if (contested && is_new(job))
        model.in_a_row = MIN(model.in_a_row, 0) - 1;
    else
        model.in_a_row = 0;
    REQUIRE(model.in_a_row <= MOST_IN_A_ROW && model.in_a_row >= -MOST_IN_A_ROW);
}

static int earlier_of(int hour, const struct scope *scope)
{
    return scope && scope->expires < hour ? scope->expires : hour;
}

static void check_context(rp_ctx *ctx, const struct job *job)
{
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

static void check_listing(rp_ctx *ctx, const struct job *job, const void *arg)
{
    const char *note = one_in(2) ? "note" : "";
    if (*note)
        rp_ctx_note(ctx, note);
    rp_running listed[2];
    EXPECT(rp_pool_running(model.pool, listed, COUNT_OF(listed)), 1);
    REQUIRE(listed->fn == run_job && listed->arg == arg && listed->ran_ns >= 0);
    EXPECT(listed->worker, -1);
    EXPECT(listed->thread_id, gettid());
    EXPECT(listed->attempt, job->attempts);
    EXPECT(strcmp(listed->name, job->name ? job->name->text : ""), 0);
    EXPECT(strcmp(listed->note, note), 0);
}

void note_start(rp_ctx *ctx, void *arg)
{
    struct job *job = job_of(arg);
    REQUIRE(job < jobs_end() && model.may_call);
    REQUIRE(may_run(job));
    check_turn(job);
    model.bucket.least -= model.bucket.least > 0;
    model.bucket.most -= model.bucket.most > 0;
    if (job->between_beats)
        job->attempts = 0;
    job->state = RUNNING;
    job->between_beats = job->doubtful = job->waited_for_key = false;
    job->runnable_since = 0;
    model.totals.started += job->runs++ == 0;
    model.totals.retries += job->attempts++ > 0;
    model.attempts++;
    if (job->arg_size)
        fill_argument(job, arg);
    check_context(ctx, job);
    if (one_in(8))
        check_listing(ctx, job, arg);
}

/* Notes which job the ending of this one has let in. */
static void release_key(const struct job *ended)
{
    model.step++;
    EACH_JOB (job)
        if (job->key == ended->key && job->waited_for_key && !job->due && !job->runnable_since &&
            ended->runs > 0 && model.config.key_limit <= 1 && job > ended) {
            job->runnable_since = has_key(job, false) ? model.step : 0;
        }
}

static void end(struct job *job, int result)
{
    job->state = ENDED;
    model.totals.completed++;
    model.totals.failed += result != 0;
    model.totals.discarded += job->runs == 0;
    if (job->key)
        release_key(job);
    if (result == 0 || !job->group || job->group->result != 0)
        return;
    job->group->result = result;
    if (job->group->cancel_on_failure)
        cancel_scope(job->group);
}

static void wait_until(struct job *job, int hour)
{
    job->state = WAITING;
    job->due = hour;
    job->waited_for_time = hour > model.hour;
}

static void succeed(struct job *job)
{
    job->result = 0;
    if (job->plain)
        end(job, 0);
    if (!job->every)
        return;
    job->good_beats -= job->good_beats > 0;
    job->between_beats = true;
    wait_until(job, model.hour + job->every - (model.hour - job->grid) % job->every);
}

static int fail(rp_ctx *ctx, void *unused)
{
    (void)unused;
    return rp_ctx_fail(ctx, JOB_ERROR, PART_TEXT);
}

static int fail_otherwise(rp_ctx *ctx, void *fails)
{
    return fails ? rp_ctx_fail(ctx, JOB_ERROR + 1, "lost to the left's") : 0;
}

int note_return(rp_ctx *ctx, struct job *job)
{
    bool live = status_of(job) == RP_OK && !is_stopped();
    EXPECT(rp_ctx_status(ctx), live ? RP_OK : RP_ECANCELED);
    EXPECT(rp_ctx_sleep(ctx, live ? RP_NO_WAIT : RP_FOREVER), rp_ctx_status(ctx));
    if (one_in(16))
        EXPECT(is_readable(rp_ctx_fd(ctx)) && live, false);
    if (!has_turn_to_end(job))
        job->state = AWAITING_TURN;
    if (job->attempts > job->failures || job->good_beats > 0) {
        succeed(job);
        return 0;
    }
    job->result = job->panics ? RP_EPANIC : JOB_ERROR;
    model.totals.panics += job->panics;
    if (live && job->attempts < job->allowed)
        wait_until(job, model.hour + (job->backoff << (job->attempts - 1)));
    if (job->panics && one_in(2))
        check_split(ctx, below(UINT_MAX), SPLIT_PANICS);
    if (job->panics)
        rp_ctx_panic(ctx, PART_TEXT);
    if (one_in(2))
        return fail(ctx, NULL);
    return one_in(2) ? rp_join(ctx, fail, NULL, fail_otherwise, job)
                     : rp_join(ctx, fail_otherwise, NULL, fail, NULL);
}

static void check_outcome(const struct job *job, const rp_outcome *outcome)
{
    REQUIRE(job < jobs_end() && job->state != ENDED && model.may_call);
    REQUIRE(has_turn_to_end(job));
    bool dropped = model.discarding || job->doubtful || is_stopped() || is_retired(job);
    REQUIRE(job->state != WAITING || dropped || status_of(job) != RP_OK);
    EXPECT(outcome->attempts, job->attempts);
    REQUIRE(job->name ? strcmp(outcome->name, job->name->text) == 0 : !outcome->name);
    if (job->attempts == 0) {
        EXPECT(outcome->end, RP_END_DISCARDED);
        REQUIRE(outcome->result != RP_OK);
        REQUIRE(has_cause(job, outcome->result) || (dropped && outcome->result == RP_ECANCELED));
        return;
    }
    bool follows_failure = is_ordered(job) && job->group->cancel_on_failure && job->group->result != 0;
    int result = follows_failure ? RP_ECANCELED : job->result;
    EXPECT(outcome->result, result);
    EXPECT(outcome->end, !result ? RP_END_SUCCEEDED : result == RP_EPANIC ? RP_END_PANICKED : RP_END_FAILED);
    REQUIRE(job->result ? strcmp(outcome->message, PART_TEXT) == 0 : !outcome->message);
}

void note_done(void *arg, const rp_outcome *outcome)
{
    struct job *job = job_of(arg);
    REQUIRE(outcome->arg == arg);
    check_outcome(job, outcome);
    EXPECT(job->reported, outcome->result != 0);
    model.live_discards += job->state == WAITING && !is_dead(job) && !job->doubtful;
    end(job, outcome->result);
}

void note_report(void *user, const rp_outcome *outcome)
{
    struct job *job = job_of(outcome->arg);
    REQUIRE(user == &model && !job->reported);
    check_outcome(job, outcome);
    job->reported = true;
    if (job->plain)
        note_done(job, outcome);
}

void note_event(void *user, const rp_event *event)
{
    const struct job *job = job_of(event->arg);
    REQUIRE(user == &model && !job->reported);
    if (event->kind == RP_EVENT_START)
        EXPECT(event->attempt, job->between_beats ? 1 : job->attempts + 1);
    else
        EXPECT(event->attempt, job->attempts);
    model.events[event->kind]++;
}
