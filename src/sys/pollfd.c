#include "sys/pollfd.h"

#include "sys/clock.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* Bypasses read() and write(), which are cancellation points, and which ThreadSanitizer would report as
 * racing with the descriptor's creation on another thread. */
static void transfer(long call, int fd)
{
    int saved = errno;
    eventfd_t count = 1;
    syscall(call, fd, &count, sizeof count);
    errno = saved;
}

int rp_sys_flag_open(void)
{
    return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

void rp_sys_flag_raise(int fd)
{
    transfer(SYS_write, fd);
}

void rp_sys_flag_lower(int fd)
{
    transfer(SYS_read, fd);
}

int rp_sys_alarm_open(void)
{
    return timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
}

void rp_sys_alarm_set(int fd, int64_t time)
{
    timerfd_settime(fd, TFD_TIMER_ABSTIME, &(struct itimerspec){.it_value = timespec_of(time)}, NULL);
}

void rp_sys_close(int fd)
{
    close(fd);
}
