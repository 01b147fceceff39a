/* A pool is refused in a forked child, whatever the kernel makes of MADV_WIPEONFORK. */
#include "tour.h"

#include <ringpool/ringpool.h>

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    GENERATIONS = 3
};

static const char *kernel; /* what it does with the advice: "honours", "ignores" or "refuses" */
static int requests;

/* The archive's calls come here and not to libc. */
int madvise(void *address, size_t length, int advice) // NOLINT(readability-inconsistent-*)
{
    requests += advice == MADV_WIPEONFORK;
    if (advice != MADV_WIPEONFORK || strcmp(kernel, "honours") == 0)
        return (int)syscall(SYS_madvise, address, length, advice);
    errno = EINVAL;
    return strcmp(kernel, "ignores") == 0 ? 0 : -1;
}

static int do_nothing(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    return 0;
}

/* Each generation makes a pool of its own, which must not bring those of its ancestors back to life. */
int main(int argc, char **argv)
{
    CHECK(argc == 2);
    kernel = argv[1];
    rp_pool *pools[GENERATIONS];
    for (int own = 0; own < GENERATIONS; own++) {
        CHECK(rp_pool_create(&pools[own], &(rp_config){.workers = 1}) == RP_OK);
        for (int inherited = 0; inherited < own; inherited++)
            CHECK(rp_submit(pools[inherited], do_nothing, NULL) == RP_EFORKED);
        pid_t child = fork();
        if (child == 0) {
            CHECK(rp_submit(pools[own], do_nothing, NULL) == RP_EFORKED);
            continue;
        }
        int status = -1;
        CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
        CHECK(rp_submit(pools[own], do_nothing, NULL) == RP_OK);
        rp_pool_destroy(pools[own]);
        return 0;
    }
    CHECK(requests > 0);
    for (int inherited = 0; inherited < GENERATIONS; inherited++)
        rp_pool_destroy(pools[inherited]);
    return 0;
}
