#include "sys/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void *rp_sys_alloc_aligned(size_t size)
{
    size = (size + CACHE_PAIR - 1) / CACHE_PAIR * CACHE_PAIR;
    void *memory = aligned_alloc(CACHE_PAIR, size);
    return memory ? memset(memory, 0, size) : NULL;
}

void *rp_sys_map(size_t size)
{
    void *pages =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void *rp_sys_map_sparse(size_t size)
{
    void *pages = rp_sys_map(size);
    if (pages)
        madvise(pages, size, MADV_NOHUGEPAGE);
    return pages;
}

void rp_sys_unmap(void *pages, size_t size)
{
    if (pages)
        munmap(pages, size);
}

void rp_sys_purge(void *memory, size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), lead = (0 - (uintptr_t)memory) % page;
    if (size >= lead + page)
        madvise((char *)memory + lead, (size - lead) / page * page, MADV_DONTNEED);
}
