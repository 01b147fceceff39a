/* How the cases that every contender runs are timed. */
#ifndef STUDY_TIMING_H
#define STUDY_TIMING_H

#include "study.h"

#define MEASURE_NS (100 * MS)

/* Starts the contender, unless an earlier case has. */
void start_once(void);

/* Repeats the call for a while, and returns its mean time. The clock is read too seldom to count. */
double mean_ns(void (*call)(void));

void report_speed_up(double serial_ns, double split_ns);

#endif
