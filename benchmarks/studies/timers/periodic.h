/* The periodic jobs that each contender keeps. Their first beats are spread evenly over one period. */
#ifndef STUDY_PERIODIC_H
#define STUDY_PERIODIC_H

#include "study.h"

#define PERIODIC_TITLE "10,000 periodic jobs at 100 ms"
#define PERIOD_NS (100 * MS)

enum {
    TIMERS = 10000,
    BEATS = 10
};

#endif
