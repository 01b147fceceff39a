/* A user's bug: two jobs write one variable with nothing to order them. ThreadSanitizer must report it. */
#include "tour.h"

#include <ringpool/ringpool.h>

#include <sched.h>
#include <stdatomic.h>

static long unguarded;

/* Relaxed, so that the jobs take turns without the sanitizer seeing an order. */
static atomic_int step;

static void advance_and_await(int wanted)
{
    rp_deadline watchdog = rp_in_ms(60000);
    atomic_fetch_add_explicit(&step, 1, memory_order_relaxed);
    while (atomic_load_explicit(&step, memory_order_relaxed) < wanted) {
        CHECK(rp_remaining_ms(watchdog) > 0);
        sched_yield();
    }
}

static int write_first(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    unguarded++;
    advance_and_await(3);
    return 0;
}

static int write_second(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    advance_and_await(2);
    unguarded++;
    advance_and_await(3);
    return 0;
}

int main(void)
{
    rp_pool *pool;
    CHECK(rp_pool_create(&pool, &(rp_config){.workers = 2}) == RP_OK);
    CHECK(rp_submit(pool, write_first, NULL) == RP_OK);
    CHECK(rp_submit(pool, write_second, NULL) == RP_OK);
    rp_pool_destroy(pool);
    CHECK(unguarded == 2);
    return 0;
}
