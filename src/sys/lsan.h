/*
 * LeakSanitizer looks in no mapping unless it is told to, so it would take for a leak whatever only a mapping
 * points to. The hooks are weak, and other programs lack them.
 */
#ifndef RP_SYS_LSAN_H
#define RP_SYS_LSAN_H

#include <stddef.h>

extern void __lsan_register_root_region(const void *start, size_t size) __attribute__((weak));
extern void __lsan_unregister_root_region(const void *start, size_t size) __attribute__((weak));

static inline void lsan_scan(const void *pages, size_t size)
{
    if (pages && __lsan_register_root_region)
        __lsan_register_root_region(pages, size);
}

static inline void lsan_stop_scanning(const void *pages, size_t size)
{
    if (pages && __lsan_unregister_root_region)
        __lsan_unregister_root_region(pages, size);
}

#endif
