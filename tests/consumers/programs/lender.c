/* A host lends its pool to a plugin that has a private copy of the archive, and its threads use both. */
#include "tour.h"

#include <ringpool/ringpool.h>

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

enum {
    THREADS = 8,
    JOBS_EACH = 10000,
    WATCHDOG_S = 120
};

typedef int submit_fn(rp_pool *pool, rp_job_fn fn, void *arg);

static rp_pool *pool;
static pthread_barrier_t all_submitted;

static int idle(rp_ctx *ctx, void *arg)
{
    return ctx == arg;
}

static void *submit_through(void *copy)
{
    submit_fn *submit = *(submit_fn **)copy;
    for (int i = 0; i < JOBS_EACH; i++)
        CHECK(submit(pool, idle, NULL) == RP_EFULL);
    pthread_barrier_wait(&all_submitted);
    return NULL;
}

int main(int argc, char **argv)
{
    alarm(WATCHDOG_S);
    void *plugin = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    CHECK(plugin != NULL);
    submit_fn *own = rp_try_submit, *plugins = (submit_fn *)dlsym(plugin, "rp_try_submit");
    CHECK(plugins != NULL && plugins != own);
    CHECK(rp_pool_create(&pool, &(rp_config){.caller_driven = true, .capacity = 1}) == RP_OK);
    CHECK(own(pool, idle, NULL) == RP_OK);
    pthread_barrier_init(&all_submitted, NULL, THREADS);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, submit_through, i == 0 ? &own : &plugins) == 0);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    rp_stats stats;
    rp_pool_stats(pool, &stats);
    CHECK(stats.rejected == (uint64_t)THREADS * JOBS_EACH);
    rp_pool_destroy(pool);
    return 0;
}
