#include "consumer.h"

#include "handler.h"

#include <err.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

enum {
    RENEWALS_PER_LEASE = 4, /* so that a lease outlasts a renewal or two that come late */
    LONGEST_WAIT_MS = 200,  /* a blocking read cannot be interrupted, so this is how late a drain can start */
    MAX_BACKOFF_FACTOR = 64, /* times the first backoff */
    MAX_ACKNOWLEDGED = 256,  /* ids in one XACK: the round trip is then a small part of the cost */
    ID_BYTES = 42,           /* two 64-bit numbers, a dash and the terminator */
    NS_PER_MS = 1000000
};

/* A message from when it is read until it has been acknowledged or left pending. */
struct delivery {
    redisReply *entry; /* [id, [field, value, ...]]; `message` points into it */
    struct message message;
    long long times_delivered; /* by the broker's count, this time included */
    char failure[256];         /* why it is to be a dead letter, or empty */
    LIST_ENTRY(delivery) link;
};

static struct settings settings;
static rp_pool *pool;
static rp_pool *acknowledger; /* has a thread of its own, since commands can hold every worker for long */
static struct broker reader;  /* the main thread's */
static int room_fd;           /* readable after a delivery has ended */
static atomic_ulong handled, dead, left_pending;
static atomic_bool broken; /* the command cannot be started, so no more messages are taken */

static pthread_mutex_t writer_lock = PTHREAD_MUTEX_INITIALIZER;
static struct broker writer; /* for whatever ends a delivery, from any thread */

static pthread_mutex_t held_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, delivery) held;
static long held_count;

/* ---- Ending a delivery ---- */

/* Adds the message's own fields to the dead-letter stream, followed by where it was and why it failed. */
static bool add_dead_letter(const redisReply *entry, const char *reason)
{
    const redisReply *fields = entry->element[1];
    const char *before[] = {"XADD", settings.dead_stream, "*"};
    const char *after[] = {"failed-id", entry->element[0]->str, "failed-reason", reason};
    size_t first = sizeof before / sizeof *before, last = first + fields->elements;
    size_t count = last + sizeof after / sizeof *after;
    const char **words = calloc(count, sizeof *words);
    size_t *sizes = calloc(count, sizeof *sizes);
    for (size_t i = 0; words && sizes && i < count; i++) {
        const redisReply *field = i >= first && i < last ? fields->element[i - first] : NULL;
        words[i] = field ? field->str : i < first ? before[i] : after[i - last];
        sizes[i] = field ? field->len : strlen(words[i]);
    }
    bool added = words && sizes && broker_succeeded(broker_command_words(&writer, count, words, sizes));
    free(words);
    free(sizes);
    return added;
}

/* A batch function. Dead letters are written first, so a crash in between repeats a message instead of losing
 * it. For the same reason the XACK goes only on the connection that took them: a broker that has restarted
 * may have lost them. */
static int tell_broker(rp_ctx *ctx, void *const *deliveries, int *results, size_t count)
{
    (void)ctx;
    const char *words[3 + MAX_ACKNOWLEDGED] = {"XACK", writer.stream, writer.group};
    size_t first = 3, last = first;
    pthread_mutex_lock(&writer_lock);
    bool told = broker_connect(&writer);
    for (size_t i = 0; told && i < count; i++) {
        const struct delivery *delivery = deliveries[i];
        if (delivery->failure[0] && !add_dead_letter(delivery->entry, delivery->failure))
            results[i] = -EIO;
        else
            words[last++] = delivery->message.id;
        told = writer.connection != NULL;
    }
    if (told && last > first)
        told = broker_succeeded(broker_command_words(&writer, last, words, NULL));
    pthread_mutex_unlock(&writer_lock);
    return told ? 0 : -EIO;
}

/* Takes this delivery off the broker's count, so that it brings the message no nearer to a dead letter. */
static void leave_pending(const struct delivery *delivery, const char *reason)
{
    pthread_mutex_lock(&writer_lock);
    freeReplyObject(broker_command(&writer, "XCLAIM %s %s %s 0 %s RETRYCOUNT %lld JUSTID", writer.stream,
                                   writer.group, settings.name, delivery->message.id,
                                   delivery->times_delivered - 1));
    pthread_mutex_unlock(&writer_lock);
    left_pending++;
    warnx("%s stays pending: %s", delivery->message.id, reason);
}

static void release(struct delivery *delivery)
{
    pthread_mutex_lock(&held_lock);
    LIST_REMOVE(delivery, link);
    held_count--;
    pthread_mutex_unlock(&held_lock);
    freeReplyObject(delivery->entry);
    free(delivery);
    eventfd_write(room_fd, 1);
}

/* Each pool has room for every held delivery, so a refusal means that memory has run out. */
static void submit(rp_pool *to, const rp_job *job)
{
    if (rp_submit_job(to, job, RP_NO_WAIT) != RP_OK) {
        leave_pending(job->arg, "out of memory");
        release(job->arg);
    }
}

/* If the broker could not be told, the message stays pending and is delivered again. */
static void acknowledged(void *arg, const rp_outcome *outcome)
{
    struct delivery *delivery = arg;
    bool told = outcome->end == RP_END_SUCCEEDED;
    atomic_fetch_add(!told ? &left_pending : delivery->failure[0] ? &dead : &handled, 1);
    if (!told)
        warnx("%s stays pending: the broker could not be told", delivery->message.id);
    else if (delivery->failure[0])
        warnx("%s is a dead letter: %s", delivery->message.id, delivery->failure);
    release(delivery);
}

/* The delivery stays held until the broker has answered, so its lease is renewed and its room stays taken. */
static void acknowledge(struct delivery *delivery, const char *failure)
{
    snprintf(delivery->failure, sizeof delivery->failure, "%s", failure ? failure : "");
    submit(acknowledger, &(rp_job){.name = "acknowledge", .arg = delivery});
}

static bool always(void *user, const rp_outcome *attempt)
{
    (void)user, (void)attempt;
    return true;
}

/* There is a second attempt because the connection may have been to a broker that has since restarted. */
static bool start_acknowledger(void)
{
    rp_config config = {.name = "acknowledger",
                        .workers = 1,
                        .capacity = settings.capacity,
                        .retry = &(rp_retry){.max_attempts = 2, .should_retry = always}};
    rp_definition definition = {
        .batch = tell_broker, .max_batch = MAX_ACKNOWLEDGED, .done = acknowledged, .idempotent = true};
    return rp_pool_create(&acknowledger, &config) == RP_OK &&
           rp_register(acknowledger, "acknowledge", &definition) == RP_OK;
}

/* The message is not to blame if the command could not start, or if the end of a drain cut its attempts
 * short. */
static bool is_hopeless(const rp_outcome *outcome)
{
    if (outcome->result < 0 && outcome->result != RP_ETIMEDOUT)
        return false;
    return !handler_is_transient(NULL, outcome) || outcome->attempts >= settings.attempts;
}

static void ended(void *arg, const rp_outcome *outcome)
{
    struct delivery *delivery = arg;
    const char *reason = outcome->message ? outcome->message : rp_strerror(outcome->result);
    if (outcome->end == RP_END_SUCCEEDED) {
        acknowledge(delivery, NULL);
    } else if (is_hopeless(outcome)) {
        acknowledge(delivery, reason);
    } else {
        if (handler_is_broken(outcome->result) && !atomic_exchange(&broken, true))
            warnx("stopping, because %s cannot be started: %s", settings.command[0], reason);
        leave_pending(delivery, reason);
        release(delivery);
    }
}

/* ---- Starting a delivery ---- */

static int run(rp_ctx *ctx, void *arg)
{
    const struct delivery *delivery = arg;
    return handle(ctx, settings.command, &delivery->message);
}

static const redisReply *find_field(const redisReply *entry, const char *name)
{
    const redisReply *fields = entry->element[1];
    for (size_t i = 0; i + 1 < fields->elements; i += 2)
        if (fields->element[i]->len == strlen(name) && strcmp(fields->element[i]->str, name) == 0)
            return fields->element[i + 1];
    return NULL;
}

/* Takes the entry out of its reply and submits it, or makes it a dead letter. */
static void deliver(redisReply **slot, long long times_delivered)
{
    redisReply *entry = *slot;
    const redisReply *key = find_field(entry, "key"), *body = find_field(entry, "body");
    struct delivery *delivery = malloc(sizeof *delivery);
    if (!delivery) {
        left_pending++;
        return;
    }
    *slot = NULL;
    *delivery = (struct delivery){.entry = entry,
                                  .message = {entry->element[0]->str, key ? key->str : "",
                                              body ? body->str : NULL, body ? body->len : 0},
                                  .times_delivered = times_delivered};
    pthread_mutex_lock(&held_lock);
    LIST_INSERT_HEAD(&held, delivery, link);
    held_count++;
    pthread_mutex_unlock(&held_lock);

    rp_job job = {.fn = run,
                  .arg = delivery,
                  .done = ended,
                  .key = key && key->len ? key->str : NULL,
                  .timeout_ns = (int64_t)settings.timeout_ms * NS_PER_MS,
                  .idempotent = true};
    if (!body)
        acknowledge(delivery, "it has no body field");
    else if (key && (key->len > RP_MAX_KEY_BYTES || strlen(key->str) != key->len))
        acknowledge(delivery, "its key is too long or holds a zero byte");
    else if (times_delivered > settings.deliveries)
        acknowledge(delivery, "it was delivered too often and never acknowledged");
    else
        submit(pool, &job);
}

/* A job's slot is free before its `done` runs, so each pool has at least this much room. */
static long room(void)
{
    pthread_mutex_lock(&held_lock);
    long free_slots = settings.capacity - held_count;
    pthread_mutex_unlock(&held_lock);
    return free_slots;
}

/* ---- The main thread's commands. Each returns false if the broker did not answer. ---- */

static bool read_new(long count, int wait_ms)
{
    redisReply *reply = broker_command(&reader, "XREADGROUP GROUP %s %s COUNT %ld BLOCK %d STREAMS %s >",
                                       reader.group, settings.name, count, wait_ms, reader.stream);
    if (reply && reply->elements > 0) {
        const redisReply *entries = reply->element[0]->element[1];
        for (size_t i = 0; i < entries->elements; i++)
            deliver(&entries->element[i], 1);
    }
    return broker_succeeded(reply);
}

/* XCLAIM checks the lease again, so of several peers that saw the same message only one gets it. */
static bool claim_abandoned(long count, bool *found_all)
{
    redisReply *pending = broker_command(&reader, "XPENDING %s %s IDLE %ld - + %ld", reader.stream,
                                         reader.group, settings.lease_ms, count);
    bool answered = pending != NULL;
    *found_all = !pending || pending->elements < (size_t)count;
    for (size_t i = 0; answered && i < pending->elements; i++) {
        redisReply *const *row = pending->element[i]->element; /* id, consumer, idle time, deliveries */
        redisReply *claimed = broker_command(&reader, "XCLAIM %s %s %s %ld %s", reader.stream, reader.group,
                                             settings.name, settings.lease_ms, row[0]->str);
        /* The reply is empty if a peer was quicker, or if the entry has been deleted. */
        if (claimed && claimed->elements > 0 && claimed->element[0]->elements > 0)
            deliver(&claimed->element[0], row[3]->integer + 1);
        answered = broker_succeeded(claimed);
    }
    freeReplyObject(pending);
    return answered;
}

/* Claiming with JUSTID resets a message's idle time and does not count as a delivery. The ids are copied, so
 * that no worker waits for the lock while the broker answers. */
static bool renew_leases(void)
{
    const char *before[] = {"XCLAIM", reader.stream, reader.group, settings.name, "0"};
    size_t first = sizeof before / sizeof *before, count = 0;
    const char **words = calloc(first + settings.capacity + 1, sizeof *words);
    char(*ids)[ID_BYTES] = calloc(settings.capacity, sizeof *ids);
    bool answered = false;
    if (words && ids) {
        memcpy(words, before, sizeof before);
        pthread_mutex_lock(&held_lock);
        for (struct delivery *each = LIST_FIRST(&held); each; each = LIST_NEXT(each, link), count++)
            words[first + count] = strncat(ids[count], each->message.id, ID_BYTES - 1);
        pthread_mutex_unlock(&held_lock);
        words[first + count] = "JUSTID";
        answered =
            count == 0 || broker_succeeded(broker_command_words(&reader, first + count + 1, words, NULL));
    }
    free(words);
    free(ids);
    return answered;
}

/* ---- The main thread's loops ---- */

static int step_ms(void)
{
    long period = settings.lease_ms / RENEWALS_PER_LEASE;
    return period < LONGEST_WAIT_MS ? (int)period : LONGEST_WAIT_MS;
}

static bool renew_if_due(void)
{
    static rp_deadline next;
    if (rp_remaining_ms(next) > 0)
        return true;
    bool answered = renew_leases();
    if (answered)
        next = rp_in_ms(settings.lease_ms / RENEWALS_PER_LEASE);
    return answered;
}

/* A broker that has room for only one more client would deliver messages that nobody can acknowledge. */
static bool can_acknowledge(void)
{
    pthread_mutex_lock(&writer_lock);
    bool connected = broker_connect(&writer);
    pthread_mutex_unlock(&writer_lock);
    return connected;
}

/* Does one thing that is due, or waits a short while. Abandoned messages are older, so they go first. */
static bool step(rp_deadline *next_claim)
{
    if (!renew_if_due())
        return false;
    long count = room();
    if (count == 0) {
        eventfd_t endings;
        if (poll(&(struct pollfd){.fd = room_fd, .events = POLLIN}, 1, step_ms()) > 0)
            eventfd_read(room_fd, &endings);
        return true;
    }
    if (!can_acknowledge())
        return false;
    if (rp_remaining_ms(*next_claim) > 0)
        return read_new(count, step_ms());
    bool found_all, answered = claim_abandoned(count, &found_all);
    if (found_all)
        *next_claim = rp_in_ms(settings.lease_ms / RENEWALS_PER_LEASE);
    return answered;
}

/* Lets the accepted jobs finish, with their leases kept alive. Returns false if it had to cancel some. */
static bool drain(void)
{
    warnx("draining %ld messages", settings.capacity - room());
    rp_deadline limit = rp_in_ms(settings.drain_ms);
    while (rp_remaining_ms(limit) > step_ms() && rp_pool_wait(pool, rp_in_ms(step_ms())) != RP_OK)
        renew_if_due();
    return rp_pool_wait(pool, limit) == RP_OK;
}

int consume(const struct settings *wanted, const volatile sig_atomic_t *stop)
{
    settings = *wanted;
    reader = writer = settings.broker;
    if (!broker_connect(&reader) && reader.refused)
        return 2;
    rp_retry retry = {.max_attempts = settings.attempts,
                      .delay_ns = (int64_t)settings.backoff_ms * NS_PER_MS,
                      .max_delay_ns = (int64_t)settings.backoff_ms * NS_PER_MS * MAX_BACKOFF_FACTOR,
                      .jitter = true,
                      .should_retry = handler_is_transient};
    rp_config config = {.name = "streamworker",
                        .workers = settings.workers,
                        .capacity = settings.capacity,
                        .capacity_counts_running = true,
                        .retry = &retry};
    room_fd = eventfd(0, EFD_CLOEXEC);
    if (room_fd < 0 || rp_pool_create(&pool, &config) != RP_OK || !start_acknowledger())
        errx(2, "out of memory, threads or descriptors");
    warnx("consuming %s as %s", reader.stream, settings.name);

    for (rp_deadline next_claim = {0}; !*stop && !broken;) {
        if (!step(&next_claim)) {
            poll(NULL, 0, BROKER_RETRY_MS);
            /* An outage lets every lease run out, so live peers get time to renew theirs. */
            next_claim = rp_in_ms(settings.lease_ms);
        }
    }
    bool drained = drain();
    rp_pool_cancel(pool);
    rp_pool_destroy(pool);
    while (rp_pool_wait(acknowledger, rp_in_ms(step_ms())) != RP_OK)
        renew_if_due();
    rp_pool_destroy(acknowledger);
    broker_disconnect(&reader);
    broker_disconnect(&writer);
    close(room_fd);
    warnx("handled %lu, dead %lu, left %lu", (unsigned long)handled, (unsigned long)dead,
          (unsigned long)left_pending);
    return broken ? 2 : drained ? 0 : 1;
}
