/* Memory that malloc does not give. */
#ifndef RP_SYS_MEMORY_H
#define RP_SYS_MEMORY_H

#include "sys/compiler.h"

#include <stdint.h>

/* Zeroed and aligned to CACHE_PAIR, or NULL. Give it back with free(). */
void *rp_sys_alloc_aligned(size_t size);

/* Zeroed pages that cost nothing until touched, or NULL. */
void *rp_sys_map(size_t size);

/* The same, for memory of which only scattered parts are touched: it never gets huge pages. */
void *rp_sys_map_sparse(size_t size);

void rp_sys_unmap(void *pages, size_t size);

/* Gives the kernel the whole pages within memory whose content is no longer needed. It stays usable. */
void rp_sys_purge(void *memory, size_t size);

/* Asks for a line that this thread will soon write. */
ALWAYS_INLINE void prefetch_for_write(uintptr_t address)
{
#ifdef __x86_64__
    /* The builtin asks only for a shared copy unless the whole build targets newer processors. */
    __asm__ volatile("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch((const void *)address, 1);
#endif
}

#endif
