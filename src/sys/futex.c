#include "sys/futex.h"

#include "sys/clock.h"

#include <errno.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

static long futex_call(word *futex, int operation, uint32_t value, const struct timespec *until)
{
    char *low_half = (char *)futex + (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? sizeof(uint32_t) : 0);
    int saved = errno;
    long result = syscall(SYS_futex, low_half, operation, value, until, NULL, FUTEX_BITSET_MATCH_ANY);
    errno = saved;
    return result;
}

void rp_sys_futex_wait(word *futex, uint64_t seen, int64_t deadline)
{
    struct timespec until = timespec_of(deadline);
    futex_call(futex, FUTEX_WAIT_BITSET_PRIVATE, (uint32_t)seen, deadline == NEVER ? NULL : &until);
}

int rp_sys_futex_wake(word *futex, int count)
{
    return (int)futex_call(futex, FUTEX_WAKE_PRIVATE, (uint32_t)count, NULL);
}

static bool membarrier_call(int command)
{
    int saved = errno;
    bool done = syscall(SYS_membarrier, command, 0, 0) == 0;
    errno = saved;
    return done;
}

bool rp_sys_membarrier_enable(void)
{
#ifdef BUILT_WITH_TSAN
    return false; /* the sanitizer cannot see it */
#else
    return membarrier_call(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
#endif
}

bool rp_sys_membarrier(void)
{
    return membarrier_call(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
}
