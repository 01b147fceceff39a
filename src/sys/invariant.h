/* Checks of the library's own invariants. Test builds define RP_ASSERTIONS; elsewhere they cost nothing. */
#ifndef RP_SYS_INVARIANT_H
#define RP_SYS_INVARIANT_H

#ifdef RP_ASSERTIONS
#include <stdio.h>
#include <stdlib.h>

static inline _Noreturn void invariant_failed(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: broken invariant: %s\n", file, line, condition);
    abort();
}

#define INVARIANT(condition) ((condition) ? (void)0 : invariant_failed(#condition, __FILE__, __LINE__))
#else
#define INVARIANT(condition) ((void)(0 && (condition)))
#endif

#endif
