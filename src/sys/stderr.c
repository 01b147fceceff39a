/*
 * Descriptor 2 shares its flags with other processes, so it cannot be made non-blocking. Instead one thread
 * at a time polls for room and then writes. The system calls are raw, because libc's are cancellation points.
 */
#include "sys/stderr.h"

#include "sys/clock.h"
#include "sys/futex.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* How long stderr may take nothing: longer than a live reader is usually descheduled. */
#define PATIENCE_NS (100 * NS_PER_MS)

/* The lock on writing. It holds the id of the process, so that a forked child sees its parent's as free. */
static word writer;
static word progress; /* counts the times that stderr was seen to take something */

/* Returns false if the holder is stuck, as it can be when another process takes the room that it saw. */
static bool lock_writer(void)
{
    uint64_t self = (uint64_t)getpid(), seen = 0;
    for (int64_t deadline = 0;;) {
        uint64_t holder = load_relaxed(&writer), latest = load_relaxed(&progress);
        if (holder != self && compare_swap(&writer, holder, self))
            return true;
        if (deadline == 0 || latest != seen)
            deadline = rp_sys_now() + 2 * PATIENCE_NS;
        else if (has_passed(deadline))
            return false;
        seen = latest;
        rp_sys_futex_wait(&writer, self, deadline);
    }
}

static void unlock_writer(void)
{
    exchange(&writer, 0);
    rp_sys_futex_wake(&writer, 1);
}

/* An error counts as room, since a write then fails at once. */
static bool wait_for_room(int64_t deadline)
{
    struct pollfd wanted = {.fd = STDERR_FILENO, .events = POLLOUT};
    long ready;
    do {
        /* Any time but zero is a sleep, of the timer's slack at least. */
        int64_t ns = deadline - rp_sys_now();
        struct timespec left = ns > 0 ? timespec_of(ns) : (struct timespec){0};
        ready = syscall(SYS_ppoll, &wanted, 1, &left, NULL, 0);
    } while (ready < 0 && errno == EINTR);
    return ready != 0;
}

/* What waits in a socket, terminal or pipe. A slow reader changes this long before poll reports room. */
static int unread_bytes(void)
{
    int bytes = 0;
    if (syscall(SYS_ioctl, STDERR_FILENO, TIOCOUTQ, &bytes) != 0)
        syscall(SYS_ioctl, STDERR_FILENO, FIONREAD, &bytes);
    return bytes;
}

static bool wait_while_read(void)
{
    if (wait_for_room(0))
        return true;
    for (;;) {
        int before = unread_bytes();
        if (wait_for_room(rp_sys_now() + PATIENCE_NS))
            return true;
        if (unread_bytes() == before)
            return false;
        fetch_add(&progress, 1);
    }
}

/* A pipe or socket with room takes PIPE_BUF bytes at once, but a terminal may have room for only one. So a
 * terminal is opened anew, which gives it flags of its own. */
static long write_some(const char *text, size_t length)
{
    long own = -1;
    if (isatty(STDERR_FILENO))
        own = syscall(SYS_openat, AT_FDCWD, "/proc/self/fd/2", O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    long written = syscall(SYS_write, own >= 0 ? own : STDERR_FILENO, text, MIN(length, PIPE_BUF));
    if (own >= 0)
        syscall(SYS_close, own);
    return written;
}

static long write_without_sigpipe(const char *text, size_t length)
{
    sigset_t sigpipe, before, pending;
    sigemptyset(&sigpipe);
    sigaddset(&sigpipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &sigpipe, &before);
    sigpending(&pending);
    long written = write_some(text, length);
    if (written < 0 && errno == EPIPE && !sigismember(&pending, SIGPIPE)) {
        syscall(SYS_rt_sigtimedwait, &sigpipe, NULL, &(struct timespec){0}, sizeof(uint64_t));
        errno = EPIPE;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return written;
}

static bool write_all(const char *text, size_t length)
{
    for (int64_t deadline = NEVER; length > 0;) {
        if (!wait_while_read())
            return false;
        long written = write_without_sigpipe(text, length);
        if (written > 0) {
            text += written;
            length -= (size_t)written;
            deadline = NEVER;
            fetch_add(&progress, 1);
        } else if (written == 0 || (errno != EAGAIN && errno != EINTR) || has_passed(deadline)) {
            return false;
        } else if (deadline == NEVER) {
            deadline = rp_sys_now() + PATIENCE_NS;
        }
    }
    return true;
}

/* The caller holds the lock. Returns false if the count is still owed. */
static bool write_count(struct stderr_log *log)
{
    uint64_t count = load_relaxed(&log->left_out);
    if (count == 0)
        return true;
    char line[96];
    int length = snprintf(line, sizeof line, "ringpool: %" PRIu64 " line%s left out while stderr was full\n",
                          count, count == 1 ? "" : "s");
    if (!write_all(line, (size_t)length))
        return false;
    fetch_sub(&log->left_out, count);
    return true;
}

static bool is_still_stalled(const struct stderr_log *log)
{
    return load_relaxed(&log->left_out) != 0 && !wait_for_room(0);
}

void rp_sys_stderr_line(struct stderr_log *log, const char *line, size_t length)
{
    int saved = errno;
    bool locked = !is_still_stalled(log) && lock_writer();
    /* The thread that held the lock may have given up meanwhile, and then this one need not wait too. */
    if (!locked || is_still_stalled(log) || !write_count(log) || !write_all(line, length))
        fetch_add(&log->left_out, 1);
    if (locked)
        unlock_writer();
    errno = saved;
}

void rp_sys_stderr_flush(struct stderr_log *log)
{
    int saved = errno;
    if (load_relaxed(&log->left_out) != 0 && lock_writer()) {
        write_count(log);
        unlock_writer();
    }
    errno = saved;
}
