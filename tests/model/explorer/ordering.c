/*
 * What each thread knows of the others, on the machines with weak memory. These are C11's rules for release,
 * acquire and sequentially consistent fences, kept as vector clocks, as in loom and in ThreadSanitizer.
 *
 * A thread counts its own epochs. Each release ends one, so that what follows is not released with it.
 */
#include "explorer/machine.h"

#include <string.h>

struct observer observers[MOST_THREADS];

/* What every thread had seen at its last fence. Fences take effect in the order in which they run. */
static struct clock fenced;

static void advance(struct clock *restrict clock, const struct clock *restrict other)
{
    for (unsigned thread = 0; thread < MOST_THREADS; thread++)
        clock->of[thread] = MAX(clock->of[thread], other->of[thread]);
}

void learn(struct knowledge *knowledge, const struct knowledge *other)
{
    advance(&knowledge->happened, &other->happened);
    advance(&knowledge->visible, &other->visible);
}

static void begin_epoch(unsigned thread)
{
    struct knowledge *knows = &observers[thread].knows;
    knows->visible.of[thread] = ++knows->happened.of[thread];
}

static void release_by(unsigned thread, struct knowledge *message)
{
    learn(message, &observers[thread].knows);
    begin_epoch(thread);
}

void release_to(struct knowledge *message)
{
    if (machine_is_weak())
        release_by(run.thread, message);
}

void acquire_from(const struct knowledge *message)
{
    if (machine_is_weak())
        learn(&observers[run.thread].knows, message);
}

/* Two fences order what their threads can read, but neither happens before the other: that takes a store
 * after one which is read before the other. */
static void fence_on(unsigned thread)
{
    struct observer *observer = &observers[thread];
    learn(&observer->knows, &observer->unacquired);
    advance(&fenced, &observer->knows.visible);
    observer->knows.visible = fenced;
    observer->at_fence = observer->knows;
    begin_epoch(thread);
}

void fence(void)
{
    if (machine_is_weak())
        fence_on(run.thread);
}

void acquire_from_all(void)
{
    for (unsigned thread = 0; machine_is_weak() && thread < MOST_THREADS; thread++)
        if (thread != run.thread)
            release_by(thread, &observers[run.thread].knows);
}

/* The kernel interrupts each thread, which orders it with the caller in both directions. */
void fence_everywhere(void)
{
    if (!machine_is_weak())
        return;
    struct knowledge before = {0};
    fence();
    release_to(&before);
    for (unsigned thread = 0; thread < MOST_THREADS; thread++) {
        learn(&observers[thread].knows, &before);
        fence_on(thread);
    }
    acquire_from_all();
    fence();
}

struct moment this_moment(void)
{
    return (struct moment){run.thread, observers[run.thread].knows.happened.of[run.thread]};
}

bool has_happened(struct moment moment)
{
    const struct clock *happened = &observers[run.thread].knows.happened;
    return moment.epoch > 0 && (!machine_is_weak() || moment.epoch <= happened->of[moment.thread]);
}

void ordering_begin_run(void)
{
    memset(observers, 0, sizeof observers);
    fenced = (struct clock){0};
    for (unsigned thread = 0; thread < MOST_THREADS; thread++)
        begin_epoch(thread);
}
