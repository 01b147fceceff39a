/* What things cost on the simulated machine. Every figure rests on these: never change one to meet a target.
 */
#ifndef CORESIM_COSTS_H
#define CORESIM_COSTS_H

/* The model counts time in picoseconds. */
#define NS 1000LL

enum {
    INSTRUCTION = 120,      /* about two and a half a cycle at 3.3 GHz */
    LOCKED = 5 * NS,        /* a read-modify-write on a line that the core owns */
    PAUSE = 20 * NS,        /* the pause instruction */
    CLOCK = 20 * NS,        /* clock_gettime, which does not enter the kernel */
    ALLOCATION = 15 * NS,   /* malloc or free, from the thread's own cache */
    COPY_CALL = 2 * NS,     /* memcpy or memset, before the first byte */
    COPY_BYTE = 30,         /* and for each byte */
    SYSCALL = 300 * NS,     /* entering and leaving the kernel */
    WAKE_CALL = 1500 * NS,  /* the waker's time, for each thread woken */
    WAKE_DELAY = 8000 * NS, /* until a woken or new thread runs */
    MEMBARRIER = 5000 * NS, /* the caller's time; the other cores pay nothing */

    FILL_BUFFERS = 12, /* stores and prefetches that a core can have in flight */
    STREAMS = 8,       /* runs of adjacent lines that a core's hardware prefetcher follows */
    STREAM_AHEAD = 2,  /* lines that it runs ahead */

    /* The defaults of the settings that README.md describes. */
    DEFAULT_NEAR_NS = 60,
    DEFAULT_CLUSTER = 8,
    DEFAULT_CORES = 64,
};

#endif
