/* libuv's timers count whole milliseconds, so no lateness is given. They run on the loop's own thread. */
#include "periodic.h"

#include <uv.h>

static struct timer {
    uv_timer_t handle;
    int beats;
} timers[TIMERS];

static void beat(uv_timer_t *handle)
{
    if (++((struct timer *)handle)->beats == BEATS)
        uv_timer_stop(handle);
}

CASE(periodic)
{
    title(PERIODIC_TITLE);
    uv_loop_t *loop = uv_default_loop();
    for (int i = 0; i < TIMERS; i++) {
        uint64_t first_ms = (uint64_t)((PERIOD_NS / 2 + PERIOD_NS * i / TIMERS) / MS);
        require(uv_timer_init(loop, &timers[i].handle) == 0 &&
                    uv_timer_start(&timers[i].handle, beat, first_ms, PERIOD_NS / MS) == 0,
                "a timer starts");
    }
    uv_run(loop, UV_RUN_ONCE); /* until the first beat */
    struct stopwatch start = start_stopwatch();
    uv_run(loop, UV_RUN_DEFAULT);
    struct stopwatch took = read_stopwatch(start);
    for (int i = 0; i < TIMERS; i++)
        require(timers[i].beats == BEATS, "every timer has all its beats");
    report_cpu(took);
}
