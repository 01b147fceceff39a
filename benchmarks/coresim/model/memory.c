/* The C library's memory calls. `as` sends rewritten code's calls of NAME to sim_NAME. */
#include "model.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_BYTES_TOUCHED = 4096 /* the rest of a longer block costs time, but moves no lines */
};

static void touch(const void *start, size_t bytes, void (*access)(const void *))
{
    uintptr_t end = (uintptr_t)start + MIN(bytes, MOST_BYTES_TOUCHED);
    for (uintptr_t at = (uintptr_t)start / LINE_BYTES * LINE_BYTES; at < end; at += LINE_BYTES)
        access((const void *)at);
    spend(COPY_CALL + (int64_t)bytes * COPY_BYTE);
}

void *sim_memmove(void *to, const void *from, size_t bytes)
{
    touch(from, bytes, sim_load);
    touch(to, bytes, sim_store);
    return memmove(to, from, bytes);
}

void *sim_memcpy(void *to, const void *from, size_t bytes)
{
    return sim_memmove(to, from, bytes);
}

void *sim_memset(void *to, int byte, size_t bytes)
{
    touch(to, bytes, sim_store);
    return memset(to, byte, bytes);
}

void *sim_malloc(size_t bytes)
{
    spend(ALLOCATION);
    return malloc(bytes);
}

void *sim_calloc(size_t count, size_t bytes)
{
    spend(ALLOCATION);
    return calloc(count, bytes);
}

void *sim_realloc(void *memory, size_t bytes)
{
    spend(ALLOCATION);
    return realloc(memory, bytes);
}

void *sim_aligned_alloc(size_t alignment, size_t bytes)
{
    spend(ALLOCATION);
    return aligned_alloc(alignment, bytes);
}

void sim_free(void *memory)
{
    spend(ALLOCATION);
    free(memory);
}
