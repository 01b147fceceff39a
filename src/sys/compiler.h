/* Hints to the compiler, and layout helpers. */
#ifndef RP_SYS_COMPILER_H
#define RP_SYS_COMPILER_H

#include <stdalign.h>
#include <stddef.h>
#include <stdint.h>

/* Bytes. Adjacent lines are prefetched in pairs, so words that different cores write sit a pair apart. */
#define CACHE_LINE 64
#define CACHE_PAIR 128

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#ifdef __OPTIMIZE__
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#else /* No step would be dropped from the copies, and coverage would count each one's branches. */
#define ALWAYS_INLINE static inline
#endif
#define NEVER_INLINE __attribute__((noinline))
/* On the declaration of a variable, this saves a load of its address. */
#define HIDDEN __attribute__((visibility("hidden")))

/* Eight bytes of an object of any type. */
typedef uint64_t __attribute__((may_alias)) any_word;

#define container_of(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

#if defined(__SANITIZE_THREAD__)
#define BUILT_WITH_TSAN 1
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define BUILT_WITH_TSAN 1
#endif
#endif

#endif
