/* What suspended jobs cost while they wait. */
#include "pools.h"

#include <dirent.h>

enum {
    JOBS = 100000
};

static rp_pending *handles[JOBS];
static _Atomic int64_t suspended;

static int suspend(rp_ctx *ctx, void *handle)
{
    *(rp_pending **)handle = rp_ctx_suspend(ctx, NULL);
    require(*(rp_pending **)handle, "a job can suspend");
    suspended++;
    return 0;
}

static int count_threads(void)
{
    DIR *folder = opendir("/proc/self/task");
    require(folder, "the threads can be listed");
    int count = 0;
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    if (folder)
        closedir(folder);
    return count;
}

/* The memory is all that the process gains, so it includes the pool's ring and the caller's handles. */
CASE(many_suspended)
{
    title("100,000 jobs suspended at once, on 2 workers");
    int64_t before = anonymous_bytes();
    rp_pool *pool = make_pool((rp_config){.workers = 2, .capacity = JOBS});
    int threads = count_threads();
    for (int i = 0; i < JOBS; i++)
        submit(pool, (rp_job){.fn = suspend, .arg = (void *)&handles[i]});
    await_count(&suspended, JOBS);
    report("memory for each", (double)(anonymous_bytes() - before) / JOBS, "bytes");
    report("threads added", count_threads() - threads, "count");
    require(stats_of(pool).completed == 0, "no job ends before it is completed");
    for (int i = 0; i < JOBS; i++)
        rp_complete(handles[i], 0);
    finish_pool(pool, JOBS);
}
