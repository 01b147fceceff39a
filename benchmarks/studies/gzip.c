/* gzip PROGRAM: times a parallel gzip that takes pigz's flags, on generated text, and checks what it writes.
 */
#include "study.h"

#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zlib.h>

enum {
    TEXT_BYTES = 16 << 20, /* 128 of pigz's blocks */
    VOCABULARY_BITS = 14,
    LONGEST_WORD = 10,
};

/* Random words, of which a few are common and most are rare, as in prose. */
static char *generate_text(void)
{
    char *text = bench_allocate(TEXT_BYTES + LONGEST_WORD + 1, 1), *next = text;
    for (uint64_t i = 1; next < text + TEXT_BYTES; i++) {
        uint64_t random = mix(i), rank = random >> (64 - VOCABULARY_BITS) >> random % VOCABULARY_BITS;
        uint64_t letters = mix(rank + 1);
        for (uint64_t length = 1 + letters % LONGEST_WORD; length > 0; length--)
            *next++ = (char)('a' + (letters /= 26) % 26);
        *next++ = i % 12 ? ' ' : '\n';
    }
    return text;
}

/* The files are in memory, so that no disk is timed. */
static int make_file(void)
{
    int fd = memfd_create("gzip", MFD_CLOEXEC);
    require(fd >= 0, "a file can be made");
    return fd;
}

static int64_t ns_of(struct timeval time)
{
    return time.tv_sec * NS_PER_SECOND + time.tv_usec * US;
}

static struct stopwatch run(char *const *command, int input, int output)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    lseek(input, 0, SEEK_SET);
    int64_t begin = now_ns();
    pid_t child;
    int error = posix_spawnp(&child, command[0], &files, NULL, command, environ), status;
    if (error)
        bench_fail("cannot start %s: %s", command[0], strerror(error));
    struct rusage usage;
    require(wait4(child, &status, 0, &usage) == child && status == 0, "the program succeeds");
    posix_spawn_file_actions_destroy(&files);
    return (struct stopwatch){now_ns() - begin, ns_of(usage.ru_utime) + ns_of(usage.ru_stime)};
}

/* It closes the file. */
static void check_output(int output, const char *text)
{
    lseek(output, 0, SEEK_SET);
    gzFile file = gzdopen(output, "r");
    char *copy = bench_allocate(TEXT_BYTES + 1, 1);
    require(file && gzread(file, copy, TEXT_BYTES + 1) == TEXT_BYTES && !gzdirect(file) &&
                gzclose(file) == Z_OK,
            "the output is a whole gzip file");
    require(memcmp(copy, text, TEXT_BYTES) == 0, "the output decompresses to the input");
    free(copy);
}

int main(int count, char **words)
{
    if (count != 2)
        bench_fail("Usage: %s PROGRAM", words[0]);
    char *text = generate_text(), *levels[] = {"-1", "-6"}, threads[16];
    snprintf(threads, sizeof threads, "%u", usable_cpus());
    int input = make_file();
    require(write(input, text, TEXT_BYTES) == TEXT_BYTES, "the input can be written");

    for (size_t i = 0; i < sizeof levels / sizeof *levels; i++) {
        title("16 MiB of text, level %s, a thread for each CPU", levels[i] + 1);
        int output = make_file();
        struct stopwatch took = run((char *[]){words[1], levels[i], "-p", threads, NULL}, input, output);
        off_t size = lseek(output, 0, SEEK_END);
        check_output(output, text);
        report("throughput", (double)TEXT_BYTES * US / (double)took.wall_ns, "MB/s");
        report_cpu(took);
        report("size", 100.0 * (double)size / TEXT_BYTES, "% of the input");
    }
    free(text);
    return 0;
}
