/*
 * Fan-out with first error: counts the lines of many files at once. The first file that cannot be read
 * cancels the rest, and its error is the result.
 */
#include <ringpool/ringpool.h>

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct part {
    const char *path;
    size_t lines;
    int error; /* an errno value */
};

static int count_lines(rp_ctx *ctx, void *arg)
{
    struct part *part = arg;
    FILE *file = fopen(part->path, "re");
    if (!file)
        return part->error = errno;

    char block[BUFSIZ];
    size_t size;
    while (rp_ctx_status(ctx) == RP_OK && (size = fread(block, 1, sizeof block, file)) > 0)
        for (size_t i = 0; i < size; i++)
            part->lines += block[i] == '\n';
    if (ferror(file))
        part->error = errno;
    fclose(file);
    return part->error ? part->error : rp_ctx_status(ctx);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(2, "usage: fanout FILE...");
    int count = argc - 1;
    struct part *parts = calloc(count, sizeof *parts);
    rp_pool *pool;
    rp_group *group;
    if (!parts || rp_pool_create(&pool, &(rp_config){.workers = 4}) != RP_OK ||
        rp_group_create(&group, NULL, RP_CANCEL_ON_FAILURE) != RP_OK)
        errx(2, "out of memory or threads");

    /* A cancelled group refuses further jobs, so a failure ends this loop too. */
    int submitted = RP_OK;
    for (int i = 0; i < count && submitted == RP_OK; i++) {
        parts[i].path = argv[i + 1];
        rp_job job = {.fn = count_lines, .arg = &parts[i], .group = group};
        submitted = rp_submit_job(pool, &job, RP_FOREVER);
    }
    rp_group_wait(group, RP_FOREVER); /* from here on, no job touches `parts` */
    int first_error = rp_group_result(group);

    if (first_error) {
        const struct part *part = parts;
        while (part->error != first_error)
            part++;
        warnx("%s: %s", part->path, strerror(first_error));
    } else if (submitted != RP_OK) {
        warnx("%s", rp_strerror(submitted));
    } else {
        size_t lines = 0;
        for (int i = 0; i < count; i++)
            lines += parts[i].lines;
        printf("%zu lines in %d files\n", lines, count);
    }
    rp_group_release(group);
    rp_pool_destroy(pool);
    free(parts);
    return first_error || submitted != RP_OK;
}
