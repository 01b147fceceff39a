/* What the model needs from the real machine: memory, settings and a way out. */
#include "model.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void die(const char *why)
{
    fprintf(stderr, "coresim: %s\n", why);
    _exit(EXIT_FAILURE);
}

void *reserve(size_t bytes)
{
    void *pages =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        die("cannot reserve address space");
    return pages;
}

int setting(const char *name, int most, int otherwise)
{
    const char *text = getenv(name);
    if (!text)
        return otherwise;
    char *end;
    long value = strtol(text, &end, 10);
    if (*end || value < 1 || value > most) {
        char why[100];
        snprintf(why, sizeof why, "%s takes a whole number from 1 to %d", name, most);
        die(why);
    }
    return (int)value;
}
