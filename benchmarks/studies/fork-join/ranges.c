/* What a loop's ranges cost, how they are shared out, and how soon a thread looks up from them. */
#include "pools.h"

#include <stdatomic.h>

enum {
    ROUNDS = 5
};

static int do_no_work(rp_ctx *ctx, void *arg, size_t begin, size_t end)
{
    (void)ctx, (void)arg;
    require(begin < end, "no range is empty");
    return 0;
}

CASE(empty_ranges)
{
    enum {
        RANGES = 1000000
    };
    title("a million empty ranges, with a grain of 1");
    rp_pool *pool = make_pool((rp_config){.workers = usable_cpus() > 1 ? usable_cpus() - 1 : 1});
    int64_t begin = now_ns();
    for (int round = 0; round < ROUNDS; round++)
        check(rp_parallel_for(pool, RANGES, 1, do_no_work, NULL));
    report("time for each range", (double)(now_ns() - begin) / ROUNDS / RANGES, "ns");
    finish_pool(pool, 0);
}

/* The slow indexes sleep, so that the figures need no more CPUs than the machine has. */
static struct {
    size_t from, to;
    _Atomic int64_t covered;
} slow;

static int sleep_in_slow_indexes(rp_ctx *ctx, void *arg, size_t begin, size_t end)
{
    (void)ctx, (void)arg;
    for (size_t i = begin > slow.from ? begin : slow.from; i < end && i < slow.to; i++) {
        sleep_ns(MS);
        slow.covered++;
    }
    return 0;
}

static void make_slow(size_t from, size_t to)
{
    slow.from = from;
    slow.to = to;
    slow.covered = 0;
}

CASE(slow_neighbours)
{
    enum {
        THREADS = 4,
        INDEXES = 100000,
        SLOW = 50,
        FIRST_SLOW = 12345
    };
    title("%d neighbours of 1 ms among %d empty indexes, grain 1, %d threads", SLOW, INDEXES, THREADS);
    rp_pool *pool = make_pool((rp_config){.workers = THREADS - 1});
    make_slow(FIRST_SLOW, FIRST_SLOW + SLOW);
    int64_t begin = now_ns();
    sleep_in_slow_indexes(NULL, NULL, 0, INDEXES);
    int64_t middle = now_ns();
    check(rp_parallel_for(pool, INDEXES, 1, sleep_in_slow_indexes, NULL));
    report("speed-up", (double)(middle - begin) / (double)(now_ns() - middle), "x");
    require(slow.covered == SLOW + SLOW, "each slow index ran once in each loop");
    finish_pool(pool, 0);
}

enum {
    LONG_LOOP = 30000,
    TIMEOUT_NS = 10 * MS
};

static int loop_until_stopped(rp_ctx *ctx, void *lateness_ns)
{
    int result = rp_parallel_for(rp_ctx_pool(ctx), LONG_LOOP, 0, sleep_in_slow_indexes, NULL);
    require(result == rp_ctx_status(ctx) && result != RP_OK, "the loop gives its job's status");
    if (lateness_ns)
        *(int64_t *)lateness_ns = now_ns() - rp_ctx_deadline(ctx).ns;
    return 0;
}

static int note_start(rp_ctx *ctx, void *started_at)
{
    (void)ctx;
    *(int64_t *)started_at = now_ns();
    return 0;
}

/* Returns the time of the submit. */
static int64_t submit_and_wait(rp_pool *pool, rp_job job)
{
    job.group = make_group(0);
    int64_t submitted_at = now_ns();
    submit(pool, job);
    check(rp_group_wait(job.group, PATIENCE));
    rp_group_release(job.group);
    return submitted_at;
}

CASE(interruptions)
{
    title("%d indexes of 1 ms, with no grain, on 2 workers", LONG_LOOP);
    rp_pool *pool = make_pool((rp_config){.workers = 2});
    int64_t lateness_ns, started_at;
    make_slow(0, LONG_LOOP);
    submit_and_wait(pool, (rp_job){.fn = loop_until_stopped, .arg = &lateness_ns, .timeout_ns = TIMEOUT_NS});
    report_ms("from its timeout until it returns", lateness_ns);

    make_slow(0, LONG_LOOP);
    submit(pool, (rp_job){.fn = loop_until_stopped});
    sleep_ns(TIMEOUT_NS);
    require(slow.covered < LONG_LOOP, "the loop is still running");
    int64_t submitted_at = submit_and_wait(pool, (rp_job){.fn = note_start, .arg = &started_at});
    report_ms("until another job starts", started_at - submitted_at);
    abandon_pool(pool);
}
