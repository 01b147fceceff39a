/* Whether the cost of a call grows with how much else there is: children, keys, tokens, waiters or workers.
 */
#ifndef STUDY_COSTS_H
#define STUDY_COSTS_H

#include "pools.h"

/* Runs the scene with `count` of these things, and with ten times as many. Reports each of its costs. */
void compare_sizes(const char *things, int count, void (*scene)(int count));

/* A scene brackets each series of calls with these. The cost is the whole process's processor time. */
void begin_calls(void);
void end_calls(const char *what, int64_t calls);

/* Measures so many repeats of the statements. */
#define REPEAT(what, times, ...)                           \
    do {                                                   \
        begin_calls();                                     \
        for (int repeat = 0; repeat < (times); repeat++) { \
            __VA_ARGS__;                                   \
        }                                                  \
        end_calls(what, times);                            \
    } while (0)

rp_token *make_token(rp_token *parent);

#endif
