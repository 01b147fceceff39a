#include "traffic.h"

#include <poll.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    MOST_BATCHED = 48, /* more than the ring claims at once */
    GROUP_JOBS = 4,
    ATTEMPTS = 3,
    BRIEF_US = 300,    /* delays and deadlines: long enough to race with the work, too short to slow it */
    AMBUSH_NS = 20000, /* about one run of plain jobs */
    JOB_ERROR = 7
};

const char *const kind_names[KINDS] = {
    "plain",   "tried",   "batched",  "with a callback", "failing",   "panicking",
    "retried", "delayed", "expiring", "timing out",      "cancelled", "grouped",
    "keyed",   "merging", "named",    "parent",          "child",
};

struct traffic traffic;

/* Relaxed throughout, so that the books lend the library no ordering that it lacks. */
typedef atomic_uint_fast64_t counter;

static uint64_t peek(counter *from)
{
    return atomic_load_explicit(from, memory_order_relaxed);
}

static uint64_t add_shared(counter *to, uint64_t amount)
{
    return atomic_fetch_add_explicit(to, amount, memory_order_relaxed);
}

/* For a counter with one writer. If the pool gave two workers one index, this would lose counts. */
static void add_own(counter *to, uint64_t amount)
{
    atomic_store_explicit(to, peek(to) + amount, memory_order_relaxed);
}

static struct submitter {
    alignas(128) counter kinds[KINDS];
    counter sum, values, values_balance;
    uint64_t serial;
    uint64_t last_keyed; /* guarded by nothing but the key */
} submitters[SUBMITTERS];

static struct taker {
    alignas(128) counter ended;
    counter sum;
    uint64_t last_from[SUBMITTERS];
} workers[MOST_WORKERS], others;

static counter children, children_sum, failed, discarded;
static uint64_t merging_now; /* guarded by nothing but the key */

/* Ids are odd, which tells a plain job's argument from the address of a struct job. */
static uint64_t next_id(struct submitter *self)
{
    return (++self->serial * SUBMITTERS + (uint64_t)(self - submitters)) * 2 + 1;
}

static unsigned submitter_of(uint64_t id)
{
    return id / 2 % SUBMITTERS;
}

static void note_accepted(struct submitter *self, enum kind kind, uint64_t id)
{
    add_own(&self->kinds[kind], 1);
    add_own(&self->sum, scramble(id));
}

static void note_ended(uint64_t id)
{
    add_shared(&others.sum, scramble(id));
    add_shared(&others.ended, 1);
}

static rp_deadline soon(void)
{
    return rp_in_ns(below(BRIEF_US) * NS_PER_US);
}

static int run_plain(rp_ctx *ctx, void *arg)
{
    uint64_t id = (uintptr_t)arg;
    int index = rp_ctx_worker(ctx);
    if (index < 0) {
        note_ended(id);
        return 0;
    }
    struct taker *worker = &workers[index];
    REQUIRE(id > worker->last_from[submitter_of(id)]);
    worker->last_from[submitter_of(id)] = id;
    add_own(&worker->sum, scramble(id));
    add_own(&worker->ended, 1);
    return 0;
}

void report_ending(void *user, const rp_outcome *outcome)
{
    (void)user;
    add_shared(&failed, 1);
    add_shared(&discarded, outcome->end == RP_END_DISCARDED);
    if ((uintptr_t)outcome->arg & 1) {
        EXPECT(outcome->end, RP_END_DISCARDED);
        note_ended((uintptr_t)outcome->arg);
    }
}

/* A job with options. Its callback frees it. */
struct job {
    uint64_t id;
    enum kind kind;
    unsigned attempts;
    int64_t not_before;
    bool *ended;
};

static void end_job(void *arg, const rp_outcome *outcome)
{
    struct job *job = arg;
    EXPECT(outcome->attempts, job->attempts);
    EXPECT(outcome->end == RP_END_DISCARDED, job->attempts == 0);
    if (job->attempts > 0 && (job->kind == FAILING || job->kind == PANICKING)) {
        EXPECT(outcome->result, job->kind == FAILING ? JOB_ERROR : RP_EPANIC);
        EXPECT(strcmp(outcome->message, kind_names[job->kind]), 0);
    }
    if (job->ended)
        *job->ended = true;
    note_ended(job->id);
    free(job);
}

static int run_job(rp_ctx *ctx, void *arg);

static bool offer(struct job what, rp_job options, rp_deadline deadline)
{
    struct job *job = malloc(sizeof *job);
    REQUIRE(job);
    *job = what;
    options.fn = options.name ? NULL : run_job;
    options.arg = job;
    options.done = end_job;
    int result = rp_submit_job(traffic.pool, &options, deadline);
    if (result == RP_OK)
        return true; /* NOLINT(clang-analyzer-unix.Malloc): end_job() frees it */
    REQUIRE(result == RP_ECLOSED || (result == RP_ETIMEDOUT && (deadline.ns || options.expires.ns)) ||
            (result == RP_ECANCELED && options.group) || (result == RP_ENOENT && options.name) ||
            (result == RP_EALREADY && what.kind == MERGING) || (result == RP_EDEADLK && what.kind == CHILD));
    free(job);
    return false;
}

static void spawn_child(uint64_t parent)
{
    if (offer((struct job){.id = ~parent, .kind = CHILD}, (rp_job){0}, RP_FOREVER)) {
        add_shared(&children_sum, scramble(~parent));
        add_shared(&children, 1);
    }
}

static int await_cancel(rp_ctx *ctx, bool by_polling)
{
    if (by_polling) /* on a thread that gets no signals */
        EXPECT(poll(&(struct pollfd){.fd = rp_ctx_fd(ctx), .events = POLLIN}, 1, PATIENCE_MS), 1);
    int status = by_polling ? rp_ctx_status(ctx) : rp_ctx_sleep(ctx, PATIENTLY);
    REQUIRE(status != RP_OK);
    return status;
}

static int run_job(rp_ctx *ctx, void *arg)
{
    struct job *job = arg;
    EXPECT(rp_ctx_attempt(ctx), ++job->attempts);
    REQUIRE(job->attempts <= (job->kind == RETRIED ? ATTEMPTS : 1));
    switch (job->kind) {
    case FAILING:
        return rp_ctx_fail(ctx, JOB_ERROR, kind_names[FAILING]);
    case PANICKING:
        rp_ctx_panic(ctx, kind_names[PANICKING]);
    case RETRIED:
        return job->attempts > scramble(job->id) % (ATTEMPTS + 1) ? 0 : rp_ctx_fail(ctx, JOB_ERROR, "again");
    case DELAYED:
        REQUIRE(now_ns() >= job->not_before);
        return 0;
    case TIMING_OUT:
    case CANCELLED:
        return await_cancel(ctx, scramble(job->id) % 2);
    case GROUPED:
        return scramble(job->id) % (GROUP_JOBS + GROUP_JOBS) ? 0 : JOB_ERROR;
    case KEYED:
        REQUIRE(job->id > submitters[submitter_of(job->id)].last_keyed);
        submitters[submitter_of(job->id)].last_keyed = job->id;
        return 0;
    case MERGING:
        EXPECT(merging_now++, 0);
        rp_ctx_sleep(ctx, rp_in_ns(NS_PER_US));
        EXPECT(--merging_now, 0);
        return 0;
    case NAMED:
        EXPECT(*(const int *)rp_ctx_data(ctx), 1);
        return 0;
    case PARENT:
        spawn_child(job->id);
        return 0;
    default:
        return 0;
    }
}

int register_job_name(rp_pool *pool, int *alive)
{
    return rp_register(pool, JOB_NAME, &(rp_definition){.fn = run_job, .data = alive});
}

static bool always(void *user, const rp_outcome *attempt)
{
    (void)user;
    (void)attempt;
    return true;
}

static bool submit_job(struct submitter *self, struct job job, rp_job options)
{
    job.id = next_id(self);
    bool accepted = offer(job, options, one_in(4) ? soon() : RP_FOREVER);
    if (accepted)
        note_accepted(self, job.kind, job.id);
    return accepted;
}

static void submit_group(struct submitter *self)
{
    rp_group *group;
    bool accepted[GROUP_JOBS], ended[GROUP_JOBS] = {0};
    EXPECT(rp_group_create(&group, NULL, one_in(2) ? RP_CANCEL_ON_FAILURE : 0), RP_OK);
    for (int i = 0; i < GROUP_JOBS; i++)
        accepted[i] =
            submit_job(self, (struct job){.kind = GROUPED, .ended = &ended[i]}, (rp_job){.group = group});
    if (one_in(4))
        rp_group_cancel(group);
    EXPECT(rp_group_wait(group, PATIENTLY), RP_OK);
    EXPECT(memcmp(accepted, ended, sizeof ended), 0);
    rp_group_release(group);
}

static void submit_other(struct submitter *self, enum kind kind)
{
    rp_retry retry = {ATTEMPTS, below(2) * NS_PER_US * BRIEF_US, .jitter = true, .should_retry = always};
    rp_job options = {0};
    char key[64];
    switch (kind) {
    case GROUPED:
        submit_group(self);
        return;
    case RETRIED:
        options = (rp_job){.idempotent = true, .retry = &retry};
        break;
    case DELAYED:
        options.not_before = soon();
        break;
    case EXPIRING:
        options = (rp_job){.expires = soon(), .not_before = soon()};
        break;
    case TIMING_OUT:
        options.timeout_ns = 1 + below(BRIEF_US) * NS_PER_US;
        break;
    case CANCELLED:
        EXPECT(rp_token_create(&options.token, NULL, RP_FOREVER), RP_OK);
        options.not_before = one_in(2) ? rp_in_ms(INT32_MAX) : RP_FOREVER;
        break;
    case KEYED: /* of many lengths, as long keys are stored apart */
        snprintf(key, sizeof key, "%*d", (int)(self - submitters), (int)(self - submitters));
        options = (rp_job){.key = key, .not_before = one_in(4) ? soon() : RP_FOREVER};
        break;
    case MERGING:
        options = (rp_job){.key = "merging", .key_mode = RP_KEY_MERGE};
        break;
    case NAMED:
        options.name = JOB_NAME;
        break;
    default:
        break;
    }
    submit_job(self, (struct job){.kind = kind, .not_before = options.not_before.ns}, options);
    if (options.token) {
        if (one_in(2))
            sleep_until_ns(soon().ns);
        rp_token_cancel(options.token);
        rp_token_release(options.token);
    }
}

/* Whoever writes goes on to read, so neither call can wait for ever. */
static void pass_value(struct submitter *self)
{
    uint64_t in = next_id(self), out;
    EXPECT(rp_queue_write(traffic.queue, &in, PATIENTLY), RP_OK);
    EXPECT(rp_queue_read(traffic.queue, &out, PATIENTLY), RP_OK);
    rp_queue_ack(traffic.queue);
    add_own(&self->values, 1);
    add_own(&self->values_balance, scramble(in) - scramble(out));
}

static int submit_batch(struct submitter *self)
{
    void *args[MOST_BATCHED];
    size_t count = 1 + below(MOST_BATCHED), accepted;
    for (size_t i = 0; i < count; i++)
        args[i] = (void *)(uintptr_t)next_id(self);
    bool timed = one_in(16);
    int result =
        rp_submit_batch(traffic.pool, run_plain, args, count, timed ? soon() : RP_FOREVER, &accepted);
    EXPECT(result == RP_OK, accepted == count);
    for (size_t i = 0; i < accepted; i++)
        note_accepted(self, BATCHED, (uintptr_t)args[i]);
    return timed && result == RP_ETIMEDOUT ? RP_EFULL : result;
}

static bool is_over(void)
{
    return atomic_load_explicit(&traffic.over, memory_order_relaxed);
}

/* Returns false if the pool is closed. */
static bool submit_plain_run(struct submitter *self, enum kind kind)
{
    int result = RP_OK;
    for (uint64_t end = self->serial + 1 + below(traffic.plain_run);
         self->serial < end && result == RP_OK && !is_over();) {
        if (kind == BATCHED) {
            result = submit_batch(self);
            continue;
        }
        uint64_t id = next_id(self);
        result = (kind == TRIED ? rp_try_submit : rp_submit)(traffic.pool, run_plain, (void *)(uintptr_t)id);
        if (result == RP_OK)
            note_accepted(self, kind, id);
    }
    REQUIRE(result == RP_OK || result == RP_ECLOSED || (result == RP_EFULL && kind != PLAIN));
    return result != RP_ECLOSED;
}

int submit_traffic(void *index)
{
    struct submitter *self = &submitters[(uintptr_t)index];
    seed_random(traffic.seed * SUBMITTERS + (uintptr_t)index);
    /* A signal from another thread mostly finds this one asleep. Its own timer finds it submitting. */
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = STALL_SIGNAL};
    event._sigev_un._tid = gettid();
    timer_t timer;
    REQUIRE(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    while (!is_over() && submit_plain_run(self, below(WITH_CALLBACK))) {
        submit_other(self, WITH_CALLBACK + below(CHILD - WITH_CALLBACK));
        if (one_in(4))
            pass_value(self);
        if (!traffic.calm && one_in(4))
            timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1 + below(AMBUSH_NS)}, NULL);
    }
    timer_delete(timer);
    return 0;
}

struct books read_books(void)
{
    struct books books = {.ended = peek(&others.ended), .ended_sum = peek(&others.sum)};
    for (struct taker *worker = workers; worker < workers + MOST_WORKERS; worker++) {
        books.ended += peek(&worker->ended);
        books.ended_sum += peek(&worker->sum);
    }
    books.failed = peek(&failed);
    books.discarded = peek(&discarded);
    books.kinds[CHILD] = peek(&children);
    books.accepted_sum = peek(&children_sum);
    for (struct submitter *from = submitters; from < submitters + SUBMITTERS; from++) {
        for (int kind = 0; kind < KINDS; kind++)
            books.kinds[kind] += peek(&from->kinds[kind]);
        books.accepted_sum += peek(&from->sum);
        books.values += peek(&from->values);
        books.values_balance += peek(&from->values_balance);
    }
    for (int kind = 0; kind < KINDS; kind++)
        books.accepted += books.kinds[kind];
    return books;
}
