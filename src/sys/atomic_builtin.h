/* The operations of sys/atomic.h on compiler builtins. Include that header, not this one. */
#ifndef RP_SYS_ATOMIC_BUILTIN_H
#define RP_SYS_ATOMIC_BUILTIN_H

ALWAYS_INLINE uint64_t load_relaxed(const word *from)
{
    return __atomic_load_n(&from->bits, __ATOMIC_RELAXED);
}

ALWAYS_INLINE uint64_t load_acquire(const word *from)
{
    return __atomic_load_n(&from->bits, __ATOMIC_ACQUIRE);
}

ALWAYS_INLINE void store_relaxed(word *to, uint64_t value)
{
    __atomic_store_n(&to->bits, value, __ATOMIC_RELAXED);
}

ALWAYS_INLINE void store_release(word *to, uint64_t value)
{
    __atomic_store_n(&to->bits, value, __ATOMIC_RELEASE);
}

/* Completes a read-modify-write that stored into a full fence. x86's locked instructions and Armv8.1's
 * atomic ones already are; Arm's exclusive load and store need a barrier after them. */
ALWAYS_INLINE void fence_after_rmw(void)
{
#if defined(__aarch64__) && !defined(__ARM_FEATURE_ATOMICS)
    __asm__ volatile("dmb ish" : : : "memory");
#endif
}

ALWAYS_INLINE bool compare_swap_once(word *target, uint64_t expected, uint64_t desired)
{
    bool swapped = __atomic_compare_exchange_n(&target->bits, &expected, desired, false, __ATOMIC_SEQ_CST,
                                               __ATOMIC_SEQ_CST);
    fence_after_rmw();
    return swapped;
}

ALWAYS_INLINE bool compare_swap(word *target, uint64_t expected, uint64_t desired)
{
    if (compare_swap_once(target, expected, desired))
        return true;
#ifdef __aarch64__
        /* A swap that fails is only an acquiring load, which may pass earlier stores. So the failure counts
         * only if the word still differs after a barrier. */
#ifdef __ARM_FEATURE_ATOMICS
    __asm__ volatile("dmb ish" : : : "memory");
#endif
    return load_acquire(target) == expected && compare_swap_once(target, expected, desired);
#else
    return false;
#endif
}

ALWAYS_INLINE uint64_t exchange(word *target, uint64_t value)
{
    uint64_t before = __atomic_exchange_n(&target->bits, value, __ATOMIC_SEQ_CST);
    fence_after_rmw();
    return before;
}

ALWAYS_INLINE uint64_t fetch_add(word *target, uint64_t value)
{
    uint64_t before = __atomic_fetch_add(&target->bits, value, __ATOMIC_SEQ_CST);
    fence_after_rmw();
    return before;
}

ALWAYS_INLINE void set_bits(word *target, uint64_t bits)
{
    __atomic_fetch_or(&target->bits, bits, __ATOMIC_SEQ_CST);
    fence_after_rmw();
}

ALWAYS_INLINE void clear_bits(word *target, uint64_t bits)
{
    __atomic_fetch_and(&target->bits, ~bits, __ATOMIC_SEQ_CST);
    fence_after_rmw();
}

/* Keeps the compiler, but not the processor, from moving accesses across it. */
ALWAYS_INLINE void compiler_barrier(void)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

/* One step of a spin. */
ALWAYS_INLINE void cpu_pause(void)
{
#ifdef __aarch64__
    /* Spins are timed by their pauses, and "yield" takes no time on most cores. */
    __asm__ volatile("isb" : : : "memory");
#else
    compiler_barrier();
#endif
}

#endif
