/* The operations of sys/atomic.h on compiler builtins, which sanitizers and analysers understand.
 * Only on x86 is each of these read-modify-writes the full fence that it should be. */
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

ALWAYS_INLINE bool compare_swap(word *target, uint64_t expected, uint64_t desired)
{
    return __atomic_compare_exchange_n(&target->bits, &expected, desired, false, __ATOMIC_SEQ_CST,
                                       __ATOMIC_SEQ_CST);
}

ALWAYS_INLINE uint64_t exchange(word *target, uint64_t value)
{
    return __atomic_exchange_n(&target->bits, value, __ATOMIC_SEQ_CST);
}

ALWAYS_INLINE uint64_t fetch_add(word *target, uint64_t value)
{
    return __atomic_fetch_add(&target->bits, value, __ATOMIC_SEQ_CST);
}

ALWAYS_INLINE void set_bits(word *target, uint64_t bits)
{
    __atomic_fetch_or(&target->bits, bits, __ATOMIC_SEQ_CST);
}

ALWAYS_INLINE void clear_bits(word *target, uint64_t bits)
{
    __atomic_fetch_and(&target->bits, ~bits, __ATOMIC_SEQ_CST);
}

/* Keeps the compiler, but not the processor, from moving accesses across it. */
ALWAYS_INLINE void compiler_barrier(void)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

/* One step of a spin. */
ALWAYS_INLINE void cpu_pause(void)
{
    compiler_barrier();
}

#endif
