/*
 * The build puts this before each source file, and hides all other names. So a shared object that links the
 * archive exports only what the public headers declare.
 */
#ifndef RP_SYS_EXPORTS_H
#define RP_SYS_EXPORTS_H

#pragma GCC visibility push(default)
#include <ringpool/ringpool.h>
#pragma GCC visibility pop

/*
 * Every object file refers to this table of the public functions, so the linker takes all of the archive or
 * none. Otherwise two shared objects could each export a part of it, and the loader would mix calls into two
 * copies, which number threads differently.
 */
extern void (*const rp_whole_library[])(void);
__attribute__((used)) static const void *const links_whole_library = rp_whole_library;

#endif
