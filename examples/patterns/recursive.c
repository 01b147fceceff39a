/*
 * Recursive work on a bounded pool: counts the files under a folder, one job per subfolder.
 *
 * A job never waits for room, because every worker might be doing the same. It offers each child to the pool
 * and does the child itself when the pool is full.
 */
#include <ringpool/ringpool.h>

#include <dirent.h>
#include <err.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static atomic_ulong files, folders, errors;

static void complain(const char *path)
{
    warn("%s", path);
    errors++;
}

/* Owns `arg`, the folder's path. */
static int walk(rp_ctx *ctx, void *arg)
{
    char *path = arg;
    DIR *folder = opendir(path);
    if (!folder) {
        complain(path);
        free(path);
        return 0;
    }
    folders++;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        char *child;
        struct stat status;
        if (asprintf(&child, "%s/%s", path, entry->d_name) < 0) {
            complain(path);
        } else if (lstat(child, &status) != 0) {
            complain(child);
            free(child);
        } else if (!S_ISDIR(status.st_mode)) {
            files++;
            free(child);
        } else if (rp_try_submit(rp_ctx_pool(ctx), walk, child) != RP_OK) {
            walk(ctx, child); /* refused, so `child` is still ours */
        }
    }
    closedir(folder);
    free(path);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: recursive FOLDER");
    rp_pool *pool;
    char *root = strdup(argv[1]);
    if (!root || rp_pool_create(&pool, &(rp_config){.capacity = 8}) != RP_OK ||
        rp_submit(pool, walk, root) != RP_OK)
        errx(2, "out of memory or threads");

    rp_pool_destroy(pool); /* runs the jobs' children too */
    printf("%lu files in %lu folders\n", files, folders);
    return errors != 0;
}
