/*
 * Put in front of each of the library's sources, this lets a thread stall before any access to shared memory,
 * as if it had been preempted there. A race whose window is a few instructions then shows within seconds.
 */
#ifndef TESTS_STRESS_STALLS_STALL_H
#define TESTS_STRESS_STALLS_STALL_H

#include "sys/atomic.h"

/* Sleeps now and then. It keeps errno. */
void perhaps_stall(void);

#define load_relaxed(...) (perhaps_stall(), load_relaxed(__VA_ARGS__))
#define load_acquire(...) (perhaps_stall(), load_acquire(__VA_ARGS__))
#define store_release(...) (perhaps_stall(), store_release(__VA_ARGS__))
#define compare_swap(...) (perhaps_stall(), compare_swap(__VA_ARGS__))
#define exchange(...) (perhaps_stall(), exchange(__VA_ARGS__))
#define fetch_add(...) (perhaps_stall(), fetch_add(__VA_ARGS__))
#define fetch_sub(...) (perhaps_stall(), fetch_sub(__VA_ARGS__))
#define set_bits(...) (perhaps_stall(), set_bits(__VA_ARGS__))
#define clear_bits(...) (perhaps_stall(), clear_bits(__VA_ARGS__))

#undef own_add_relaxed
#undef own_add_release
#define own_add_relaxed(to, amount) store_relaxed(to, load_relaxed(to) + (amount))
#define own_add_release(to, amount) store_release(to, load_relaxed(to) + (amount))

#endif
