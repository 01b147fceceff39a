/* The user's program that every consumer test builds. It uses only the installed header. */
#ifndef TOUR_H
#define TOUR_H

#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) check((condition), #condition, __FILE__, __LINE__)

static inline void check(int holds, const char *condition, const char *file, int line)
{
    if (!holds) {
        fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
        abort();
    }
}

/* Uses each feature of the library, and aborts on a wrong result. */
void tour(void);

#endif
