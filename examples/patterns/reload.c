/*
 * Merge-by-key reload: each line of standard input names a file that has changed, as a file watcher would
 * report it, and the file's first line is loaded again.
 *
 * A burst of changes costs at most the reload that is running and one more. That one starts after the last
 * change, so the newest contents always win.
 */
#include <ringpool/ringpool.h>

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int reload(rp_ctx *ctx, void *path)
{
    (void)ctx;
    FILE *file = fopen(path, "re");
    if (!file)
        return errno;
    char setting[256] = "";
    int error = !fgets(setting, sizeof setting, file) && ferror(file) ? errno : 0;
    fclose(file);
    if (!error)
        printf("loaded %s: %.*s\n", (char *)path, (int)strcspn(setting, "\r\n"), setting);
    return error;
}

static void reloaded(void *path, const rp_outcome *outcome)
{
    if (outcome->end == RP_END_FAILED)
        warnx("%s: %s", (char *)path, strerror(outcome->result));
    free(path);
}

int main(void)
{
    setlinebuf(stdout);
    rp_pool *pool;
    if (rp_pool_create(&pool, NULL) != RP_OK)
        errx(2, "out of memory or threads");

    unsigned changes = 0, merged = 0, refused = 0;
    for (char *path; scanf(" %m[^\r\n]", &path) == 1; changes++) {
        rp_job job = {.fn = reload, .arg = path, .done = reloaded, .key = path, .key_mode = RP_KEY_MERGE};
        int result = rp_submit_job(pool, &job, RP_FOREVER);
        if (result == RP_OK)
            continue;
        if (result == RP_EALREADY) { /* a reload of this file has yet to start, and will see the change */
            merged++;
        } else {
            warnx("change %u: %s", changes + 1, rp_strerror(result));
            refused++;
        }
        free(path); /* not accepted, so `done` is not called */
    }
    printf("%u changes, %u merged\n", changes, merged);

    rp_stats stats;
    rp_pool_shutdown(pool, RP_FOREVER);
    rp_pool_stats(pool, &stats);
    rp_pool_destroy(pool);
    return refused || stats.failed;
}
