/* A batch function against the same work for one named job at a time. */
#include "log.h"
#include "pools.h"

#define APPEND_NS (300 * MS)
#define GAP_NS (300 * US) /* between lone jobs: long enough for the workers to fall asleep */

enum {
    DEFAULT_MAX_BATCH = 64,
    LOG_CAPACITY = 128, /* a full batch can gather, and a backlog of single appends is soon over */
    LONE_JOBS = 500
};

static int append_many(rp_ctx *ctx, void *const *sequences, int *results, size_t count)
{
    (void)ctx, (void)results;
    struct log_record records[DEFAULT_MAX_BATCH];
    for (size_t i = 0; i < count; i++)
        records[i] = (struct log_record){.sequence = (uint32_t)(uintptr_t)sequences[i]};
    log_append(records, count);
    return 0;
}

static int append_one(rp_ctx *ctx, void *sequence)
{
    return append_many(ctx, &sequence, NULL, 1);
}

static double append_rate(rp_definition definition)
{
    log_open();
    rp_pool *pool = make_pool((rp_config){.workers = 1, .capacity = LOG_CAPACITY});
    check(rp_register(pool, "append", &definition));
    int64_t begin = now_ns();
    uint32_t count = 0;
    for (; now_ns() < begin + APPEND_NS; count++)
        check(rp_submit_named(pool, "append", (void *)(uintptr_t)count));
    finish_pool(pool, count);
    int64_t took = now_ns() - begin;
    log_close(&count, 1);
    return (double)count * MS / (double)took;
}

CASE(append)
{
    title("appending 64 bytes, with fdatasync");
    report("one for each job", append_rate((rp_definition){.fn = append_one}), "k jobs/s");
    report("in batches of up to 64", append_rate((rp_definition){.batch = append_many}), "k jobs/s");
}

static _Atomic int64_t started;

static int start_one(rp_ctx *ctx, void *sample)
{
    (void)ctx;
    *(int64_t *)sample += now_ns();
    started++;
    return 0;
}

static int start_many(rp_ctx *ctx, void *const *samples, int *results, size_t count)
{
    (void)results;
    require(count == 1, "a lone job is a batch of one");
    return start_one(ctx, samples[0]);
}

/* The two kinds take turns, so both meet the machine in the same state. */
CASE(lone)
{
    title("a lone job, from submit to start");
    static const char *const names[] = {"named", "batched"};
    static int64_t samples[2][LONE_JOBS];
    rp_pool *pool = make_pool((rp_config){.workers = 2});
    check(rp_register(pool, names[0], &(rp_definition){.fn = start_one}));
    check(rp_register(pool, names[1], &(rp_definition){.batch = start_many}));
    for (int i = 0; i < 2 * LONE_JOBS; i++) {
        int64_t *sample = &samples[i % 2][i / 2];
        *sample = -now_ns();
        check(rp_submit_named(pool, names[i % 2], sample));
        sleep_ns(GAP_NS);
        await_count(&started, i + 1);
    }
    finish_pool(pool, started);
    for (int kind = 0; kind < 2; kind++)
        report_percentiles(names[kind], samples[kind], LONE_JOBS);
}
