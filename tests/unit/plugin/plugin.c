/* The module that registry.c loads and unloads. Its job and its `done` each add one to the job's argument. */
#include <ringpool/ringpool.h>

#include <stdatomic.h>

static int run(rp_ctx *ctx, void *calls)
{
    (void)ctx;
    atomic_fetch_add_explicit((atomic_uint *)calls, 1, memory_order_relaxed);
    return 0;
}

static void done(void *calls, const rp_outcome *outcome)
{
    if (outcome->end == RP_END_SUCCEEDED)
        run(NULL, calls);
}

const rp_definition plugin_definition = {.fn = run, .done = done};
