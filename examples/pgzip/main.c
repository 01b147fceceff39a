/*
 * pgzip: gzips standard input to standard output on all CPUs. Blocks are compressed in parallel, and an
 * ordered group writes them in turn, with no lock. The pool's bound paces the reading, so memory is bounded.
 *
 * As in pigz, each block has the end of the one before as its dictionary and stops on a byte boundary, so the
 * blocks join into one deflate stream that is almost as small as a serial one.
 */
#include "common/number.h"

#include <ringpool/ringpool.h>
#include <zlib.h>

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    BLOCK = 128 * 1024,         /* bytes; loading the dictionary is then a small part of a job */
    WINDOW = 1 << MAX_WBITS,    /* bytes that deflate can refer back to */
    PACKED = BLOCK + BLOCK / 8, /* bytes; more than incompressible input can grow to */
    MEMORY_LEVEL = 8,           /* zlib's default */
    BLOCKS_PER_THREAD = 4,      /* that may wait, so that one slow block idles no worker */
    DEFAULT_BLOCKS = 128        /* that may wait when the pool chooses the number of threads */
};

struct block {
    unsigned history, size, packed_size;
    uLong crc;
    unsigned char input[WINDOW + BLOCK]; /* the dictionary ends, and the block starts, at WINDOW */
    unsigned char packed[PACKED];
};

static int level = 6;
static uLong total_crc, total_size; /* Only `done` writes these, one job at a time. */

static void emit(const void *bytes, size_t size)
{
    if (fwrite(bytes, 1, size, stdout) != size) {
        warn("cannot write");
        _exit(1); /* Other threads are still running, so exit() would not be safe. */
    }
}

static int open_deflater(void *user, unsigned index, void **local)
{
    (void)user, (void)index;
    z_stream *stream = calloc(1, sizeof *stream);
    if (!stream || deflateInit2(stream, level, Z_DEFLATED, -MAX_WBITS, MEMORY_LEVEL, Z_DEFAULT_STRATEGY)) {
        free(stream);
        return RP_ENOMEM;
    }
    *local = stream;
    return RP_OK;
}

static void close_deflater(void *user, unsigned index, void *stream)
{
    (void)user, (void)index;
    deflateEnd(stream);
    free(stream);
}

/* A short block, which may be empty, is the last. */
static int compress_block(rp_ctx *ctx, void *arg)
{
    struct block *block = arg;
    z_stream *stream = rp_ctx_local(ctx);
    deflateReset(stream);
    deflateSetDictionary(stream, block->input + WINDOW - block->history, block->history);
    stream->next_in = block->input + WINDOW;
    stream->avail_in = block->size;
    stream->next_out = block->packed;
    stream->avail_out = PACKED;
    int state = deflate(stream, block->size < BLOCK ? Z_FINISH : Z_SYNC_FLUSH);
    block->packed_size = PACKED - stream->avail_out;
    block->crc = crc32(0, block->input + WINDOW, block->size);
    return state < 0 || stream->avail_out == 0 ? -EOVERFLOW : 0;
}

static void write_block(void *arg, const rp_outcome *outcome)
{
    struct block *block = arg;
    if (outcome->end == RP_END_SUCCEEDED) {
        emit(block->packed, block->packed_size);
        total_crc = crc32_combine(total_crc, block->crc, block->size);
        total_size += block->size;
    }
    free(block);
}

/* Returns RP_OK, a refusal, or a negated errno. */
static int submit_input(rp_pool *pool, rp_group *group)
{
    static unsigned char tail[WINDOW];
    for (unsigned history = 0;; history = WINDOW) {
        struct block *block = malloc(sizeof *block);
        if (!block)
            return RP_ENOMEM;
        unsigned size = block->size = fread(block->input + WINDOW, 1, BLOCK, stdin);
        block->history = history;
        memcpy(block->input, tail, WINDOW);
        memcpy(tail, block->input + size, WINDOW);
        rp_job job = {.fn = compress_block, .arg = block, .done = write_block, .group = group};
        int result = ferror(stdin) ? -errno : rp_submit_job(pool, &job, RP_FOREVER);
        if (result != RP_OK)
            free(block);
        if (result != RP_OK || size < BLOCK)
            return result;
    }
}

int main(int argc, char **argv)
{
    rp_config config = {.name = "pgzip", .worker_init = open_deflater, .worker_exit = close_deflater};
    int option;
    while ((option = getopt(argc, argv, "123456789cp:")) != -1 && option != '?') {
        if (option == 'p')
            config.workers = whole_number("-p", 1, RP_MAX_WORKERS);
        else if (option != 'c') /* It always writes to standard output. */
            level = option - '0';
    }
    if (option == '?' || optind < argc || isatty(STDOUT_FILENO))
        errx(2, "usage: pgzip [-1 to -9] [-p THREADS] <FILE >FILE.gz");
    config.capacity = config.workers ? config.workers * BLOCKS_PER_THREAD : DEFAULT_BLOCKS;

    rp_pool *pool;
    rp_group *group;
    if (rp_pool_create(&pool, &config) || rp_group_create(&group, NULL, RP_ORDERED | RP_CANCEL_ON_FAILURE))
        errx(1, "out of memory or threads");
    setvbuf(stdout, NULL, _IONBF, 0);
    emit("\x1f\x8b\x08\0\0\0\0\0\0\x03", 10); /* RFC 1952: deflate, no name or time, made on Unix */
    int result = submit_input(pool, group);
    rp_pool_destroy(pool);
    result = rp_group_result(group) ? rp_group_result(group) : result;
    rp_group_release(group);
    if (result != RP_OK) /* With no trailer, the output cannot pass for the whole. */
        errx(1, "cannot compress the input: %s", result > RP_EFULL ? strerror(-result) : rp_strerror(result));
    emit((uint32_t[]){htole32(total_crc), htole32(total_size)}, 8);
    if (fclose(stdout) != 0)
        err(1, "cannot write");
    return 0;
}
