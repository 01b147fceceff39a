/* The submitters. Each sends a run of one kind of job to one pool, then one rarer job, and begins again. */
#include "soak.h"

#include "splits.h"

#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    MOST_BATCHED = 48,    /* more than the ring claims at once */
    AMBUSH_NS = 20000,    /* about one short run */
    OPTIONS_PERCENT = 35, /* of all jobs, which each submitter steers towards */
    THROTTLED_SHARE =
        64, /* a run for a pool with a rate is this much shorter, or it would take all the time */
    LONGEST_KEY = 3 + KEYS, /* in bytes; keys are of many lengths, as long ones are stored apart */
    GUEST_JOBS = 20
};

struct traffic traffic;

static struct submitter {
    alignas(128) unsigned index;
    uint64_t serial, plain_jobs, jobs_with_options;
    rp_group *ordered[SITES];
    _Atomic(const char *) doing; /* with `site`, for the message after a hang */
    atomic_uint site;
} submitters[SUBMITTERS];

void describe_submitters(void)
{
    for (struct submitter *self = submitters; self < submitters + traffic.submitters; self++)
        if (PEEK(self->doing))
            dprintf(STDERR_FILENO, "submitter %td, at pool %u: %s\n", self - submitters, PEEK(self->site),
                    PEEK(self->doing));
}

static struct site *site_for(struct submitter *self)
{
    return &traffic.subject->sites[PEEK(self->site)];
}

static uint64_t next_id(struct submitter *self, enum kind kind)
{
    return make_id(++self->serial, kind, PEEK(self->site), self->index);
}

int offer(rp_pool *pool, uint64_t id, const rp_job *options, rp_deadline deadline)
{
    int result = rp_submit_job(pool, options, deadline);
    REQUIRE(result != RP_ETIMEDOUT || !options->continuation || options->start_by.ns);
    if (result == RP_OK)
        book_accepted(id);
    else if (!(result == RP_ECLOSED || is_refusal(result) ||
               (result == RP_ETIMEDOUT && (deadline.ns || options->expires.ns || options->start_by.ns)) ||
               (result == RP_ECANCELED && kind_of(id) == FAILING_FAST) ||
               (result == RP_ENOENT && options->name) || (result == RP_EALREADY && kind_of(id) == MERGING) ||
               (result == RP_EDEADLK && kind_of(id) == SPAWNED)))
        die("the submit of a %s job gave: %s", kind_names[kind_of(id)], rp_strerror(result));
    return result;
}

/* `ended` is set by the job's `done`; but a job with `after` expects the GROUP_JOBS before that to be set. */
static int offer_copy(struct submitter *self, enum kind kind, rp_job options, bool *ended)
{
    struct job job = {.id = next_id(self, kind), .ended = ended};
    job.follows = options.after_count && ended ? ended - GROUP_JOBS : NULL;
    options.tag = tag_of(job.id);
    job.checksum = scramble(job.id);
    job.not_before = kind == MERGING ? 0 : options.not_before.ns; /* a merge may bring it forward */
    job.ordered = options.group && options.group == self->ordered[site_of(job.id)];
    options.fn = options.name ? NULL : run_job;
    options.arg = &job;
    options.arg_size = sizeof job;
    options.done = end_job;
    return offer(site_for(self)->pool, job.id, &options, kind > SPLITTING && one_in(4) ? soon() : RP_FOREVER);
}

static bool was_made(int result)
{
    REQUIRE(result == RP_OK || is_refusal(result));
    return result == RP_OK;
}

/* The submitter's ordered group for this pool, which lasts the round; or NULL. */
static rp_group *ordered_group(struct submitter *self)
{
    rp_group **group = &self->ordered[PEEK(self->site)];
    return *group || was_made(rp_group_create(group, NULL, RP_ORDERED)) ? *group : NULL;
}

static void await_group(struct submitter *self, rp_group *group)
{
    POKE(self->doing, "waits for a group");
    int fd = one_in(4) ? rp_group_fd(group) : RP_ENOMEM;
    REQUIRE(fd == RP_ENOMEM || becomes_readable(fd));
    EXPECT(rp_group_wait(group, fd >= 0 ? RP_NO_WAIT : PATIENTLY), RP_OK);
}

static void submit_failing_fast(struct submitter *self)
{
    rp_group *group;
    bool accepted[GROUP_JOBS], ended[GROUP_JOBS] = {0};
    if (!was_made(rp_group_create(&group, NULL, RP_CANCEL_ON_FAILURE | (one_in(2) ? RP_ORDERED : 0))))
        return;
    for (int i = 0; i < GROUP_JOBS; i++)
        accepted[i] = offer_copy(self, FAILING_FAST, (rp_job){.group = group}, &ended[i]) == RP_OK;
    if (one_in(4))
        rp_group_cancel(group);
    await_group(self, group);
    EXPECT(memcmp(accepted, ended, sizeof ended), 0);
    rp_group_release(group);
}

/* One job follows two groups, whose jobs are in any pools of the family. */
static void submit_graph(struct submitter *self)
{
    rp_group *groups[3] = {0};
    bool ended[GROUP_JOBS + 1] = {0}, are_made = true;
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        are_made = are_made && was_made(rp_group_create(&groups[i], NULL, 0));
    for (int i = 0; are_made && i <= GROUP_JOBS; i++) {
        rp_job options = {.group = groups[i == GROUP_JOBS ? 2 : i % 2], .key = one_in(4) ? "retried" : NULL};
        if (i == GROUP_JOBS) {
            options.after = groups;
            options.after_count = 2;
            options.not_before = one_in(4) ? soon() : RP_FOREVER;
            options.continuation = one_in(4);
        }
        POKE(self->site, below(traffic.subject->site_count));
        if (offer_copy(self, one_in(16) && i < GROUP_JOBS ? FAILING : FOLLOWING, options, &ended[i]) != RP_OK)
            ended[i] = true;
    }
    if (are_made && one_in(4))
        rp_group_cancel(groups[below(COUNT_OF(groups))]);
    for (size_t i = COUNT_OF(groups); i-- > 0; rp_group_release(groups[i]))
        if (are_made)
            await_group(self, groups[i]);
    REQUIRE(!are_made || ended[GROUP_JOBS]);
}

static bool always(void *user, const rp_outcome *attempt)
{
    (void)user, (void)attempt;
    return true;
}

static void submit_rare(struct submitter *self, enum kind kind)
{
    rp_retry retry = {ATTEMPTS, below(2) * NS_PER_US * BRIEF_US, .jitter = true, .should_retry = always};
    rp_job options = {0};
    char key = (char)below(2);
    switch (kind) {
    case FAILING_FAST:
        submit_failing_fast(self);
        return;
    case FOLLOWING:
        submit_graph(self);
        return;
    case CONTINUING:
        options = (rp_job){.continuation = true, .key = one_in(4) ? "retried" : NULL};
        break;
    case ABORTED:
        if (one_in(2))
            options.timeout_ns = 1 + below(BRIEF_US) * NS_PER_US;
        else if (!was_made(rp_token_create(&options.token, NULL, RP_FOREVER)))
            return;
        break;
    case RETRIED:
        options = (rp_job){.idempotent = true, .retry = &retry, .key = one_in(4) ? "retried" : NULL};
        break;
    case DELAYED:
        options = (rp_job){.not_before = soon(), .key = one_in(4) ? "retried" : NULL};
        break;
    case EXPIRING:
        options = (rp_job){.expires = soon(), .not_before = one_in(2) ? soon() : RP_FOREVER};
        break;
    case TIMING_OUT:
        options.timeout_ns = 1 + below(BRIEF_US) * NS_PER_US;
        break;
    case CANCELLED:
        if (!was_made(rp_token_create(&options.token, NULL, RP_FOREVER)))
            return;
        options.not_before = one_in(2) ? rp_in_ms(INT32_MAX) : RP_FOREVER;
        break;
    case MERGING:
        options = (rp_job){.key = "merging", .not_before = one_in(2) ? soon() : RP_FOREVER};
        options.key_mode = one_in(2) ? RP_KEY_MERGE : RP_KEY_MERGE_SOONEST;
        break;
    case PERIODIC:
        options =
            (rp_job){.every_ns = 1 + below(BRIEF_US) * NS_PER_US, .expires = one_in(4) ? soon() : RP_FOREVER};
        break;
    case WAITING:
    case SPAWNING: /* with one of the keys that spawned jobs ask for */
        if (one_in(2))
            options = (rp_job){.key_bytes = &key, .key_len = 1};
        break;
    default:
        break;
    }
    if (!options.key && !options.key_len && !options.every_ns && one_in(4))
        options.group = ordered_group(self);
    options.name = one_in(4) ? JOB_NAME : NULL;
    options.start_by = one_in(6) ? soon() : RP_FOREVER;
    offer_copy(self, kind, options, NULL);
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
    uint64_t in = next_id(self, PLAIN), out;
    POKE(self->doing, "passes a value through the queue");
    EXPECT(rp_queue_write(traffic.queue, &in, PATIENTLY), RP_OK);
    EXPECT(rp_queue_read(traffic.queue, &out, PATIENTLY), RP_OK);
    rp_queue_ack(traffic.queue);
    book(&thread_counts()->sums[VALUES], 1);
    book(&thread_counts()->sums[VALUES_BALANCE], scramble(in) - scramble(out));
}

static int submit_batch(struct submitter *self, rp_pool *pool)
{
    void *args[MOST_BATCHED];
    size_t count = 1 + below(MOST_BATCHED), accepted;
    for (size_t i = 0; i < count; i++)
        args[i] = (void *)next_id(self, BATCHED);
    bool timed = one_in(64);
    int result = rp_submit_batch(pool, run_plain, args, count, timed ? soon() : RP_FOREVER, &accepted);
    EXPECT(result == RP_OK, accepted == count);
    for (size_t i = 0; i < accepted; i++)
        book_accepted((uintptr_t)args[i]);
    return timed && result == RP_ETIMEDOUT ? RP_EFULL : result;
}

static int submit_plain_run(struct submitter *self, rp_pool *pool, enum kind kind, uint64_t end)
{
    int result = RP_OK;
    while (self->serial < end && result == RP_OK && !PEEK(traffic.over)) {
        if (kind == BATCHED) {
            result = submit_batch(self, pool);
            continue;
        }
        uint64_t id = next_id(self, kind);
        result = (kind == TRIED ? rp_try_submit : rp_submit)(pool, run_plain, (void *)id);
        if (result == RP_OK)
            book_accepted(id);
    }
    REQUIRE(result == RP_OK || result == RP_ECLOSED || (result == RP_EFULL && kind != PLAIN));
    if (result == RP_EFULL && one_in(4)) {
        POKE(self->doing, "polls for room");
        int fd = rp_pool_room_fd(pool);
        REQUIRE(is_refusal(fd) || becomes_readable(fd));
    }
    return result;
}

static int submit_run_with_options(struct submitter *self, enum kind kind, uint64_t end)
{
    char key[LONGEST_KEY] = {(char)self->index};
    rp_job options = {.name = kind == NAMED ? JOB_NAME : NULL, .done = end_job};
    if (kind == IN_BATCHES)
        options.name = one_in(2) ? BATCH_NAME : LINGERING_NAME;
    options.fn = options.name ? NULL : run_job;
    bool mixes = kind == IN_BATCHES || kind == SUSPENDING;
    options.key_bytes = kind == KEYED || (mixes && one_in(4)) ? key : NULL;
    if (((kind == WITH_TOKEN || (mixes && one_in(4))) &&
         !was_made(rp_token_create(&options.token, NULL, RP_FOREVER))) ||
        (kind == GROUPED && !was_made(rp_group_create(&options.group, NULL, 0))) ||
        (kind == ORDERED && !(options.group = ordered_group(self))))
        return RP_ENOMEM;
    int result = RP_OK;
    while (self->serial < end && result == RP_OK && !PEEK(traffic.over)) {
        if (kind == COPIED) {
            result = offer_copy(self, kind, options, NULL);
            continue;
        }
        uint64_t id = next_id(self, kind);
        options.arg = (void *)id;
        options.key_len = options.key_bytes ? LONGEST_KEY - key_of(id) : 0;
        options.tag = tag_of(id);
        result = offer(site_for(self)->pool, id, &options, RP_FOREVER);
    }
    /* Some of the run will be waiting, as dead jobs among live ones. */
    if (options.token && one_in(4))
        rp_token_cancel(options.token);
    if (options.group && one_in(4))
        await_group(self, options.group);
    rp_token_release(options.token);
    rp_group_release(kind == GROUPED ? options.group : NULL);
    return result;
}

static int submit_run(struct submitter *self)
{
    struct site *site = site_for(self);
    uint64_t first = self->serial;
    uint64_t end = first + 1 + below(traffic.longest_run) / (site->config.rate > 0 ? THROTTLED_SHARE : 1);
    bool plain =
        self->jobs_with_options * 100 > (self->plain_jobs + self->jobs_with_options) * OPTIONS_PERCENT;
    enum kind kind = plain ? below(WITH_CALLBACK) : WITH_CALLBACK + below(FAILING - WITH_CALLBACK);
    POKE(self->doing, kind_names[kind]);
    int result =
        plain ? submit_plain_run(self, site->pool, kind, end) : submit_run_with_options(self, kind, end);
    *(plain ? &self->plain_jobs : &self->jobs_with_options) += self->serial - first;
    return result;
}

/* With `destroys`, the job's `done` destroys the pool. Returns whether it was accepted. */
static bool submit_to_guest(struct submitter *self, rp_pool *guest, bool destroys)
{
    struct job job = {.id = next_id(self, COPIED), .destroys = destroys ? guest : NULL};
    job.checksum = scramble(job.id);
    rp_job options = {
        .fn = run_job, .arg = &job, .arg_size = sizeof job, .done = end_job, .tag = tag_of(job.id)};
    return offer(guest, job.id, &options, RP_FOREVER) == RP_OK;
}

static void host_a_guest(struct submitter *self)
{
    rp_pool *guest;
    rp_config config = {.parent = traffic.subject->sites[0].pool, .report = report_ending};
    config.capacity = GUEST_JOBS + MOST_BATCHED;
    config.priority = (int)below(3) - 1;
    config.workers = below(3);
    POKE(self->site, GUEST);
    POKE(self->doing, "makes, uses and destroys a child");
    int result = rp_pool_create(&guest, &config);
    if (result == RP_ECLOSED || !was_made(result))
        return;
    /* One that outlives this call gets no plain jobs, as their order is checked from each guest to the next.
     */
    bool lingers = one_in(2);
    for (unsigned jobs = lingers ? below(GUEST_JOBS) : 0; jobs > 0; jobs--)
        submit_to_guest(self, guest, false);
    if (!lingers)
        submit_plain_run(self, guest, below(WITH_CALLBACK), self->serial + below(GUEST_JOBS));
    if (one_in(4))
        rp_pool_cancel(guest);
    if (lingers && submit_to_guest(self, guest, true))
        ADD(disturbances.destroys_inside, 1);
    else
        rp_pool_destroy(guest);
    ADD(disturbances.guests, 1);
}

static void run_a_loop(struct submitter *self)
{
    POKE(self->doing, "runs a parallel loop");
    int result = check_loop(site_for(self)->pool, self->serial);
    REQUIRE(result == RP_OK || result == RP_ECLOSED || result == RP_ECANCELED || result == RP_ETIMEDOUT);
}

int submit_traffic(void *index)
{
    struct submitter *self = &submitters[(uintptr_t)index];
    self->index = (uintptr_t)index;
    seed_random(traffic.seed * SUBMITTERS + self->index);
    /* A signal from another thread mostly finds this one asleep. Its own timer finds it submitting. */
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = STALL_SIGNAL};
    event._sigev_un._tid = gettid();
    timer_t timer;
    REQUIRE(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    while (!PEEK(traffic.over)) {
        POKE(self->site, below(traffic.subject->site_count));
        if (submit_run(self) == RP_ECLOSED && PEEK(self->site) == 0)
            break;
        enum kind kind = FAILING + below(SPAWNED - FAILING);
        POKE(self->doing, kind_names[kind]);
        submit_rare(self, kind);
        if (one_in(4))
            pass_value(self);
        if (one_in(8))
            run_a_loop(self);
        if (traffic.guests && one_in(16))
            host_a_guest(self);
        if (!traffic.calm && one_in(4))
            timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1 + below(AMBUSH_NS)}, NULL);
    }
    timer_delete(timer);
    for (unsigned site = 0; site < SITES; site++) {
        rp_group_release(self->ordered[site]);
        self->ordered[site] = NULL;
    }
    POKE(self->doing, NULL);
    return 0;
}
