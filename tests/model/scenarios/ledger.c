#include "scenarios/ledger.h"

#include <string.h>

enum {
    MOST_JOBS = 128,
    MOST_IN_BATCH = 8,
    UNANSWERED = 1
};

struct job {
    rp_job options; /* `fn` is the body */
    bool plain;
    unsigned submitter;
    int answer;
    unsigned runner, runs, endings, dones;
    bool running;
    struct moment room_freed, last_active; /* a refusal frees its room too */
    unsigned known_gone;                   /* how many jobs its submitter knew to hold no room, as it began */
};

struct ledger ledger;

static struct books {
    unsigned count;
    bool counts_running;
    unsigned most_excess; /* of waiting and running jobs over the capacity */
} books;
static struct job jobs[MOST_JOBS];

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
    tally_add(&ledger.ended);
}

static bool share_a_key(const struct job *a, const struct job *b)
{
    return a->options.key && b->options.key && strcmp(a->options.key, b->options.key) == 0;
}

static void check_order(const struct job *job)
{
    for (const struct job *other = jobs; other < jobs + books.count; other++) {
        bool is_earlier = other < job && other->submitter == job->submitter;
        bool is_later = other > job && other->submitter == job->submitter;
        /* Two takers may start their jobs in either order, but each sees one submitter's in order. */
        if (is_later && job->plain && other->plain && other->runs > 0 && other->runner == job->runner)
            fail_job(job, "ran after a later one");
        if (other == job || !share_a_key(job, other))
            continue;
        if (other->runs > 0 && other->dones == 0)
            fail_job(job, "ran while another held its key");
        if (other->runs > 0 && !has_happened(other->last_active))
            fail_job(job, "is not ordered after the last job with its key");
        if (is_earlier && other->answer == RP_OK && other->dones == 0)
            fail_job(job, "overtook another with its key");
    }
}

static int run_job(rp_ctx *ctx, void *arg)
{
    struct job *job = arg;
    CHECK(job >= jobs && job < jobs + books.count);
    if (job->running || job->endings > 0 || ++job->runs != rp_ctx_attempt(ctx))
        fail_job(job, "ran twice");
    if (job->options.not_before.ns > rp_sys_now())
        fail_job(job, "ran early");
    enter(job);
    job->runner = this_thread();
    check_order(job);
    if (!books.counts_running && !job->options.retry)
        note_room_freed(job);
    job->running = true;
    if (!job->plain || job->options.fn)
        tally_add(&ledger.started);
    int result = job->options.fn ? job->options.fn(ctx, NULL) : 0;
    job->running = false;
    enter(job);
    if (result == 0)
        end(job);
    return result;
}

static void report(void *user, const rp_outcome *outcome)
{
    (void)user;
    struct job *job = outcome->arg;
    CHECK(!job->running && outcome->attempts == job->runs);
    enter(job);
    ledger.discarded += outcome->end == RP_END_DISCARDED;
    note_room_freed(job);
    end(job);
}

static void done(void *arg, const rp_outcome *outcome)
{
    struct job *job = arg;
    CHECK(job->endings == 1 && job->dones == 0 && outcome->attempts == job->runs);
    enter(job);
    job->dones++;
    note_room_freed(job);
    if (job->options.done)
        job->options.done(NULL, outcome);
}

void open_pool(rp_config config)
{
    ledger = (struct ledger){.capacity = config.handoff ? config.workers : (unsigned)config.capacity,
                             .takers = config.workers};
    books = (struct books){.counts_running = config.handoff || config.capacity_counts_running};
    config.report = report;
    CHECK(rp_pool_create(&ledger.pool, &config) == RP_OK);
    set_racing(true);
}

static struct job *offer(rp_job options, bool plain)
{
    CHECK(books.count < MOST_JOBS);
    unsigned known_gone = 0;
    for (const struct job *job = jobs; job < jobs + books.count; job++)
        known_gone += has_happened(job->room_freed);
    jobs[books.count] = (struct job){.options = options,
                                     .plain = plain,
                                     .submitter = this_thread(),
                                     .answer = UNANSWERED,
                                     .last_active = this_moment(),
                                     .known_gone = known_gone};
    return &jobs[books.count++];
}

static void check_bound(void)
{
    unsigned waiting = 0, running = 0;
    for (const struct job *job = jobs; job < jobs + books.count; job++) {
        /* A delayed job that is cancelled or expires gives up its room before it is reported. */
        const rp_job *options = &job->options;
        bool may_be_doomed =
            options->not_before.ns && (options->token || options->group || options->expires.ns);
        waiting += job->answer == RP_OK && !has_begun(job) && !may_be_doomed;
        running += job->running;
    }
    if (waiting + running > ledger.capacity)
        books.most_excess = MAX(books.most_excess, waiting + running - ledger.capacity);
    if (waiting + running > ledger.capacity + ledger.takers)
        fail("%u jobs wait and %u run, at capacity %u", waiting, running, ledger.capacity);
}

/* Counts every other job that can have held room at any time since the call began. */
static void check_full(const struct job *refused)
{
    unsigned holders = books.count - refused->known_gone;
    for (const struct job *job = refused; job < jobs + books.count; job++)
        holders -= job->submitter == refused->submitter;
    if (holders < ledger.capacity)
        fail("full with at most %u jobs, at capacity %u", holders, ledger.capacity);
}

/* Records the answer to a call that offered `count` jobs and had a prefix accepted. */
static int answered(struct job *first, size_t count, size_t accepted, int result)
{
    CHECK(accepted <= count && (result == RP_OK) == (accepted == count));
    for (size_t i = 0; i < count; i++) {
        first[i].answer = i < accepted ? RP_OK : result;
        if (i >= accepted)
            note_room_freed(&first[i]);
    }
    ledger.accepted += (unsigned)accepted;
    check_bound();
    if (result == RP_EFULL)
        check_full(&first[accepted]);
    return result;
}

static int submit_plain(int (*call)(rp_pool *pool, rp_job_fn fn, void *arg), rp_job_fn body)
{
    struct job *job = offer((rp_job){.fn = body}, true);
    int result = call(ledger.pool, run_job, job);
    return answered(job, 1, result == RP_OK, result);
}

int submit(rp_job_fn body)
{
    return submit_plain(rp_submit, body);
}

int try_submit(rp_job_fn body)
{
    return submit_plain(rp_try_submit, body);
}

int submit_batch(unsigned count, rp_deadline deadline)
{
    void *args[MOST_IN_BATCH];
    CHECK(count > 0 && count <= MOST_IN_BATCH);
    for (unsigned i = 0; i < count; i++)
        args[i] = offer((rp_job){0}, true);
    size_t accepted;
    int result = rp_submit_batch(ledger.pool, run_job, args, count, deadline, &accepted);
    return answered(args[0], count, accepted, result);
}

int submit_job(rp_job job, rp_deadline deadline)
{
    job.arg = offer(job, false);
    job.fn = job.name ? NULL : run_job;
    job.done = done;
    job.idempotent = job.retry != NULL;
    int result = rp_submit_job(ledger.pool, &job, deadline);
    return answered(job.arg, 1, result == RP_OK, result);
}

void register_name(const char *name)
{
    CHECK(rp_register(ledger.pool, name, &(rp_definition){.fn = run_job}) == RP_OK);
}

void submit_one(void)
{
    CHECK(submit(NULL) == RP_OK);
}

void submit_two(void)
{
    submit_one();
    submit_one();
}

void submit_unless_closed(void)
{
    int result = submit(NULL);
    CHECK(result == RP_OK || result == RP_ECLOSED);
}

int sleep_until_cancelled(rp_ctx *ctx, void *arg)
{
    (void)arg;
    return rp_ctx_sleep(ctx, RP_FOREVER);
}

int wait_for_the_other_takers(rp_ctx *ctx, void *arg)
{
    (void)ctx;
    (void)arg;
    tally_await(&ledger.started, ledger.takers);
    return 0;
}

int wait_at_gate(rp_ctx *ctx, void *arg)
{
    (void)ctx;
    (void)arg;
    tally_await(&ledger.gate, 1);
    return 0;
}

void open_gate(void)
{
    tally_add(&ledger.gate);
}

void occupy_workers(unsigned count)
{
    ledger.gate.count = 0;
    for (unsigned i = 0; i < count; i++)
        CHECK(submit(wait_at_gate) == RP_OK);
    await_rest();
    for (const struct job *job = jobs; job < jobs + books.count; job++) {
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
    for (const struct job *job = jobs; job < jobs + books.count; job++)
        check_ended(job);
}

void check_own_ended(void)
{
    for (const struct job *job = jobs; job < jobs + books.count; job++)
        if (job->submitter == this_thread())
            check_ended(job);
}

void destroy_pool(void)
{
    rp_pool_destroy(ledger.pool);
    check_all_ended();
}

void audit(void)
{
    /* Such a pool can only seem to exceed its bound, between a discarded job's room and its report. */
    CHECK(!books.counts_running || books.most_excess <= ledger.discarded);
    check_all_ended();
    for (const struct job *job = jobs; job < jobs + books.count; job++) {
        if (job->answer != RP_OK && has_begun(job))
            fail_job(job, "was refused, yet ran or was reported");
    }
}

void finish(void)
{
    await_rest();
    set_racing(false);
    check_all_ended();
    rp_stats stats;
    rp_pool_stats(ledger.pool, &stats);
    CHECK(stats.submitted == ledger.accepted && stats.completed == ledger.accepted);
    CHECK(stats.discarded == ledger.discarded && stats.active == 0 && stats.queued == 0);
    CHECK(rp_pool_wait(ledger.pool, RP_NO_WAIT) == RP_OK);
    destroy_pool();
    audit();
}
