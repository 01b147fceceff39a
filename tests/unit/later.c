#include "later.h"

#include <criterion/logging.h>

struct suspension suspensions[COUNT_OF(probes)];

static struct call *drivers[8];
static unsigned driver_count;

static int drive(void *driven)
{
    int result;
    while ((result = rp_pool_run(driven, RP_MAX_BATCH, RP_FOREVER)) >= 0)
        continue;
    return result;
}

static void stop_driving(void)
{
    release_workers();
    if (driver_count > 0)
        rp_pool_close(pool);
    while (driver_count > 0)
        EXPECT_EQ(call_join(drivers[--driver_count]), RP_ECLOSED);
}

void later_fini(void)
{
    stop_driving();
    kinds_fini();
}

bool open_variant(enum variant variant, enum variant end, rp_config config)
{
    stop_driving();
    open_kind(KIND_COUNT, KIND_COUNT);
    memset(suspensions, 0, sizeof suspensions);
    if (variant == end)
        return false;
    cr_log_info("variant %d", variant);
    unsigned workers = config.workers;
    config.timing |= variant == VARIANT_TIMED;
    config.unordered = variant == VARIANT_UNORDERED;
    config.caller_driven = variant == VARIANT_DRIVEN;
    config.capacity_counts_running = variant == VARIANT_COUNTING;
    config.max_workers = variant == VARIANT_GROWING ? 2 * workers : 0;
    config.handoff = variant == VARIANT_HANDOFF;
    config.workers = variant == VARIANT_CHILD || variant == VARIANT_DRIVEN ? 0 : workers;
    if (variant == VARIANT_CHILD)
        open_child_of(workers, config);
    else
        open_pool_as(variant == VARIANT_PARENT  ? PARENT_POOL
                     : variant == VARIANT_RATED ? RATED_POOL
                                                : PLAIN_POOL,
                     config);
    EXPECT(workers <= COUNT_OF(drivers));
    while (config.caller_driven && driver_count < workers)
        drivers[driver_count++] = call_start(drive, pool);
    return true;
}

static void count_cancel(void *probe)
{
    EXPECT(!rp_ctx_current());
    tally_add(&suspensions[(struct probe *)probe - probes].cancels);
}

int suspend_probe(rp_ctx *ctx, struct probe *probe, void (*on_cancel)(void *probe))
{
    struct suspension *own = &suspensions[probe - probes];
    EXPECT((own->handle = rp_ctx_suspend(ctx, on_cancel)));
    EXPECT(!rp_ctx_suspend(ctx, NULL));
    tally_add(&own->handles);
    return 0;
}

int probe_suspends_again(rp_ctx *ctx, void *probe)
{
    return suspend_probe(ctx, probe, count_cancel);
}

int probe_suspends(rp_ctx *ctx, void *probe)
{
    probe_succeeds(ctx, probe);
    return probe_suspends_again(ctx, probe);
}

rp_pending *await_handle(unsigned index, unsigned number)
{
    tally_await(&suspensions[index].handles, number);
    return suspensions[index].handle;
}

void start_suspended(rp_job job)
{
    uint64_t before = stats().suspended;
    EXPECT_OK(submit_job(&job));
    HANDLE((unsigned)((struct probe *)job.arg - probes));
    AWAIT(stats().suspended == before + 1);
}

int give_status(rp_ctx *ctx, void *unused)
{
    (void)unused;
    return rp_ctx_status(ctx);
}

int destroy_the_pool(void *unused)
{
    (void)unused;
    rp_pool_destroy(pool);
    return RP_OK;
}
