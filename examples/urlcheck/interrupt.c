#include "interrupt.h"

#include <err.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

static sigset_t stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    return signals;
}

/* Returns the next signal, or 0 once `quit_fd` is readable. */
static int next_signal(int signal_fd, int quit_fd)
{
    struct pollfd fds[] = {{.fd = signal_fd, .events = POLLIN}, {.fd = quit_fd, .events = POLLIN}};
    struct signalfd_siginfo info;
    TEMP_FAILURE_RETRY(poll(fds, 2, -1));
    return fds[0].revents && read(signal_fd, &info, sizeof info) > 0 ? (int)info.ssi_signo : 0;
}

static void *watch(void *arg)
{
    struct interrupt *interrupt = arg;
    interrupt->signal = next_signal(interrupt->signal_fd, interrupt->quit_fd);
    if (interrupt->signal) {
        rp_token_cancel(interrupt->token);
        eventfd_write(interrupt->stop_fd, 1);
        int again = next_signal(interrupt->signal_fd, interrupt->quit_fd);
        if (again)
            _exit(128 + again);
    }
    return NULL;
}

void interrupt_start(struct interrupt *interrupt)
{
    sigset_t signals = stop_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    *interrupt = (struct interrupt){.stop_fd = eventfd(0, EFD_CLOEXEC),
                                    .quit_fd = eventfd(0, EFD_CLOEXEC),
                                    .signal_fd = signalfd(-1, &signals, SFD_CLOEXEC)};
    if (interrupt->stop_fd < 0 || interrupt->quit_fd < 0 || interrupt->signal_fd < 0 ||
        rp_token_create(&interrupt->token, NULL, RP_FOREVER) != RP_OK ||
        pthread_create(&interrupt->thread, NULL, watch, interrupt) != 0)
        errx(2, "out of memory, threads or descriptors");
}

int interrupt_finish(struct interrupt *interrupt)
{
    eventfd_write(interrupt->quit_fd, 1);
    pthread_join(interrupt->thread, NULL);
    rp_token_release(interrupt->token);
    close(interrupt->stop_fd);
    close(interrupt->quit_fd);
    close(interrupt->signal_fd);
    return interrupt->signal;
}
