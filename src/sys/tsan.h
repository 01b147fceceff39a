/*
 * Tells a user's ThreadSanitizer about the ordering inside an archive that was built without it. The hooks
 * are weak, so they cost other programs one untaken branch. Our own sanitizer build leaves them out, so that
 * it checks the real atomics.
 */
#ifndef RP_SYS_TSAN_H
#define RP_SYS_TSAN_H

#include "sys/compiler.h"

#include <stdbool.h>
#include <stdint.h>

extern void __tsan_acquire(void *address) __attribute__((weak));
extern void __tsan_release(void *address) __attribute__((weak));

static inline bool tsan_needs_hints(void)
{
#ifdef BUILT_WITH_TSAN
    return false;
#else
    return __tsan_acquire != NULL;
#endif
}

/* What precedes a release of an address happens before what follows a later acquire of it. */
static inline void tsan_release(const void *address)
{
    if (unlikely(tsan_needs_hints()))
        __tsan_release((void *)(uintptr_t)address);
}

static inline void tsan_acquire(const void *address)
{
    if (unlikely(tsan_needs_hints()))
        __tsan_acquire((void *)(uintptr_t)address);
}

#endif
