/* More of the fixture, for jobs that suspend, wait for groups or run in batches. */
#ifndef TESTS_UNIT_LATER_H
#define TESTS_UNIT_LATER_H

#include "kinds.h"
#include "scenes.h"

#define LATER_SUITE(name) TestSuite(name, .init = fixture_init, .fini = later_fini)
void later_fini(void);

/* ---- One config on many pools ---- */

enum variant {
    VARIANT_PLAIN,
    VARIANT_CHILD, /* with no limit, of a parent with that many workers */
    VARIANT_PARENT,
    VARIANT_RATED,
    VARIANT_TIMED,
    VARIANT_UNORDERED,
    VARIANT_DRIVEN, /* by that many threads in rp_pool_run */
    VARIANT_COUNTING,
    VARIANT_GROWING,
    VARIANT_HANDOFF,
    VARIANT_COUNT
};

/* `for (EACH_POOL(.workers = 2))` runs its body with `pool` open as each variant. A fixed pool has just those
 * workers, and a bound that counts only waiting jobs. --verbose shows which variant failed. */
#define VARIANTS_BEFORE(end, ...)                         \
    enum variant variant = 0;                             \
    open_variant(variant, end, (rp_config){__VA_ARGS__}); \
    variant++
#define EACH_POOL(...) VARIANTS_BEFORE(VARIANT_COUNT, __VA_ARGS__)
#define EACH_BUFFERED_POOL(...) VARIANTS_BEFORE(VARIANT_HANDOFF, __VA_ARGS__)
#define EACH_FIXED_POOL(...) VARIANTS_BEFORE(VARIANT_DRIVEN, __VA_ARGS__)
#define EACH_ORDERED_POOL(...) VARIANTS_BEFORE(VARIANT_UNORDERED, __VA_ARGS__)
bool open_variant(enum variant variant, enum variant end, rp_config config);

/* ---- Suspending ---- */

/* The latest handle of each probe, how many it has had, and the calls of its on_cancel. */
extern struct suspension {
    rp_pending *handle;
    struct tally handles, cancels;
} suspensions[COUNT_OF(probes)];

/* Suspends, with an on_cancel that only counts. The first is a run of the probe, and the second is a `next`.
 */
int probe_suspends(rp_ctx *ctx, void *probe);
int probe_suspends_again(rp_ctx *ctx, void *probe);
int suspend_probe(rp_ctx *ctx, struct probe *probe, void (*on_cancel)(void *probe));

/* Waits for the probe's handle with this number, from 1. */
rp_pending *await_handle(unsigned index, unsigned number);

/* Submits probe_suspends on probes[index], and returns once its function has returned. */
#define START_SUSPENDED(index, ...) start_suspended((rp_job){PROBE(probe_suspends, index), __VA_ARGS__})
void start_suspended(rp_job job);

#define HANDLE(index) await_handle(index, 1)
#define CANCELS(index) tally_count(&suspensions[index].cancels)
#define AWAIT_CANCEL(index) tally_await(&suspensions[index].cancels, 1)

int give_status(rp_ctx *ctx, void *unused);

/* ---- Other ---- */

#define AFTER(...) \
    .after = (rp_group *[]){__VA_ARGS__}, .after_count = COUNT_OF(((rp_group *[]){__VA_ARGS__}))

/* Once every thread sleeps, expects that the probe has not run, or has not ended. */
#define EXPECT_NOT_RUN(index) (await_quiet(), EXPECT_EQ(tally_count(&probes[index].runs), 0))
#define EXPECT_NOT_ENDED(index) (await_quiet(), EXPECT_EQ(tally_count(&probes[index].endings), 0))

/* For call_start. Set `pool` to NULL once it has returned. */
int destroy_the_pool(void *unused);

#endif
