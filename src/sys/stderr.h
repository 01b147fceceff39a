/* Lines on descriptor 2 that cannot hold up a pool for long, whoever is or is not reading. */
#ifndef RP_SYS_STDERR_H
#define RP_SYS_STDERR_H

#include "sys/atomic.h"

/* A zeroed log is ready, and any number of threads may use it. */
struct stderr_log {
    word left_out; /* lines that are neither written nor owned up to */
};

/* Writes a line, which includes its newline. It waits while stderr is taking anything. Once that has taken
 * nothing for about 100 ms, lines are only counted until it has room, and then one line says how many. It
 * keeps errno, raises no SIGPIPE and is not a cancellation point. */
void rp_sys_stderr_line(struct stderr_log *log, const char *line, size_t length);

/* Says how many lines were left out, if any were and stderr takes that within about 100 ms. */
void rp_sys_stderr_flush(struct stderr_log *log);

#endif
