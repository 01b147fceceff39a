/*
 * What the library keeps for each thread of the process: a small index, one pointer and some hints.
 *
 * None is a _Thread_local. The initial-exec model would force all of a plugin's thread-local data into
 * the little static space that glibc keeps for dlopen, and the other models allocate on first use.
 */
#ifndef RP_SYS_LOCAL_H
#define RP_SYS_LOCAL_H

#include "sys/atomic.h"

enum {
    THREAD_INDEXES = 2048 /* how many threads can have an index at once; as an index, it means none */
};

/* Call whenever a pool or queue is made. Returns false if the process has no pthread keys left. */
bool rp_sys_local_prepare(void);

/* The calling thread's pointer, which is NULL until it is set. Setting needs rp_sys_local_prepare(). In a
 * process with more than 32 pthread keys, glibc allocates when a thread first sets it, and the pointer
 * stays NULL if that fails. */
void *rp_sys_local_get(void);
void rp_sys_local_set(void *pointer);

/* Returns the calling thread's index, claiming the lowest free one if need be, or THREAD_INDEXES if there
 * is none to have. It is lock-free but not async-signal-safe. The thread keeps its index until it exits, and
 * all that it did happens before the next owner's claim returns. */
unsigned rp_sys_thread_index(void);

/* A cache line for the calling thread's own hints, or NULL if it has no index. It starts as zeros. */
void *rp_sys_local_hints(void);

/* Every index that has ever been returned is below this. A read-modify-write raises it. */
unsigned rp_sys_thread_indexes_used(void);

#ifdef RP_ATOMIC_HEADER
uint64_t thread_key(void);
unsigned thread_index_peek(void);
#define OWN_THREAD_TABLE NULL
#define thread_index_peek_in(table) ((void)(table), thread_index_peek())
#else

enum {
    THREAD_TABLE_BITS = 13, /* the table is never more than a quarter full */
    THREAD_PROBES = 16      /* even then, all of a thread's places are taken only once in 4^16 */
};

/* A hash table whose entries are 0, or a thread's key with its index in the low bits. Only that thread
 * writes or matches an entry, so the table needs no ordering. */
extern HIDDEN word rp_sys_thread_table[1 << THREAD_TABLE_BITS];
#define OWN_THREAD_TABLE rp_sys_thread_table

/* Differs between live threads, and has zeros where an index goes: a thread pointer is a multiple of 8. */
ALWAYS_INLINE uint64_t thread_key(void)
{
    uint64_t pointer;
#ifdef __x86_64__
    __asm__("movq %%fs:0, %0" : "=r"(pointer));
#else
    __asm__("mrs %0, tpidr_el0" : "=r"(pointer));
#endif
    return pointer * (THREAD_INDEXES / 8);
}

/* Advances `hash`, which starts as a key, and returns the next place for that key. This is Fibonacci
 * hashing, applied again for each probe so that threads that collide once then part ways. */
ALWAYS_INLINE size_t thread_table_probe(uint64_t *hash)
{
    *hash *= UINT64_C(0x9E3779B97F4A7C15);
    return *hash >> (64 - THREAD_TABLE_BITS);
}

/* Returns the calling thread's index, or THREAD_INDEXES if it has none. It is async-signal-safe. */
ALWAYS_INLINE unsigned thread_index_peek_in(const word *table)
{
    uint64_t key = thread_key(), hash = key;
    uint64_t index = load_relaxed(&table[thread_table_probe(&hash)]) ^ key;
    for (int tried = 1; unlikely(index >= THREAD_INDEXES); tried++) {
        if (tried == THREAD_PROBES)
            return THREAD_INDEXES;
        index = load_relaxed(&table[thread_table_probe(&hash)]) ^ key;
    }
    return (unsigned)index;
}

ALWAYS_INLINE unsigned thread_index_peek(void)
{
    return thread_index_peek_in(OWN_THREAD_TABLE);
}

#endif

/* Each copy of the archive in a process numbers threads in its own way. An object keeps the numbering of the
 * copy that made it, so that a plugin with another copy can use the object too. */
struct thread_numbering {
    const word *table;
    unsigned (*index)(void);
    unsigned (*indexes_used)(void);
};

static inline struct thread_numbering own_thread_numbering(void)
{
    return (struct thread_numbering){OWN_THREAD_TABLE, rp_sys_thread_index, rp_sys_thread_indexes_used};
}

#endif
