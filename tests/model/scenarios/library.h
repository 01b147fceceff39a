/* For scenarios in which two threads call the library's own components. */
#ifndef MODEL_LIBRARY_H
#define MODEL_LIBRARY_H

/* The explorer has a constant of the same name. */
#define MOST_THREADS MOST_LINUX_THREADS
#include "family/members.h"
#include "lane/bound.h"
#include "lane/due.h"
#include "lane/life.h"
#include "lane/ready.h"
#include "lane/reaper.h"
#include "pool/stats.h"
#include "sched/controls.h"
#include "sched/runner.h"
#include "split/parts.h"
#include "sync/flag.h"
#undef MOST_THREADS

#include "explorer/model.h"

#include <ringpool/ringpool.h>

#include <string.h>

static inline void run_together(void (*first)(void), void (*second)(void))
{
    set_racing(true);
    unsigned one = spawn(first), other = spawn(second);
    join(one);
    join(other);
    set_racing(false);
}

#endif
