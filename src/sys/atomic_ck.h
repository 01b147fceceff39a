/* The operations of sys/atomic.h on ConcurrencyKit, for x86, where each of its read-modify-writes is a full
 * fence to both the processor and the compiler. Include that header, not this one. */
#ifndef RP_SYS_ATOMIC_CK_H
#define RP_SYS_ATOMIC_CK_H

/* Left alone, some versions of ConcurrencyKit pick compiler builtins with a fence on every access. */
#define CK_USE_CC_BUILTINS 0
#include <ck_md.h>
#include <ck_pr.h>

/* ConcurrencyKit's loads and stores are assembly. Everything must be loaded again after one, and in a loop
 * gcc spends a register on each address. So these are volatile accesses, like Linux's READ_ONCE and
 * WRITE_ONCE, between its fences. */
ALWAYS_INLINE uint64_t load_relaxed(const word *from)
{
    return *(const volatile uint64_t *)&from->bits;
}

ALWAYS_INLINE uint64_t load_acquire(const word *from)
{
    uint64_t value = load_relaxed(from);
    ck_pr_fence_acquire();
    return value;
}

ALWAYS_INLINE void store_relaxed(word *to, uint64_t value)
{
    *(volatile uint64_t *)&to->bits = value;
}

ALWAYS_INLINE void store_release(word *to, uint64_t value)
{
    ck_pr_fence_release();
    store_relaxed(to, value);
}

/* ConcurrencyKit's additions all lock, and a volatile one takes three instructions. This takes one, and a
 * plain job has seven of them. */
ALWAYS_INLINE void add_unlocked(word *to, uint64_t amount)
{
    __asm__ volatile("addq %1, %0" : "+m"(to->bits) : "er"(amount) : "memory", "cc");
}

#define own_add_relaxed add_unlocked
#define own_add_release add_unlocked

ALWAYS_INLINE bool compare_swap(word *target, uint64_t expected, uint64_t desired)
{
    return ck_pr_cas_64(&target->bits, expected, desired);
}

ALWAYS_INLINE uint64_t exchange(word *target, uint64_t value)
{
    return ck_pr_fas_64(&target->bits, value);
}

ALWAYS_INLINE uint64_t fetch_add(word *target, uint64_t value)
{
    return ck_pr_faa_64(&target->bits, value);
}

ALWAYS_INLINE void set_bits(word *target, uint64_t bits)
{
    ck_pr_or_64(&target->bits, bits);
}

ALWAYS_INLINE void clear_bits(word *target, uint64_t bits)
{
    ck_pr_and_64(&target->bits, ~bits);
}

/* Keeps the compiler, but not the processor, from moving accesses across it. */
ALWAYS_INLINE void compiler_barrier(void)
{
    ck_pr_barrier();
}

/* One step of a spin. */
ALWAYS_INLINE void cpu_pause(void)
{
    ck_pr_stall();
}

#endif
