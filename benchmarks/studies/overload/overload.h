/* What the overload study's cases share. go/main.go mirrors it and blocked.c: change them together. */
#ifndef STUDY_OVERLOAD_H
#define STUDY_OVERLOAD_H

#include <ringpool/deadline.h>

/* A pool of this size is soon full of jobs that sleep for a millisecond. */
enum {
    WORKERS = 2,
    CAPACITY = 64
};

/* Reports how long a blocking `offer` waits while other threads keep calling it with RP_NO_WAIT. */
void measure_overtaking(int (*offer)(rp_deadline deadline));

#endif
