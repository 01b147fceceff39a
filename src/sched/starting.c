#include "sched/starting.h"

bool rp_starting_one_of_many(struct runner *runner, struct record *record)
{
    struct long_record *more = long_of(record);
    struct counters *counters = accounts_of(runner).counters;
    bool is_retry = record->attempts > 0 && !more->between_beats;
    if (is_retry && has_passed(more->last_start))
        return false;
    if (record->attempts > 0)
        free(more->last_message);
    if (is_retry || record->attempts == 0)
        counter_add(is_retry ? &counters->retries : &counters->started, 1);
    if (is_retry)
        return true;
    record->attempts = 0;
    more->between_beats = false;
    bool has_limit = (record->options & JOB_RETRIES) && more->retry.max_elapsed_ns;
    more->last_start = has_limit ? time_after(rp_sys_now(), more->retry.max_elapsed_ns) : NEVER;
    return true;
}

void rp_starting_observe(struct runner *runner, const struct record *record)
{
    rp_ctx *ctx = &runner->ctx;
    struct histograms *histograms = taker_histograms(&runner->taker);
    if (histograms)
        histogram_add(&histograms->waited, MAX(ctx->started_at - record->due, 0));
    ctx->in_callback = true;
    observe(ctx, record, RP_EVENT_START, 0);
    ctx->in_callback = false;
    ctx->touched = true;
}

struct record *rp_starting_describe(struct runner *runner)
{
    struct record *record = (struct record *)(uintptr_t)runner->ctx.record;
    if (record != &rp_no_record)
        return record;
    record = lane_describe(&runner->taker, (rp_job_fn)(uintptr_t)load_relaxed(&runner->status->fn),
                           (void *)(uintptr_t)load_relaxed(&runner->status->arg));
    record->attempts = 1;
    runner->ctx.record = record;
    return record;
}
