#include "sched/batch.h"

#include "lane/bound.h"
#include "sched/slice.h"
#include "sched/starting.h"

#include <string.h>

/* One call. Each array has room for `most` jobs. */
struct batch_call {
    struct entry *entry;
    size_t count, most;
    struct record **jobs;
    void **args;
    int *results;
    int64_t started_at;
};

/* Makes a job of the batch the runner's current one. */
static void turn_to(struct runner *runner, const struct batch_call *call, const struct record *record)
{
    rp_ctx *ctx = &runner->ctx;
    ctx->record = record;
    if (call->started_at) {
        ctx->started_at = call->started_at;
        ctx->waited_ns = MAX(call->started_at - record->waiting_since, 0);
    }
}

ALWAYS_INLINE void add(struct batch_call *call, struct record *record)
{
    record->attempts++;
    call->jobs[call->count] = record;
    call->args[call->count] = record->arg;
    call->results[call->count++] = 0;
}

/* Adds up to `most` jobs from the circle. One that has turned out to be too late must not wait for the call.
 */
static void add_taken(struct runner *runner, struct batch_call *call, struct link **taken, size_t most)
{
    struct taker *taker = &runner->taker;
    for (struct link *link; most > 0 && (link = *taken); most--) {
        circle_remove(taken, link);
        struct record *record = lane_open_job(taker, job_in_record(record_linked_by(link)), false);
        if (record && may_start(runner, record))
            add(call, record);
        else if (record)
            rp_lane_put_back_dead(taker, record);
    }
}

static void gather(struct runner *runner, struct batch_call *call, taken_job job, struct record *first)
{
    struct taker *taker = &runner->taker;
    size_t most = runner->slice.has_token ? 1 + rp_slice_take_more(runner, call->most - 1) : call->most;
    struct link *taken = rp_lane_take_batch(taker, call->entry, runner->own, most - 1);
    struct lane *lane = &runner->ctx.member->lane;
    bool was_starved = lane_is_limited(lane) && !lane_has_work(lane);
    add_taken(runner, call, &taken, rp_lane_count_older(taker, job, taken));
    add(call, first);
    /* A key with several places offers them one at a time, each as the job before it is taken. */
    bool has_places = lane_shape(lane)->key_limit > 1;
    for (size_t seen = 0;;) {
        add_taken(runner, call, &taken, SIZE_MAX);
        bool has_keyed = false;
        for (; has_places && seen < call->count; seen++)
            has_keyed |= (call->jobs[seen]->options & JOB_KEYED) != 0;
        if (!has_keyed)
            break;
        taken = rp_lane_take_batch(taker, call->entry, runner->own, most - call->count);
    }
    lane_end_gathering(taker);
    /* Otherwise a low limit would shrink the batches, and those would lower the limit again. */
    if (was_starved)
        lane_note_unfilled(lane, most - call->count);
    if (runner->slice.has_token) {
        runner->slice.has_token = false;
        rp_slice_refund(runner, most - call->count);
    }
    lane_reopen_job(taker, call->jobs[0]);
    runner_prepare_to_work(runner);
}

static int call_function(rp_ctx *ctx, void *arg)
{
    const struct batch_call *call = arg;
    return call->entry->definition.batch(ctx, call->args, call->results, call->count);
}

/* The function has a context of its own, so that it has no job's options, and a panic comes back here.
 * Returns what a job with no result of its own gets. */
static int call_in_context(struct runner *runner, struct batch_call *call, char **message)
{
    const struct record all = {
        .options = JOB_HAS_LINKS, .attempts = call->jobs[0]->attempts, .entry = call->entry};
    rp_ctx ctx;
    rp_ctx_open(&ctx, runner->sched, runner->ctx.member);
    ctx.record = &all;
    ctx.published = runner->status;
    ctx.halt_at = runner->ctx.halt_at;
    ctx.deque_hint = runner->ctx.deque_hint;
    int result;
    if (!rp_ctx_try(&ctx, call_function, call, &result))
        result = RP_EPANIC;
    if (result == RP_EPANIC)
        memset(call->results, 0, call->count * sizeof *call->results);
    *message = rp_ctx_end_attempt(&ctx);
    ctx_close(&ctx);
    return result;
}

ALWAYS_INLINE void show(struct runner *runner, const struct batch_call *call, size_t index)
{
    const struct record *record = call->jobs[index];
    status_detail(runner->status, record, call->started_at, call->count - index - 1);
    status_begin(runner->status, record->fn, record->arg);
}

static void run(struct runner *runner, struct batch_call *call)
{
    rp_ctx *ctx = &runner->ctx;
    ctx->batch = (struct batch){call->jobs + 1, call->jobs + call->count};
    show(runner, call, 0);
    for (size_t i = 0; call->started_at && i < call->count; i++) {
        turn_to(runner, call, call->jobs[i]);
        rp_starting_observe(runner, call->jobs[i]);
    }
    ctx->record = call->jobs[0];
    char *message;
    int shared = call_in_context(runner, call, &message);
    int64_t ran_ns = call->started_at ? rp_sys_now() - call->started_at : 0;
    rp_ctx_end_attempt(ctx);
    for (size_t i = 0; i < call->count; i++) {
        struct record *record = call->jobs[i];
        int result = call->results[i] ? call->results[i] : shared;
        ctx->batch.next = call->jobs + i + 1;
        if (i > 0)
            show(runner, call, i);
        turn_to(runner, call, record);
        ctx->ran_ns = ran_ns;
        lane_reopen_job(&runner->taker, record);
        runner_prepare_to_work(runner);
        rp_ending_after_attempt(runner, record, result, result != 0 && message ? strdup(message) : NULL);
    }
    ctx->batch = (struct batch){0};
    free(message);
}

void rp_batch_run(struct runner *runner, taken_job job, struct record *first)
{
    struct record *jobs[DEFAULT_MAX_BATCH], *kept = rp_taker_keep(&runner->taker, first);
    void *args[DEFAULT_MAX_BATCH], *memory = NULL;
    int results[DEFAULT_MAX_BATCH];
    struct batch_call call = {first->entry, 0, 1, jobs, args, results, 0};
    /* Without memory the batch is smaller. */
    if (kept)
        call.most = MIN(call.entry->definition.max_batch, MAX(runner->most - runner_attempts(runner), 1));
    if (call.most > DEFAULT_MAX_BATCH && (memory = malloc(call.most * (2 * sizeof(void *) + sizeof(int))))) {
        call.jobs = memory;
        call.args = (void **)(call.jobs + call.most);
        call.results = (int *)(call.args + call.most);
    } else {
        call.most = MIN(call.most, DEFAULT_MAX_BATCH);
    }
    gather(runner, &call, job, kept ? kept : first);
    call.started_at = lane_shape(&runner->ctx.member->lane)->keeps_time ? rp_sys_now() : 0;
    run(runner, &call);
    free(memory);
}
