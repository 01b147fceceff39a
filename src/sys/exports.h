/*
 * The build puts this before each source file, and hides all other names. So a shared object that links the
 * archive exports only what the public headers declare.
 */
#ifndef RP_SYS_EXPORTS_H
#define RP_SYS_EXPORTS_H

#pragma GCC visibility push(default)
#include <ringpool/ringpool.h>
#pragma GCC visibility pop

#endif
