/* Descriptors for callers to poll. All are non-blocking and close-on-exec. Opening gives -1 on failure. */
#ifndef RP_SYS_POLLFD_H
#define RP_SYS_POLLFD_H

#include <stdint.h>

/* A flag is readable from a raise to the next lower. Raising is async-signal-safe and keeps errno. */
int rp_sys_flag_open(void);
void rp_sys_flag_raise(int fd);
void rp_sys_flag_lower(int fd);

/* An alarm is readable from the time that it was last set to. */
int rp_sys_alarm_open(void);
void rp_sys_alarm_set(int fd, int64_t time);

void rp_sys_close(int fd);

#endif
