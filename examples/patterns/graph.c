/*
 * A build-style graph: runs a shell script for each target, which it gets as $1, once the targets that it
 * needs have been built. A failure skips whatever depends on it, and nothing else.
 *
 *     graph 'echo building $1' lib docs app:lib all:app,docs
 */
#include <ringpool/ringpool.h>

#include <err.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

struct target {
    char *name;
    rp_group *built; /* holds just this target's job, so that others can name it in `after` */
    rp_group **needs;
    size_t need_count;
};

static char *script;
static struct target *targets;

static int build(rp_ctx *ctx, void *arg)
{
    (void)ctx;
    const struct target *target = arg;
    char *words[] = {(char[]){"sh"}, (char[]){"-c"}, script, (char[]){"graph"}, target->name, NULL};
    pid_t child;
    int status, error = posix_spawn(&child, "/bin/sh", NULL, NULL, words, environ);
    return error || waitpid(child, &status, 0) < 0 || status != 0;
}

static void report(void *user, const rp_outcome *outcome)
{
    (void)user;
    const struct target *target = outcome->arg;
    warnx("%s: %s", target->name, outcome->end == RP_END_DISCARDED ? "skipped" : "failed");
}

static rp_group *find(int count, const char *name)
{
    for (int i = 0; i < count; i++)
        if (strcmp(targets[i].name, name) == 0)
            return targets[i].built;
    return NULL;
}

/* A rule may need only earlier targets. That rules out cycles, and a group that is still empty, which would
 * count as finished. */
static void read_rule(int index, char *rule)
{
    struct target *target = &targets[index];
    target->needs = calloc(strlen(rule) / 2 + 1, sizeof(rp_group *));
    if (!target->needs || rp_group_create(&target->built, NULL, 0) != RP_OK)
        errx(2, "out of memory");
    target->name = strsep(&rule, ":");
    if (find(index, target->name))
        errx(2, "%s is named twice", target->name);
    for (const char *need; (need = strsep(&rule, ","));)
        if (*need && !(target->needs[target->need_count++] = find(index, need)))
            errx(2, "%s needs %s, which does not come before it", target->name, need);
    if (target->need_count > RP_MAX_AFTER)
        errx(2, "%s needs more than %d targets", target->name, RP_MAX_AFTER);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: graph SCRIPT TARGET[:NEED,...]...");
    script = argv[1];
    int count = argc - 2;
    targets = calloc(count, sizeof *targets);
    if (!targets)
        errx(2, "out of memory");
    for (int i = 0; i < count; i++)
        read_rule(i, argv[i + 2]);

    rp_pool *pool;
    int result = rp_pool_create(&pool, &(rp_config){.workers = 4, .report = report, .unblock_signals = true});
    for (struct target *each = targets; each < targets + count && result == RP_OK; each++) {
        rp_job job = {.fn = build,
                      .arg = each,
                      .group = each->built,
                      .after = each->needs,
                      .after_count = each->need_count};
        result = rp_submit_job(pool, &job, RP_FOREVER);
    }
    if (result != RP_OK)
        warnx("%s", rp_strerror(result));
    rp_pool_destroy(pool); /* waits for the whole graph */

    bool failed = result != RP_OK;
    for (int i = 0; i < count; i++) {
        failed |= rp_group_result(targets[i].built) != 0;
        rp_group_release(targets[i].built);
        free(targets[i].needs);
    }
    free(targets);
    return failed;
}
