/* How much processor this process may use. */
#ifndef RP_SYS_CPUS_H
#define RP_SYS_CPUS_H

enum {
    MAX_CPUS = 8192 /* the most that a Linux kernel can be built for */
};

/* CPUs in the calling thread's affinity mask; at least 1. */
unsigned rp_sys_cpus_allowed(void);

/* One more than the highest number that a CPU of this machine can have, allowed or not; or MAX_CPUS if that
 * cannot be read. `root` is as below. */
unsigned rp_sys_cpus_possible(const char *root);

/* The smallest CPU quota of this process's cgroups (v1 or v2) and their ancestors, in CPUs rounded up; or 0
 * for none. `root` is put before every path: "" for the real files. */
unsigned rp_sys_cpu_quota(const char *root);

/* How many cpu_pause() calls take a microsecond here. It varies tenfold between processors. */
unsigned rp_sys_pauses_per_us(void);

#endif
