/* Tenants of random weights, some with long jobs and some with short, that all want every worker. */
#include "soak.h"

enum {
    MOST_TENANTS = 4,
    MOST_SHARED = 8, /* workers */
    SHORT_US = 20,
    LONG_US = 2000,
    CONTEST_MS = 120 /* many times the longest job */
};

static struct tenant {
    rp_pool *pool;
    unsigned weight, share; /* of the workers, rounded up */
    unsigned long_in_four;  /* how many of its jobs are long */
    atomic_uint running;
    atomic_uint_fast64_t jobs;
    _Atomic int64_t spent_ns;
} tenants[MOST_TENANTS];

static atomic_bool is_over;
static _Atomic int64_t longest_ns;

/* Each job first puts another in its place, so until the end every tenant has one waiting. */
static int use_worker(rp_ctx *ctx, void *arg)
{
    struct tenant *tenant = arg;
    unsigned running = ++tenant->running;
    if (!is_over) {
        REQUIRE(running <= tenant->share);
        int64_t began = now_ns();
        EXPECT(rp_try_submit(rp_ctx_pool(ctx), use_worker, tenant), RP_OK);
        bool is_long = scramble(ADD(tenant->jobs, 1)) % 4 < tenant->long_in_four;
        sleep_until_ns(began + (is_long ? LONG_US : SHORT_US) * NS_PER_US);
        int64_t took = now_ns() - began;
        ADD(tenant->spent_ns, took);
        for (int64_t seen = longest_ns;
             seen < took && !atomic_compare_exchange_weak(&longest_ns, &seen, took);)
            continue;
    }
    tenant->running--;
    return 0;
}

/* The jobs time themselves, so a worker that loses its CPU changes what is owed and fails nothing. Time
 * outside them may be charged to anyone, and each worker may be a job ahead at either end. */
static void check_shares(unsigned count, unsigned weights, unsigned workers, int64_t took_ns)
{
    int64_t total = 0;
    for (unsigned i = 0; i < count; i++)
        total += tenants[i].spent_ns;
    int64_t slack = total / 20 + 2 * longest_ns * workers + MAX(workers * took_ns - total, 0);
    for (unsigned i = 0; i < count; i++) {
        int64_t owed = total * tenants[i].weight / weights, spent = tenants[i].spent_ns;
        if (spent < owed - slack || spent > owed + slack)
            die("on %u workers, a tenant with %u of %u weights had %.1f of %.1f ms", workers,
                tenants[i].weight, weights, (double)spent / NS_PER_MS, (double)total / NS_PER_MS);
    }
}

void play_tenants(void)
{
    unsigned count = 2 + below(MOST_TENANTS - 1), workers = 1 + below(MOST_SHARED), weights = 0;
    rp_pool *parent;
    EXPECT(rp_pool_create(&parent, &(rp_config){.workers = workers}), RP_OK);
    EXPECT(rp_pool_pause(parent, PATIENTLY), RP_OK);
    is_over = false;
    longest_ns = 0;
    for (unsigned i = 0; i < count; i++) {
        tenants[i] = (struct tenant){.weight = 1 + below(6), .long_in_four = i < 2 ? 4 * i : below(5)};
        weights += tenants[i].weight;
    }
    for (struct tenant *tenant = tenants; tenant < tenants + count; tenant++) {
        tenant->share = (workers * tenant->weight + weights - 1) / weights;
        EXPECT(rp_pool_create(&tenant->pool, &(rp_config){.parent = parent, .weight = tenant->weight}),
               RP_OK);
        for (unsigned i = 0; i < 2 * workers + 1; i++)
            EXPECT(rp_try_submit(tenant->pool, use_worker, tenant), RP_OK);
    }
    int64_t began = now_ns();
    rp_pool_resume(parent);
    sleep_until_ns(began + CONTEST_MS * NS_PER_MS);
    is_over = true;
    int64_t took_ns = now_ns() - began;
    rp_pool_destroy(parent);
    check_shares(count, weights, workers, took_ns);
    for (unsigned i = 0; i < count; i++)
        rp_pool_destroy(tenants[i].pool);
    disturbances.contests++;
}
