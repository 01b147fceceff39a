/* Turns SIGINT and SIGTERM into a cancelled token. A handler could not: cancelling is not async-signal-safe.
 * A second signal ends the process at once. */
#ifndef URLCHECK_INTERRUPT_H
#define URLCHECK_INTERRUPT_H

#include <ringpool/ringpool.h>

#include <pthread.h>

struct interrupt {
    rp_token *token; /* cancelled by the signal */
    int stop_fd;     /* readable after the signal */
    int quit_fd;     /* tells the thread to leave */
    int signal_fd;
    int signal;
    pthread_t thread;
};

/* Call it before any other thread starts. Exits on failure. */
void interrupt_start(struct interrupt *interrupt);

/* Frees everything. Returns the signal that arrived, or 0. */
int interrupt_finish(struct interrupt *interrupt);

#endif
