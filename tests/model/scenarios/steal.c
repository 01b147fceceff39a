/* A worker of an unordered pool is held up, and the jobs of its shard go to the other. */
#include "scenarios/oracle.h"
#include "sys/thread.h"

enum {
    STRANDED = 4,
    LATER = 12,
    /* One check notes that the shard has jobs, and the next that nobody has served it. */
    MOST_AHEAD = 2
};

static struct props {
    struct tally left_behind, rescued;
    unsigned later;
    rp_job kind;
} props;

static void open_shards(unsigned capacity)
{
    props = (struct props){0};
    open_pool((rp_config){.workers = 2, .capacity = capacity, .unordered = true});
}

static int be_rescued(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    tally_add(&props.rescued);
    return 0;
}

/* A worker submits to its own shard. */
static int leave_one_behind(rp_ctx *ctx, void *arg)
{
    CHECK(submit_job(props.kind, RP_FOREVER) == RP_OK);
    return wait_at_gate(ctx, arg);
}

SCENARIO(steal, idle_worker_takes_a_job_of_any_kind, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    open_shards(4);
    unsigned kind = pick(3);
    props.kind = (rp_job){.fn = be_rescued, .key = kind == 1 ? "key" : NULL};
    props.kind.not_before = kind == 2 ? rp_in_ms(1) : RP_FOREVER;
    CHECK(submit(leave_one_behind) == RP_OK);
    tally_await(&props.rescued, 1);
    open_gate();
    finish();
}

static int leave_a_line_behind(rp_ctx *ctx, void *arg)
{
    for (int i = 0; i < 2; i++)
        CHECK(submit_job(props.kind, RP_FOREVER) == RP_OK);
    return leave_one_behind(ctx, arg);
}

/* The thief's own shard gets each job that its key or a retry makes runnable, while the owner comes back. */
SCENARIO(steal, keys_line_follows_the_thief_in_order, MEDIUM, ONE_CPU | WEAK)
{
    open_shards(4);
    props.kind = (rp_job){.fn = fail_once, .key = "key", .retry = pick(2) ? &at_once : NULL};
    CHECK(submit(leave_a_line_behind) == RP_OK);
    tally_await(&oracle.ended, 1 + vary(3));
    open_gate();
    finish();
}

/* Each takes longer than a shard may go unserved, and leaves its successor in its worker's shard. */
static int keep_a_shard_busy(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    tally_await(&props.left_behind, 1);
    if (props.rescued.count == STRANDED)
        return 0;
    CHECK(props.later++ < LATER && submit(keep_a_shard_busy) == RP_OK);
    rp_sys_nap(NS_PER_MS);
    return 0;
}

static int be_rescued_slowly(rp_ctx *ctx, void *arg)
{
    rp_sys_nap(NS_PER_MS);
    return be_rescued(ctx, arg);
}

static int leave_several_behind(rp_ctx *ctx, void *arg)
{
    for (int i = 0; i < STRANDED; i++)
        CHECK(submit_job(props.kind, RP_FOREVER) == RP_OK);
    return wait_at_gate(ctx, arg);
}

SCENARIO(steal, busy_worker_rescues_them_ahead_of_later_jobs, VAST, ONE_CPU | WEAK)
{
    open_shards(16);
    props.kind = (rp_job){.fn = be_rescued_slowly, .not_before = pick(2) ? rp_in_ms(1) : RP_FOREVER};
    CHECK(submit(keep_a_shard_busy) == RP_OK);
    tally_await(&oracle.started, 1);
    CHECK(submit(leave_several_behind) == RP_OK);
    await_rest(); /* Any that are delayed go to the shard's ready queue meanwhile. */
    tally_add(&props.left_behind);
    tally_await(&props.rescued, STRANDED);
    CHECK(props.later <= MOST_AHEAD);
    open_gate();
    finish();
}
