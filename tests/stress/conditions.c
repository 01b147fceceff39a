#include "conditions.h"

#include "pool/state.h"
#include "sys/futex.h"

#include <stdatomic.h>
#include <string.h>

enum membarrier {
    ALLOWED,
    REFUSED,
    REVOKED
};

enum wrap {
    NO_WRAP,
    WRAP_TICKET,
    WRAP_COUNT,
    WRAP_32_BITS,
    EVERY_WRAP
};

static int membarrier, wrap;
static atomic_uint_fast64_t abandoned, refused;
static uint64_t pools_made;

static bool choose(int *choice, const char *name, const char *const *names)
{
    for (*choice = 0; names[*choice]; ++*choice)
        if (strcmp(name, names[*choice]) == 0)
            return true;
    return false;
}

bool choose_membarrier(const char *name)
{
    return choose(&membarrier, name, (const char *[]){"allowed", "refused", "revoked", NULL});
}

bool choose_wrap(const char *name)
{
    return choose(&wrap, name, (const char *[]){"none", "ticket", "count", "32-bit", "all", NULL});
}

uint64_t tickets_abandoned(void)
{
    return abandoned;
}

uint64_t membarriers_refused(void)
{
    return refused;
}

/* Steps left before the wrap. It differs from pool to pool, and is small so that short runs cross it too. */
static uint64_t margin(void)
{
    return 1 + pools_made * 7 % (pools_made % 4 ? 16 : 4096);
}

/* "all" takes each wrap in turn, and then the cursor's two at once. */
static bool starts_below(enum wrap point)
{
    if (wrap != EVERY_WRAP)
        return wrap == (int)point;
    uint64_t turn = pools_made / 3 % 4;
    return turn == point || (turn == NO_WRAP && point != WRAP_32_BITS);
}

uint64_t first_ticket(uint64_t slots)
{
    if (starts_below(WRAP_32_BITS))
        return (UINT64_C(1) << 32) - margin();
    return starts_below(WRAP_TICKET) ? CURSOR_TICKET + 1 - margin() : slots;
}

uint64_t first_count(void)
{
    return starts_below(WRAP_COUNT) ? cursor_count(UINT64_MAX) + 1 - margin() : 0;
}

/* The kernel sees only the low half of a futex word, and the epoch runs off the top of its own. */
static void age(struct parking *parking)
{
    store_relaxed(&parking->futex, (UINT64_C(1) << 32) - margin());
    store_relaxed(&parking->state, 0 - margin() * PARKING_EPOCH);
}

__typeof__(rp_ring_init) __wrap_rp_ring_init, __real_rp_ring_init;
__typeof__(rp_ring_settle_doubt) __wrap_rp_ring_settle_doubt, __real_rp_ring_settle_doubt;
__typeof__(rp_ring_publish_unusually) __wrap_rp_ring_publish_unusually, __real_rp_ring_publish_unusually;
__typeof__(rp_sys_membarrier_enable) __wrap_rp_sys_membarrier_enable, __real_rp_sys_membarrier_enable;
__typeof__(rp_sys_membarrier) __wrap_rp_sys_membarrier, __real_rp_sys_membarrier;

/* The pool has no thread yet. */
int __wrap_rp_ring_init(struct ring *ring, const struct ring_shape *shape)
{
    pools_made++;
    if (starts_below(WRAP_32_BITS)) {
        rp_pool *pool = container_of(ring, rp_pool, ring);
        age(&pool->idlers.parking);
        age(&pool->room.parking);
        age(&pool->watchers);
        age(&pool->service.parking);
    }
    return __real_rp_ring_init(ring, shape);
}

static bool count_unless(bool kept)
{
    atomic_fetch_add_explicit(&abandoned, !kept, memory_order_relaxed);
    return kept;
}

bool __wrap_rp_ring_settle_doubt(struct ring *ring, uint64_t ticket)
{
    return count_unless(__real_rp_ring_settle_doubt(ring, ticket));
}

bool __wrap_rp_ring_publish_unusually(struct ring *ring, uint64_t ticket, rp_job_fn fn, void *arg)
{
    return count_unless(__real_rp_ring_publish_unusually(ring, ticket, fn, arg));
}

static bool refuse(void)
{
    atomic_fetch_add_explicit(&refused, 1, memory_order_relaxed);
    return false;
}

bool __wrap_rp_sys_membarrier_enable(void)
{
    return membarrier == REFUSED ? refuse() : __real_rp_sys_membarrier_enable();
}

bool __wrap_rp_sys_membarrier(void)
{
    return membarrier == ALLOWED ? __real_rp_sys_membarrier() : refuse();
}
