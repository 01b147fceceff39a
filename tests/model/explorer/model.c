/* The parts of model.h that need nothing of the scheduler's insides. */
#include "explorer/machine.h"

#include <limits.h>

unsigned pick(unsigned count)
{
    return ask(ASK_PICK, (uint32_t)((UINT64_C(1) << count) - 1));
}

unsigned vary(unsigned count)
{
    return ask(ASK_VARY, (uint32_t)((UINT64_C(1) << count) - 1));
}

void set_racing(bool on)
{
    run.racing = on;
}

void dawdle(void)
{
    step(true);
}

uint64_t work_done(void)
{
    return run.steps + run.accesses;
}

bool memory_is_weak(void)
{
    return machine_is_weak();
}

unsigned this_thread(void)
{
    return run.thread;
}

/* Only those whose count has come are woken, or each addition would multiply the schedules. */
static struct wish {
    const struct tally *tally;
    unsigned count;
} wishes[MOST_THREADS];

void tally_add(struct tally *tally)
{
    step(true);
    TRACE("%s", "adds to a tally");
    release_to(&tally->released);
    tally->count++;
    for (struct wish *wish = wishes; wish < wishes + MOST_THREADS; wish++)
        if (wish->tally == tally && wish->count == tally->count)
            wake(wish, INT_MAX);
}

void tally_await(struct tally *tally, unsigned count)
{
    wishes[run.thread] = (struct wish){tally, count};
    if (tally->count < count)
        sleep_on(&wishes[run.thread], NEVER, false, "tally");
    acquire_from(&tally->released);
}
