/* A pollable flag that is opened on first use. Its word holds the descriptor plus one, or 0. */
#ifndef RP_SYNC_FLAG_H
#define RP_SYNC_FLAG_H

#include "sys/atomic.h"
#include "sys/pollfd.h"

/* The descriptor, or -1. The acquire pairs with the swap in flag_open(). */
static inline int flag_fd(const word *flag)
{
    return (int)load_acquire(flag) - 1;
}

/* Returns false if descriptors ran out. */
static inline bool flag_open(word *flag)
{
    int fd = flag_fd(flag) < 0 ? rp_sys_flag_open() : -1;
    if (fd >= 0 && !compare_swap(flag, 0, (uint64_t)fd + 1))
        rp_sys_close(fd);
    return flag_fd(flag) >= 0;
}

static inline void flag_close(word *flag)
{
    if (flag_fd(flag) >= 0)
        rp_sys_close((int)exchange(flag, 0) - 1);
}

#endif
