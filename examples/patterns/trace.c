/*
 * A trace from the observer and tags. Each file is a request: one job opens it, and submits a job to read
 * each block. Only the first is given a tag, which the others inherit. The output is JSON for
 * https://ui.perfetto.dev, with a span for each attempt on the track of its thread.
 *
 *     trace *.md >trace.json
 */
#include <ringpool/ringpool.h>

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <wchar.h>

enum {
    BLOCK_BYTES = 65536,
    REPLACEMENT = 0xfffd,
    LAST_CHARACTER = 0x10ffff
};

static char **paths; /* a request's tag is its index here */

/* ---- The tracer ---- */

/* JSON must be UTF-8 and a name need not be, so each byte that is not becomes U+FFFD. */
static void print_string(const char *text)
{
    putchar('"');
    for (size_t left = strlen(text), size; left > 0; text += size, left -= size) {
        wchar_t character;
        size = mbrtowc(&character, text, left, &(mbstate_t){0});
        if (size > left || character > LAST_CHARACTER) {
            size = 1;
            printf("\\u%04x", REPLACEMENT);
        } else if (character < ' ' || character == '"' || character == '\\') {
            printf("\\u%04x", (unsigned)character);
        } else {
            fwrite(text, 1, size, stdout);
        }
    }
    putchar('"');
}

/* The observer runs on the attempt's own thread, just before it and just after. */
static void observe(void *user, const rp_event *event)
{
    (void)user;
    if (event->kind == RP_EVENT_START || event->attempt == 0)
        return;
    int64_t began_ns = rp_in_ns(0).ns - event->ran_ns;
    flockfile(stdout);
    printf(",\n{\"ph\":\"X\",\"pid\":%d,\"tid\":%d,\"ts\":%.3f,\"dur\":%.3f,\"name\":", getpid(), gettid(),
           (double)began_ns / 1e3, (double)event->ran_ns / 1e3);
    print_string(event->name ? event->name : "job");
    printf(",\"args\":{\"tag\":%" PRIu64 ",\"waited_us\":%.3f,\"result\":%d,\"request\":", event->tag,
           (double)event->waited_ns / 1e3, event->result);
    print_string(paths[event->tag]);
    fputs("}}", stdout);
    funlockfile(stdout);
}

/* ---- The work that is traced ---- */

static int read_block(rp_ctx *ctx, void *offset)
{
    char block[BLOCK_BYTES];
    int fd = open(paths[rp_ctx_tag(ctx)], O_RDONLY | O_CLOEXEC);
    int error = fd < 0 || pread(fd, block, sizeof block, *(off_t *)offset) < 0 ? errno : 0;
    if (fd >= 0)
        close(fd);
    return error;
}

static int open_file(rp_ctx *ctx, void *path)
{
    struct stat file;
    if (stat(path, &file) != 0)
        return errno;
    int result = RP_OK;
    for (off_t offset = 0; offset < file.st_size && result == RP_OK; offset += BLOCK_BYTES) {
        rp_job job = {.name = "read", .arg = &offset, .arg_size = sizeof offset, .continuation = true};
        result = rp_submit_job(rp_ctx_pool(ctx), &job, RP_FOREVER);
    }
    return result;
}

static void report(void *user, const rp_outcome *outcome)
{
    (void)user;
    warnx("%s: %s", paths[outcome->tag],
          outcome->result > 0 ? strerror(outcome->result) : rp_strerror(outcome->result));
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(2, "usage: trace FILE... >trace.json");
    paths = argv;
    setlocale(LC_CTYPE, "C.UTF-8");
    rp_pool *pool;
    if (rp_pool_create(&pool, &(rp_config){.observer = observe, .report = report}) != RP_OK ||
        rp_register(pool, "open", &(rp_definition){.fn = open_file}) != RP_OK ||
        rp_register(pool, "read", &(rp_definition){.fn = read_block}) != RP_OK)
        errx(2, "out of memory or threads");

    printf("[{\"ph\":\"M\",\"pid\":%d,\"name\":\"process_name\",\"args\":{\"name\":\"trace\"}}", getpid());
    int result = RP_OK;
    for (int i = 1; i < argc && result == RP_OK; i++)
        result = rp_submit_job(pool, &(rp_job){.name = "open", .arg = argv[i], .tag = i}, RP_FOREVER);
    if (result != RP_OK)
        warnx("%s", rp_strerror(result));
    rp_pool_wait(pool, RP_FOREVER);
    rp_stats stats;
    rp_pool_stats(pool, &stats);
    rp_pool_destroy(pool);
    if (puts("]") < 0 || fflush(stdout) != 0 || ferror(stdout))
        errx(1, "cannot write the trace");
    return result != RP_OK || stats.failed > 0;
}
