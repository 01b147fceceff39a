#include "family/ctx.h"

#include "family/members.h"
#include "sys/pollfd.h"

#include <stdlib.h>
#include <string.h>

/* Watches on everything that can cancel an attempt. */
struct attempt_watch {
    struct record_watch record;
    struct watch pool;
};

struct alarm {
    int fd;
    struct attempt_watch watch;
};

const struct record rp_no_record = {.attempts = 1};
word rp_tags_are_used;

void rp_ctx_open(rp_ctx *ctx, struct sched *sched, struct member *member)
{
    const rp_ctx *within = ctx_innermost();
    memset(ctx, 0, offsetof(rp_ctx, on_panic));
    ctx->outer = ctx_innermost();
    while (within && within->sched != sched)
        within = within->outer;
    ctx->times_out = ctx->halt_at = NEVER;
    ctx->sched = sched;
    ctx->member = member;
    ctx->record = &rp_no_record;
    ctx->worker = within ? within->worker : NO_WORKER;
    ctx->local = within ? within->local : NULL;
    if (ctx->outer)
        store_relaxed(&ctx->outer->innermost_on, 0);
    store_relaxed(&ctx->innermost_on, thread_key());
    rp_sys_local_set(ctx);
}

bool rp_ctx_try(rp_ctx *ctx, rp_job_fn fn, void *arg, int *result)
{
    if (setjmp(ctx->on_panic))
        return false;
    *result = fn(ctx, arg);
    return true;
}

/* It recurses only for a helper's own outer contexts, which are few. */
bool rp_ctx_any(rp_ctx *ctx, bool (*test)(rp_ctx *ctx, void *arg), void *arg)
{
    /* A thread that waits in a split steals only below it, so the owners lead back to its outer contexts. */
    for (; ctx; ctx = ctx->owner ? ctx->owner : ctx->outer)
        if (test(ctx, arg) || (ctx->helper && rp_ctx_any(ctx->outer, test, arg)))
            return true;
    return false;
}

static const rp_ctx *root_of_split(const rp_ctx *ctx)
{
    while (ctx->owner)
        ctx = ctx->owner;
    return ctx;
}

/* The calling thread's innermost context in the same split as `given`, or NULL. */
static rp_ctx *own_in_split(const rp_ctx *given)
{
    const rp_ctx *root = root_of_split(given);
    rp_ctx *own = ctx_innermost();
    while (own && root_of_split(own) != root)
        own = own->outer;
    return own;
}

static bool is_same(rp_ctx *ctx, void *other)
{
    return ctx == other;
}

rp_ctx *rp_ctx_innermost_within(const rp_ctx *given)
{
    rp_ctx *innermost = ctx_innermost(), *outer = (rp_ctx *)(uintptr_t)given;
    return rp_ctx_any(innermost, is_same, outer) ? innermost : outer;
}

/* A thread has no context in the split if it helps with a loop that the split runs on another pool. */
rp_ctx *rp_ctx_find_own(const rp_ctx *given)
{
    rp_ctx *own = own_in_split(given);
    return own ? own : rp_ctx_innermost_within(given);
}

static void watch_attempt(const rp_ctx *ctx, struct attempt_watch *watch, void (*fire)(void *arg), void *arg)
{
    record_watch(ctx->record, &watch->record, fire, arg);
    rp_token_watch(ctx->member->token, &watch->pool, fire, arg);
}

static void unwatch_attempt(const rp_ctx *ctx, struct attempt_watch *watch)
{
    record_unwatch(ctx->record, &watch->record);
    rp_token_unwatch(ctx->member->token, &watch->pool);
}

char *rp_ctx_end_attempt(rp_ctx *ctx)
{
    if (ctx->alarm) {
        unwatch_attempt(ctx, &ctx->alarm->watch);
        rp_sys_close(ctx->alarm->fd);
        free(ctx->alarm);
    }
    char *message = ctx->message;
    ctx->touched = false;
    ctx->status = RP_OK;
    ctx->message = NULL;
    ctx->alarm = NULL;
    ctx->times_out = NEVER;
    return message;
}

/* It reads only what is fixed for the attempt, so any thread may call it. */
static int look_up_status(const rp_ctx *ctx)
{
    if (has_passed(ctx->halt_at))
        rp_family_halt(ctx->member);
    int status = record_status(ctx->record);
    if (status == RP_OK)
        status = token_status(ctx->member->token);
    if (status == RP_OK && has_passed(ctx->times_out))
        status = RP_ETIMEDOUT;
    /* The job is about to give up. If that is the doing of the pool's token, the next must not start. */
    if (status != RP_OK)
        rp_family_heed_token(ctx->member);
    return status;
}

int rp_ctx_status(const rp_ctx *ctx)
{
    rp_ctx *own = likely(ctx_is_innermost(ctx)) ? (rp_ctx *)(uintptr_t)ctx : own_in_split(ctx);
    if (own && own->status != RP_OK)
        return own->status;
    int status = look_up_status(ctx);
    if (own && status != RP_OK) {
        own->status = status;
        own->touched = true;
    }
    return status;
}

static int64_t earliest_deadline(const rp_ctx *ctx)
{
    int64_t own = MIN(record_deadline(ctx->record), ctx->times_out);
    int64_t pools = MIN(ctx->member->token->deadline, ctx->halt_at);
    return MIN(own, pools);
}

rp_deadline rp_ctx_deadline(const rp_ctx *ctx)
{
    int64_t deadline = earliest_deadline(ctx);
    return deadline == NEVER ? RP_FOREVER : (rp_deadline){deadline};
}

static void wake_sleeper(void *event)
{
    rp_eventcount_notify(event);
}

static bool is_cancelled(void *ctx)
{
    return rp_ctx_status(ctx) != RP_OK;
}

int rp_ctx_sleep(rp_ctx *ctx, rp_deadline until)
{
    struct eventcount bed = {0};
    struct attempt_watch watch;
    watch_attempt(ctx, &watch, wake_sleeper, &bed);
    rp_eventcount_await(&bed, is_cancelled, ctx, MIN(time_of(until), earliest_deadline(ctx)));
    unwatch_attempt(ctx, &watch);
    return rp_ctx_status(ctx);
}

static void ring_alarm(void *arg)
{
    const struct alarm *alarm = arg;
    rp_sys_alarm_set(alarm->fd, 0);
}

int rp_ctx_fd(rp_ctx *ctx)
{
    ctx = ctx_own(ctx);
    if (ctx->alarm)
        return ctx->alarm->fd;
    struct alarm *alarm = malloc(sizeof *alarm);
    if (!alarm || (alarm->fd = rp_sys_alarm_open()) < 0) {
        free(alarm);
        return RP_ENOMEM;
    }
    ctx->alarm = alarm;
    ctx->touched = true;
    int64_t deadline = earliest_deadline(ctx);
    if (deadline != NEVER)
        rp_sys_alarm_set(alarm->fd, deadline);
    watch_attempt(ctx, &alarm->watch, ring_alarm, alarm);
    if (is_cancelled(ctx))
        ring_alarm(alarm);
    return alarm->fd;
}

rp_ctx *rp_ctx_current(void)
{
    rp_ctx *ctx = ctx_innermost();
    while (ctx && (ctx->in_callback || !ctx->member))
        ctx = ctx->outer;
    return ctx;
}

uint64_t rp_ctx_tag(const rp_ctx *ctx)
{
    return ctx->record == &rp_no_record ? ctx->tag : record_tag(ctx->record);
}

unsigned rp_ctx_attempt(const rp_ctx *ctx)
{
    return ctx->record->attempts;
}

int rp_ctx_worker(const rp_ctx *ctx)
{
    return ctx_own(ctx)->worker;
}

void *rp_ctx_local(const rp_ctx *ctx)
{
    return ctx_own(ctx)->local;
}

void *rp_ctx_data(const rp_ctx *ctx)
{
    const struct entry *entry = record_entry(ctx->record);
    return entry ? entry->definition.data : NULL;
}

rp_pool *rp_ctx_pool(const rp_ctx *ctx)
{
    return (rp_pool *)(void *)ctx->member; /* A pool begins with its member. */
}

rp_group *rp_ctx_group(const rp_ctx *ctx)
{
    return record_group(ctx->record);
}

rp_token *rp_ctx_token(const rp_ctx *ctx)
{
    return record_token(ctx->record);
}

void rp_ctx_note(rp_ctx *ctx, const char *text)
{
    if (ctx->published)
        rp_status_note(ctx->published, text);
}

void rp_ctx_set_message(rp_ctx *ctx, char *message)
{
    free(ctx->message);
    ctx->message = message;
    ctx->touched = true;
}

void rp_ctx_unstash_message(rp_ctx *ctx, const struct stash *stash, bool wins)
{
    ctx->stash = stash->outer;
    if (!wins)
        free(stash->message);
    else if (stash->message || ctx->message)
        rp_ctx_set_message(ctx, stash->message);
}

int rp_ctx_fail(rp_ctx *ctx, int result, const char *message)
{
    rp_ctx_set_message(ctx_own(ctx), message ? strdup(message) : NULL);
    return result;
}
