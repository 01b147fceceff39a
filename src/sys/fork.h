/* Tells an object that it has been inherited across a fork. */
#ifndef RP_SYS_FORK_H
#define RP_SYS_FORK_H

#include "sys/atomic.h"

struct fork_mark {
    const word *current; /* the process's generation, which a fork changes */
    uint64_t generation; /* what that was when the mark was made */
};

/* Returns false if memory ran out. A mark holds nothing that needs freeing. */
bool rp_sys_fork_mark(struct fork_mark *mark);

/* Whether the process has come from a fork since the library was loaded. */
bool rp_sys_is_forked_child(void);

/* It is async-signal-safe. */
static inline bool fork_mark_is_inherited(const struct fork_mark *mark)
{
    return load_relaxed(mark->current) != mark->generation;
}

#endif
