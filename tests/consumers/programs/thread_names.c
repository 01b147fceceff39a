/* Prints the names that top and gdb show for the threads of a pool with the given name, or the default. */
#include "tour.h"

#include <ringpool/ringpool.h>

#include <glob.h>
#include <sched.h>
#include <string.h>

enum {
    WORKERS = 2,
    THREADS = WORKERS + 1, /* with the service thread */
    NAME_BYTES = 32
};

static int nothing(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    return 0;
}

static void read_name(const char *path, char name[NAME_BYTES])
{
    FILE *file = fopen(path, "r");
    CHECK(file && fgets(name, NAME_BYTES, file));
    fclose(file);
}

int main(int argc, char **argv)
{
    rp_pool *pool;
    CHECK(rp_pool_create(&pool, &(rp_config){.name = argc > 1 ? argv[1] : NULL, .workers = WORKERS}) ==
          RP_OK);
    /* A delayed job starts the service thread. */
    CHECK(rp_submit_job(pool, &(rp_job){.fn = nothing, .not_before = rp_in_ms(3600000)}, RP_FOREVER) ==
          RP_OK);

    char inherited[NAME_BYTES], name[NAME_BYTES];
    read_name("/proc/self/comm", inherited);
    glob_t threads;
    CHECK(glob("/proc/self/task/*/comm", 0, NULL, &threads) == 0);
    CHECK(threads.gl_pathc == 1 + THREADS);

    /* A thread has its creator's name until it first runs. */
    rp_deadline watchdog = rp_in_ms(60000);
    for (int named = 0; named < THREADS; sched_yield()) {
        CHECK(rp_remaining_ms(watchdog) > 0);
        named = 0;
        for (size_t i = 0; i < threads.gl_pathc; i++) {
            read_name(threads.gl_pathv[i], name);
            named += strcmp(name, inherited) != 0;
        }
    }
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        read_name(threads.gl_pathv[i], name);
        fputs(name, stdout);
    }
    globfree(&threads);
    rp_pool_cancel(pool);
    rp_pool_destroy(pool);
    return 0;
}
