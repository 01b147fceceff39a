/* Prints the names that top and gdb show for the threads of a pool with the given name, or the default. */
#include "tour.h"

#include <ringpool/ringpool.h>

#include <glob.h>

static int nothing(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    return 0;
}

int main(int argc, char **argv)
{
    rp_pool *pool;
    CHECK(rp_pool_create(&pool, &(rp_config){.name = argc > 1 ? argv[1] : NULL, .workers = 2}) == RP_OK);
    /* A delayed job starts the service thread. */
    CHECK(rp_submit_job(pool, &(rp_job){.fn = nothing, .not_before = rp_in_ms(3600000)}, RP_FOREVER) ==
          RP_OK);

    glob_t threads;
    CHECK(glob("/proc/self/task/*/comm", 0, NULL, &threads) == 0);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        char name[32] = "";
        FILE *file = fopen(threads.gl_pathv[i], "r");
        CHECK(file && fgets(name, sizeof name, file));
        fputs(name, stdout);
        fclose(file);
    }
    globfree(&threads);
    rp_pool_cancel(pool);
    rp_pool_destroy(pool);
    return 0;
}
