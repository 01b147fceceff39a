#include "scenarios/oracle.h"

#include "scenarios/inside.h"

#include <string.h>

enum {
    MOST_JOBS = 128,
    MOST_IN_BATCH = 8,
    UNANSWERED = 1
};

struct job {
    struct oracle *owner;
    rp_job options; /* `fn` is the body */
    bool plain, is_only_tried;
    unsigned submitter;
    int answer;
    int64_t offered_at;
    unsigned runner, runs, endings, dones;
    bool running, in_done;
    bool overtaken;                        /* by a later job with its key, so it must have been discarded */
    struct moment room_freed, last_active; /* a refusal frees its room too */
    unsigned known_gone;                   /* how many jobs its submitter knew to hold no room, as it began */
    struct moment keeping_ended;           /* its submit's return, if that may have had a slot kept */
    unsigned known_keepings_ended;         /* like `known_gone` */
};

struct oracle oracle, children[MOST_CHILDREN];

static struct job jobs[MOST_JOBS];
static unsigned job_count;

static _Noreturn void fail_job(const struct job *job, const char *what)
{
    fail("job %td %s", job - jobs, what);
}

static bool has_begun(const struct job *job)
{
    return job->runs > 0 || job->endings > 0;
}

static void note_room_freed(struct job *job)
{
    if (!job->room_freed.epoch)
        job->room_freed = this_moment();
}

/* Each function of a job must see what its submitter wrote, and what the one before it wrote. */
static void enter(struct job *job)
{
    if (!has_happened(job->last_active))
        fail_job(job, "is not ordered after its submit, or after its own last attempt or callback");
    job->last_active = this_moment();
}

static void end(struct job *job)
{
    if (job->endings++ > 0)
        fail_job(job, "ended twice");
    if (job->owner != &oracle)
        tally_add(&job->owner->ended);
    tally_add(&oracle.ended);
}

static bool share_a_key(const struct job *a, const struct job *b)
{
    return a->owner == b->owner && a->options.key && b->options.key &&
           strcmp(a->options.key, b->options.key) == 0;
}

static bool counts_running(const struct oracle *owner)
{
    return owner->config.handoff || owner->config.capacity_counts_running;
}

static bool is_ordered(const struct job *job)
{
    return job->options.group && job->options.group == oracle.ordered_group;
}

static bool was_accepted_before(const struct job *other, const struct job *job)
{
    return other < job && other->submitter == job->submitter && other->answer == RP_OK;
}

/* Whether a discard may be taking it from behind its key, which a job other than `next` must have held. */
static bool may_be_pulled(const struct job *job, const struct job *next)
{
    for (const struct job *holder = jobs; holder < jobs + job_count; holder++)
        if (holder != job && holder != next && share_a_key(holder, job) && holder->answer >= RP_OK)
            return job->owner->discarders > 0;
    return false;
}

static bool has_time_limit(const rp_job *options)
{
    return options->expires.ns || options->start_by.ns;
}

static bool may_die_waiting(const struct job *job, const struct job *next)
{
    const rp_job *options = &job->options;
    return job->runs == 0 &&
           (options->token || options->group || has_time_limit(options) || may_be_pulled(job, next));
}

/* For each attempt and callback, those of a discarded job too. */
static void check_key_is_free(const struct job *job)
{
    for (const struct job *other = jobs; other < jobs + job_count; other++) {
        if (other == job || !share_a_key(job, other) || job->owner->config.key_limit > 1 || !has_begun(other))
            continue;
        if (other->running || other->in_done || other->endings > other->dones)
            fail_job(job, "overlapped another job with its key");
        if (!has_happened(other->last_active))
            fail_job(job, "is not ordered after the last job with its key");
    }
}

static void check_key(const struct job *job)
{
    check_key_is_free(job);
    if (job->overtaken)
        fail_job(job, "ran after a later job with its key");
    unsigned limit = MAX(job->owner->config.key_limit, 1), holders = 1;
    for (struct job *other = jobs; other < jobs + job_count; other++) {
        if (other == job || !share_a_key(job, other))
            continue;
        if (may_die_waiting(other, job)) { /* Such a job may end out of order. */
            other->overtaken |= limit == 1 && was_accepted_before(other, job);
            continue;
        }
        holders += other->dones == 0 && (other->runs > 0 || was_accepted_before(other, job));
    }
    if (holders > limit)
        fail_job(job, "ran while others held its key, or were due to");
}

static void check_start(const struct job *job)
{
    const struct oracle *owner = job->owner;
    unsigned running = 1;
    bool may_be_hastened = false;
    for (const struct job *other = jobs; other < jobs + job_count; other++) {
        if (other->owner != owner)
            continue;
        running += other->running;
        may_be_hastened |=
            other != job && other->options.key_mode == RP_KEY_MERGE_SOONEST && share_a_key(job, other);
        /* Two takers may start their jobs in either order, but each sees one submitter's in order. */
        bool is_later = other > job && other->submitter == job->submitter && job->plain && other->plain;
        if (is_later && other->runs > 0 && other->runner == job->runner && !owner->config.unordered)
            fail_job(job, "ran after a later one");
    }
    if (owner->limit && running > owner->limit)
        fail_job(job, "ran beyond its pool's limit");
    if (owner->paused || oracle.paused)
        fail_job(job, "started during a pause");
    if (job->options.not_before.ns > rp_sys_now() && !may_be_hastened)
        fail_job(job, "ran early");
    check_key(job);
}

static int run_job(rp_ctx *ctx, void *arg)
{
    struct job *job = arg;
    CHECK(job >= jobs && job < jobs + job_count && rp_ctx_pool(ctx) == job->owner->pool);
    bool periodic = job->options.every_ns > 0;
    if (job->running || job->endings > 0 || (++job->runs != rp_ctx_attempt(ctx) && !periodic))
        fail_job(job, "ran twice");
    enter(job);
    job->runner = this_thread();
    check_start(job);
    if (!counts_running(job->owner) && !job->options.retry && !periodic && !is_ordered(job))
        note_room_freed(job);
    job->running = true;
    if (job->owner != &oracle)
        tally_add(&job->owner->started);
    if (!job->plain || job->options.fn)
        tally_add(&oracle.started);
    int result = job->options.fn ? job->options.fn(ctx, NULL) : 0;
    job->running = false;
    enter(job);
    if (result == 0 && !periodic)
        end(job);
    return result;
}

static void check_turn(const struct job *job)
{
    for (const struct job *other = jobs; other < jobs + job_count; other++) {
        if (other == job || !is_ordered(other))
            continue;
        if (other->in_done || (was_accepted_before(other, job) && other->dones == 0))
            fail_job(job, "ended out of turn");
        if (other->dones > 0 && !has_happened(other->last_active))
            fail_job(job, "is not ordered after the last ending in its group");
    }
}

static void report(void *user, const rp_outcome *outcome)
{
    (void)user;
    struct job *job = outcome->arg;
    job->running &= outcome->end != RP_END_PANICKED;
    CHECK(!job->running && (outcome->attempts == job->runs || job->options.every_ns));
    check_key_is_free(job);
    enter(job);
    job->owner->discarded += outcome->end == RP_END_DISCARDED;
    note_room_freed(job);
    end(job);
}

static void done(void *arg, const rp_outcome *outcome)
{
    struct job *job = arg;
    if (job->options.every_ns && outcome->end == RP_END_SUCCEEDED)
        end(job);
    CHECK(job->endings == 1 && job->dones == 0 && (outcome->attempts == job->runs || job->options.every_ns));
    check_key_is_free(job);
    enter(job);
    job->dones++;
    note_room_freed(job);
    if (is_ordered(job))
        check_turn(job);
    job->in_done = true;
    if (job->options.done)
        job->options.done(NULL, outcome);
    job->in_done = false;
    enter(job);
}

static int open_oracle(struct oracle *books, rp_config config, unsigned takers)
{
    config.report = report;
    *books = (struct oracle){.config = config,
                             .capacity = config.handoff ? config.workers : (unsigned)config.capacity,
                             .takers = takers,
                             .limit = config.parent ? config.workers : 0};
    return rp_pool_create(&books->pool, &config);
}

void feign_a_stream(void)
{
    enum {
        RUNS = 32 /* more than the mean gap takes to settle */
    };
    for (int i = 0; i < RUNS; i++)
        rp_arrivals_note_work(arrivals_of(oracle.pool), 1);
}

void open_pool(rp_config config)
{
    job_count = 0;
    memset(children, 0, sizeof children);
    unsigned mode = config.idle || config.caller_driven ? RP_IDLE_BALANCED : vary(12);
    if (mode == RP_IDLE_LOW_LATENCY || (mode == RP_IDLE_LOW_CPU && !config.handoff))
        config.idle = mode;
    CHECK(open_oracle(&oracle, config, MAX(config.workers, config.max_workers)) == RP_OK);
    if (config.idle)
        feign_a_stream();
    set_racing(true);
}

int open_child(struct oracle *child, rp_config config)
{
    config.parent = oracle.pool;
    return open_oracle(child, config, oracle.takers);
}

/* It goes on being kept until the submit returns, even if the job has got in. */
static bool may_have_a_slot_kept(const struct job *job)
{
    return job->answer == UNANSWERED && !job->is_only_tried &&
           rp_sys_now() - job->offered_at >= 10 * NS_PER_MS;
}

static struct job *offer(struct oracle *to, rp_job options, bool plain, rp_deadline deadline)
{
    CHECK(job_count < MOST_JOBS);
    unsigned known_gone = 0, known_keepings_ended = 0;
    for (const struct job *job = jobs; job < jobs + job_count; job++) {
        known_gone += job->owner == to && has_happened(job->room_freed);
        known_keepings_ended += job->owner == to && has_happened(job->keeping_ended);
    }
    jobs[job_count] = (struct job){.owner = to,
                                   .options = options,
                                   .plain = plain,
                                   .is_only_tried = deadline.ns == RP_NO_WAIT.ns,
                                   .submitter = this_thread(),
                                   .answer = UNANSWERED,
                                   .offered_at = rp_sys_now(),
                                   .last_active = this_moment(),
                                   .known_gone = known_gone,
                                   .known_keepings_ended = known_keepings_ended};
    return &jobs[job_count++];
}

static void check_bound(struct oracle *owner)
{
    unsigned waiting = 0, running = 0;
    for (const struct job *job = jobs; job < jobs + job_count; job++) {
        if (job->owner != owner)
            continue;
        /* A job that is cancelled or expires gives up its room before it is reported. */
        const rp_job *options = &job->options;
        bool may_be_dead = options->token || (options->group && !is_ordered(job)) || has_time_limit(options);
        bool awaits_turn = is_ordered(job) && !job->running && job->dones == 0;
        waiting += job->answer == RP_OK && (awaits_turn || !has_begun(job)) && !may_be_dead;
        running += job->running;
    }
    if (waiting + running > owner->capacity)
        owner->most_excess = MAX(owner->most_excess, waiting + running - owner->capacity);
    if (waiting + running > owner->capacity + owner->takers)
        fail("%u jobs wait and %u run, at capacity %u", waiting, running, owner->capacity);
}

/* Counts every other job that can have held room at any time since the call began, and one slot if any can
 * have been kept. */
static void check_full(const struct job *refused)
{
    const struct oracle *owner = refused->owner;
    unsigned others = 0, with_its_key = 0, keepings = 0;
    for (const struct job *job = jobs; job < jobs + job_count; job++) {
        bool same_call = job >= refused && job->submitter == refused->submitter;
        others += job->owner == owner && !same_call;
        keepings +=
            job->owner == owner && !same_call && (job->keeping_ended.epoch || may_have_a_slot_kept(job));
        with_its_key += !same_call && share_a_key(job, refused);
    }
    unsigned holders = others - refused->known_gone + (keepings > refused->known_keepings_ended);
    if (holders < (owner->config.target_wait_ns ? 1 : owner->capacity) &&
        !(owner->config.key_capacity && with_its_key >= owner->config.key_capacity))
        fail("full with at most %u jobs, at capacity %u", holders, owner->capacity);
}

/* Records the answer to a call that offered `count` jobs and had a prefix accepted. */
static int answered(struct job *first, size_t count, size_t accepted, int result)
{
    CHECK(accepted <= count && (result == RP_OK) == (accepted == count));
    for (size_t i = 0; i < count; i++) {
        if (i < accepted && may_have_a_slot_kept(&first[i]))
            first[i].keeping_ended = this_moment();
        first[i].answer = i < accepted ? RP_OK : result;
        if (i >= accepted)
            note_room_freed(&first[i]);
    }
    first->owner->accepted += (unsigned)accepted;
    check_bound(first->owner);
    if (result == RP_EFULL)
        check_full(&first[accepted]);
    return result;
}

static int submit_plain(struct oracle *to, int (*call)(rp_pool *pool, rp_job_fn fn, void *arg),
                        rp_job_fn body)
{
    struct job *job = offer(to, (rp_job){.fn = body}, true, call == rp_submit ? RP_FOREVER : RP_NO_WAIT);
    int result = call(to->pool, run_job, job);
    return answered(job, 1, result == RP_OK, result);
}

int submit(rp_job_fn body)
{
    return submit_to(&oracle, body);
}

int submit_to(struct oracle *to, rp_job_fn body)
{
    return submit_plain(to, rp_submit, body);
}

int try_submit(rp_job_fn body)
{
    return submit_plain(&oracle, rp_try_submit, body);
}

int submit_batch(unsigned count, rp_deadline deadline)
{
    return submit_batch_of(NULL, count, deadline);
}

int submit_batch_of(rp_job_fn body, unsigned count, rp_deadline deadline)
{
    void *args[MOST_IN_BATCH];
    CHECK(count > 0 && count <= MOST_IN_BATCH);
    for (unsigned i = 0; i < count; i++)
        args[i] = offer(&oracle, (rp_job){.fn = body}, true, deadline);
    size_t accepted;
    int result = rp_submit_batch(oracle.pool, run_job, args, count, deadline, &accepted);
    return answered(args[0], count, accepted, result);
}

int submit_job(rp_job job, rp_deadline deadline)
{
    return submit_job_to(&oracle, job, deadline);
}

int submit_job_to(struct oracle *to, rp_job job, rp_deadline deadline)
{
    job.arg = offer(to, job, false, deadline);
    job.fn = job.name ? NULL : run_job;
    job.done = done;
    job.idempotent = job.retry != NULL;
    int result = rp_submit_job(to->pool, &job, deadline);
    return answered(job.arg, 1, result == RP_OK, result);
}

size_t discard_from(struct oracle *from, size_t max)
{
    from->discarders++;
    size_t discarded = rp_pool_discard(from->pool, max);
    from->discarders--;
    return discarded;
}

void register_name(const char *name)
{
    CHECK(rp_register(oracle.pool, name, &(rp_definition){.fn = run_job}) == RP_OK);
}

void occupy_workers(unsigned count)
{
    oracle.gate.count = 0;
    for (unsigned i = 0; i < count; i++)
        CHECK(submit(wait_at_gate) == RP_OK);
    await_rest();
    for (const struct job *job = jobs; job < jobs + job_count; job++) {
        count -= job->running;
    }
    if (count != 0)
        fail("a job waits while a worker idles");
}

static void check_ended(const struct job *job)
{
    if (job->answer != RP_OK)
        return;
    if (job->endings == 0 || (!job->plain && job->dones == 0))
        fail_job(job, "was accepted but has not ended");
    if (!has_happened(job->last_active))
        fail_job(job, "is not ordered before the end of the wait for it");
}

void check_all_ended(void)
{
    for (const struct job *job = jobs; job < jobs + job_count; job++)
        check_ended(job);
}

void check_own_ended(void)
{
    for (const struct job *job = jobs; job < jobs + job_count; job++)
        if (job->submitter == this_thread())
            check_ended(job);
}

void destroy_pool(void)
{
    rp_pool_destroy(oracle.pool);
    check_all_ended();
}

void destroy_child(struct oracle *child)
{
    rp_pool_destroy(child->pool);
    child->pool = NULL;
    for (const struct job *job = jobs; job < jobs + job_count; job++)
        if (job->owner == child)
            check_ended(job);
}

void audit(void)
{
    /* Such a pool can only seem to exceed its bound, between a discarded or ordered job's room and its
     * callbacks. */
    CHECK(!counts_running(&oracle) || oracle.ordered_group || oracle.most_excess <= oracle.discarded);
    check_all_ended();
    for (const struct job *job = jobs; job < jobs + job_count; job++) {
        if (job->answer != RP_OK && has_begun(job))
            fail_job(job, "was refused, yet ran or was reported");
    }
}

static void check_counters(const struct oracle *books)
{
    rp_stats stats;
    rp_pool_stats(books->pool, &stats);
    CHECK(stats.submitted == books->accepted && stats.completed == books->accepted);
    CHECK(stats.discarded == books->discarded && stats.active == 0 && stats.queued == 0);
    CHECK(rp_pool_wait(books->pool, RP_NO_WAIT) == RP_OK);
}

void finish(void)
{
    await_rest();
    set_racing(false);
    check_all_ended();
    check_counters(&oracle);
    for (struct oracle *child = children; child < children + MOST_CHILDREN; child++) {
        if (child->pool)
            check_counters(child);
        destroy_child(child);
    }
    destroy_pool();
    audit();
}
