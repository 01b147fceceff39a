#include "sys/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

void *rp_sys_alloc_aligned(size_t size)
{
    size = (size + CACHE_PAIR - 1) / CACHE_PAIR * CACHE_PAIR;
    void *memory = aligned_alloc(CACHE_PAIR, size);
    return memory ? memset(memory, 0, size) : NULL;
}

void *rp_sys_map(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
    /* Emulators and kernels before 4.14 refuse. Only the detection of a fork is lost there. */
    madvise(pages, size, MADV_WIPEONFORK);
    return pages;
}

void rp_sys_unmap(void *pages, size_t size)
{
    if (pages)
        munmap(pages, size);
}
