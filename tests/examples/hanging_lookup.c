/* A library for LD_PRELOAD, in which no name lookup ever returns, and none reaches the network. */
#include <stdio.h>
#include <unistd.h>

__attribute__((constructor)) static void announce(void)
{
    fputs("lookups will hang\n", stderr);
}

__attribute__((visibility("default"))) int getaddrinfo(void);

int getaddrinfo(void)
{
    for (;;)
        pause();
}
