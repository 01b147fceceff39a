/* What the soak's jobs do, and what they check. */
#include "soak.h"

#include "splits.h"

#include "support/threads.h"

#include <string.h>

enum {
    MOST_BEATS = 4,
    TREE_ODDS =
        64, /* a splitting job mostly joins two halves, which is quick; one in this many grows a tree */
    MOST_REPLIES = 256, /* on their way; beyond that a job spends its own handle */
    SPAWN_KEYS = 3      /* so few that jobs block on room while they hold the key that could free it */
};

static struct site *site_for(uint64_t id)
{
    return &traffic.subject->sites[site_of(id)];
}

static bool is_copy(const void *arg)
{
    return ((uintptr_t)arg & 1) == 0;
}

static uint64_t id_of(const void *arg)
{
    return is_copy(arg) ? ((const struct job *)arg)->id : (uintptr_t)arg;
}

int run_plain(rp_ctx *ctx, void *arg)
{
    (void)ctx;
    uint64_t id = (uintptr_t)arg;
    struct site *site = site_for(id);
    uint64_t *last = &thread_counts()->last_plain[site_of(id)][submitter_of(id)];
    REQUIRE(!PEEK(site->quiet));
    REQUIRE(id > *last || site->config.unordered);
    *last = id;
    book_ended(id);
    return 0;
}

void report_ending(void *user, const rp_outcome *outcome)
{
    (void)user;
    uint64_t id = id_of(outcome->arg);
    book(&thread_counts()->entries[site_of(id)][FAILED], 1);
    book(&own_counts->entries[site_of(id)][DISCARDED], outcome->end == RP_END_DISCARDED);
    if (kind_of(id) < WITH_CALLBACK) {
        EXPECT(outcome->end, RP_END_DISCARDED);
        book_ended(id);
    }
}

static void check_copy(const struct job *job, const rp_outcome *outcome)
{
    enum kind kind = kind_of(job->id);
    REQUIRE(job->checksum == scramble(job->id));
    EXPECT(outcome->attempts, job->attempts);
    if (job->attempts > 0 && (kind == FAILING || kind == PANICKING)) {
        EXPECT(outcome->result, kind == FAILING ? JOB_ERROR : RP_EPANIC);
        REQUIRE(outcome->message ? strcmp(outcome->message, PART_TEXT) == 0 : traffic.refusing);
    }
    REQUIRE(!job->handle);
    if (job->ended)
        *job->ended = true;
    rp_pool_destroy(job->destroys);
}

void end_job(void *arg, const rp_outcome *outcome)
{
    uint64_t id = id_of(arg);
    const struct job *job = is_copy(arg) ? arg : NULL;
    REQUIRE((outcome->end == RP_END_DISCARDED) == (outcome->attempts == 0) && outcome->tag == tag_of(id));
    if (job)
        check_copy(job, outcome);
    else
        book(&thread_counts()->sums[ATTEMPTS_BALANCE], 0 - outcome->attempts * scramble(id));
    if (kind_of(id) == IN_BATCHES && outcome->attempts > 0)
        EXPECT(outcome->result, scramble(id) % 64 ? 0 : JOB_ERROR);
    if (job ? job->ordered : kind_of(id) == ORDERED) {
        uint64_t *last = &site_for(id)->from[submitter_of(id)].last_ordered;
        REQUIRE(id > *last);
        *last = id;
    }
    book_ended(id);
}

static void hold_key(rp_ctx *ctx, uint64_t id, struct key *key)
{
    unsigned limit = site_for(id)->config.key_limit;
    if (limit > 1) {
        REQUIRE(ADD(key->running, 1) < limit);
    } else if (kind_of(id) == KEYED) {
        REQUIRE(id > key->last);
        key->last = id;
    } else {
        key->last = id;
    }
    if (kind_of(id) == MERGING)
        rp_ctx_sleep(ctx, rp_in_ns(NS_PER_US));
    if (limit > 1)
        ADD(key->running, -1);
    else
        REQUIRE(key->last == id);
}

static int count_half(rp_ctx *ctx, void *runs)
{
    (void)ctx;
    ++*(int *)runs;
    return 0;
}

static void split(rp_ctx *ctx, uint64_t id)
{
    int runs[2] = {0};
    EXPECT(rp_join(ctx, count_half, &runs[0], count_half, &runs[1]), 0);
    REQUIRE(runs[0] == 1 && runs[1] == 1);
    if (scramble(id) % TREE_ODDS == 0)
        book(&thread_counts()->sums[PARTS_STOLEN], check_split(ctx, id, SPLIT_MAY_FAIL));
}

static bool has_expired(unsigned site)
{
    const struct site *sites = traffic.subject->sites;
    return rp_token_status(sites[0].config.token) != RP_OK ||
           rp_token_status(sites[site].config.token) != RP_OK;
}

/* The first child may be stopped before its parent. */
static bool takes_follow_ups(unsigned site)
{
    return traffic.drains && site != 1 && !has_expired(site);
}

/* Submits with no deadline, to any pool of the family. The pool must let it in or refuse, and never hang. */
static void spawn_into(rp_group *group, uint64_t parent, uint64_t choice)
{
    unsigned site = choice % traffic.subject->site_count;
    uint64_t id = make_id(parent >> SERIAL_SHIFT, SPAWNED, site, submitter_of(parent));
    char key = (char)(choice / SITES % (2 * (uint64_t)SPAWN_KEYS));
    rp_job options = {.fn = run_job, .arg = (void *)id, .done = end_job, .group = group};
    if (key < SPAWN_KEYS) {
        options.key_bytes = &key;
        options.key_len = 1;
    }
    int result = offer(site_for(id)->pool, id, &options, RP_FOREVER);
    REQUIRE(result != RP_ECLOSED || !takes_follow_ups(site));
    book(&thread_counts()->sums[DEADLOCKS], result == RP_EDEADLK);
    book(&thread_counts()->sums[FOLLOW_UPS], result == RP_OK && PEEK(traffic.draining));
}

static int spawn(rp_ctx *ctx, void *parent)
{
    (void)ctx;
    spawn_into(NULL, (uintptr_t)parent, scramble((uintptr_t)parent));
    return 0;
}

/* The group that this thread's job is waiting for. It may run that group's jobs, and no others. */
static _Thread_local rp_group *awaited;

static void spawn_and_wait(uint64_t id)
{
    rp_group *group;
    int result = rp_group_create(&group, NULL, 0);
    if (is_refusal(result))
        return;
    for (uint64_t i = 0; i <= scramble(id) % GROUP_JOBS; i++)
        spawn_into(group, id, scramble(id + i));
    if (scramble(~id) % 4 == 0)
        rp_group_cancel(group);
    awaited = group;
    result = rp_group_wait(group, RP_FOREVER);
    awaited = NULL;
    REQUIRE(result == RP_EDEADLK || (result == RP_OK && rp_group_wait(group, RP_NO_WAIT) == RP_OK));
    book(&thread_counts()->sums[WAITS_REFUSED], result == RP_EDEADLK);
    rp_group_release(group);
}

static int await_cancel(rp_ctx *ctx, bool by_polling)
{
    rp_ctx_note(ctx, JOB_NOTE);
    int fd = by_polling ? rp_ctx_fd(ctx) : -1;
    REQUIRE(!by_polling || is_refusal(fd) || becomes_readable(fd));
    int status = fd >= 0 ? rp_ctx_status(ctx) : rp_ctx_sleep(ctx, PATIENTLY);
    REQUIRE(status != RP_OK);
    return status;
}

/* Suspending */

static rp_queue *replies;
static struct call *replier;

/* A pool's token may expire during a pause, which then holds back no `next`. */
static int go_on(rp_ctx *ctx, void *arg)
{
    uint64_t id = id_of(arg);
    REQUIRE(!PEEK(site_for(id)->quiet) || has_expired(site_of(id)));
    EXPECT(rp_ctx_tag(ctx), tag_of(id));
    return 0;
}

static void spend(rp_pending *handle, uint64_t choice)
{
    if (choice % 3 == 0)
        rp_complete(handle, 0);
    else if (choice % 64 == 1)
        rp_resume_at(handle, go_on, rp_in_ns((int64_t)(choice % BRIEF_US) * NS_PER_US));
    else
        rp_resume(handle, go_on);
}

static int reply(void *unused)
{
    (void)unused;
    rp_pending *handle;
    for (uint64_t count = 0; rp_queue_read(replies, &handle, RP_FOREVER) == RP_OK; count++) {
        spend(handle, scramble(count));
        rp_queue_ack(replies);
    }
    return 0;
}

void start_replier(void)
{
    EXPECT(rp_queue_create(&replies, sizeof(rp_pending *), MOST_REPLIES), RP_OK);
    replier = call_start(reply, NULL);
}

void stop_replier(void)
{
    rp_queue_finish(replies);
    call_join(replier);
    rp_queue_destroy(replies);
}

static rp_pending *suspend(rp_ctx *ctx, void (*on_cancel)(void *arg))
{
    rp_pending *handle = rp_ctx_suspend(ctx, on_cancel);
    REQUIRE(handle || traffic.refusing);
    book(&thread_counts()->sums[SUSPENSIONS], handle != NULL);
    return handle;
}

static void await_reply(rp_ctx *ctx, uint64_t id)
{
    rp_pending *handle = suspend(ctx, NULL);
    if (handle && (scramble(id) % 4 == 0 || rp_queue_write(replies, &handle, RP_NO_WAIT) != RP_OK))
        spend(handle, scramble(~id));
}

static void abort_operation(void *arg)
{
    struct job *job = arg;
    rp_pending *handle = job->handle;
    job->handle = NULL;
    book(&thread_counts()->sums[ABORTS], 1);
    spend(handle, job->checksum);
}

static int run_copy(rp_ctx *ctx, struct job *job)
{
    enum kind kind = kind_of(job->id);
    uint64_t choice = job->checksum;
    job->attempts = kind == PERIODIC ? 1 : job->attempts + 1;
    EXPECT(rp_ctx_attempt(ctx), job->attempts);
    REQUIRE(job->attempts <= (kind == RETRIED ? ATTEMPTS : 1));
    REQUIRE(!job->not_before || now_ns() >= job->not_before);
    switch (kind) {
    case FAILING:
        return rp_ctx_fail(ctx, JOB_ERROR, PART_TEXT);
    case PANICKING:
        if (choice % 2)
            check_split(ctx, choice, SPLIT_PANICS);
        rp_ctx_panic(ctx, PART_TEXT);
    case RETRIED:
        return job->attempts > choice % (ATTEMPTS + 1) ? 0 : rp_ctx_fail(ctx, JOB_ERROR, "again");
    case TIMING_OUT:
    case CANCELLED:
        return await_cancel(ctx, choice % 2);
    case FAILING_FAST:
        return choice % (GROUP_JOBS + GROUP_JOBS) ? 0 : JOB_ERROR;
    case MERGING:
        hold_key(ctx, job->id, &site_for(job->id)->merging);
        return 0;
    case PERIODIC:
        book(&thread_counts()->sums[BEATS], 1);
        REQUIRE(job->beats <= choice % MOST_BEATS);
        return job->beats++ < choice % MOST_BEATS ? 0 : JOB_ERROR;
    case SPAWNING:
        if (choice % 2)
            return spawn(ctx, (void *)job->id);
        return rp_join(ctx, count_half, &(int){0}, spawn, (void *)job->id);
    case WAITING:
        spawn_and_wait(job->id);
        return 0;
    case ABORTED:
        job->handle = suspend(ctx, abort_operation);
        return 0;
    case FOLLOWING:
        for (int i = 0; job->follows && i < GROUP_JOBS; i++)
            REQUIRE(job->follows[i]);
        return 0;
    default:
        return 0;
    }
}

int run_job(rp_ctx *ctx, void *arg)
{
    uint64_t id = id_of(arg);
    struct site *site = site_for(id);
    const int *alive = rp_ctx_data(ctx);
    REQUIRE(!PEEK(site->quiet) && (!alive || *alive == 1));
    REQUIRE(rp_ctx_tag(ctx) == tag_of(id));
    require_no_split_below();
    REQUIRE(!awaited || (rp_ctx_group(ctx) == awaited && rp_ctx_worker(ctx) >= 0));
    book(&thread_counts()->sums[RUN_BY_WAITERS], awaited != NULL);
    int result = 0;
    if (is_copy(arg))
        result = run_copy(ctx, arg);
    else
        book(&thread_counts()->sums[ATTEMPTS_BALANCE], scramble(id));
    if (kind_of(id) == KEYED)
        hold_key(ctx, id, &site->from[submitter_of(id)].keys[key_of(id)]);
    if (kind_of(id) == SPLITTING)
        split(ctx, id);
    /* Some of every rare kind suspend too, with their keys, retries, periods and turns. */
    if (kind_of(id) == SUSPENDING ||
        (kind_of(id) > SPLITTING && kind_of(id) != ABORTED && scramble(id) / 7 % 4 == 0))
        await_reply(ctx, id);
    REQUIRE(!PEEK(site->quiet));
    return result;
}

int run_batch(rp_ctx *ctx, void *const *args, int *results, size_t count)
{
    REQUIRE(!awaited && rp_ctx_tag(ctx) == 0);
    book(&thread_counts()->sums[BATCHES], 1);
    for (size_t i = 0; i < count; i++) {
        uint64_t id = (uintptr_t)args[i];
        struct site *site = site_for(id);
        REQUIRE(kind_of(id) == IN_BATCHES && site->pool == rp_ctx_pool(ctx) && !PEEK(site->quiet));
        book(&own_counts->sums[ATTEMPTS_BALANCE], scramble(id));
        results[i] = scramble(id) % 64 ? 0 : JOB_ERROR;
    }
    return 0;
}
