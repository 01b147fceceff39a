/*
 * A forked child keeps the entries of its parent's other threads. That is harmless: a new thread with the
 * same thread pointer takes over the index, and no other thread can match the entry.
 */
#include "sys/local.h"

#include "sys/tsan.h"

#include <pthread.h>

enum {
    WORD_BITS = 64
};

alignas(CACHE_PAIR) word rp_sys_thread_table[1 << THREAD_TABLE_BITS];

static word taken[THREAD_INDEXES / WORD_BITS]; /* one bit for each index */
static word indexes_used;

static struct hints {
    alignas(CACHE_LINE) char bytes[CACHE_LINE];
} hints[THREAD_INDEXES];

static pthread_key_t pointer_key;
static pthread_key_t entry_key; /* holds the address of the thread's entry, for its destructor */
static word prepared, unloaded;

/* Each index has an address of its own for ThreadSanitizer, so that only its owners are ordered. */
static const void *tsan_address_of(unsigned index)
{
    return &rp_sys_thread_table[index];
}

static unsigned take_lowest_index(void)
{
    for (unsigned i = 0; i < THREAD_INDEXES / WORD_BITS; i++) {
        for (uint64_t bits; (bits = load_relaxed(&taken[i])) != UINT64_MAX;) {
            unsigned bit = (unsigned)__builtin_ctzll(~bits);
            /* This pairs with clear_bits() in give_back(): the last owner's writes are visible. */
            if (compare_swap(&taken[i], bits, bits | UINT64_C(1) << bit))
                return i * WORD_BITS + bit;
        }
    }
    return THREAD_INDEXES;
}

static void give_back(unsigned index)
{
    tsan_release(tsan_address_of(index));
    clear_bits(&taken[index / WORD_BITS], UINT64_C(1) << index % WORD_BITS);
}

static void remove_entry(void *entry)
{
    give_back((unsigned)(exchange(entry, 0) % THREAD_INDEXES));
}

static word *add_entry(unsigned index)
{
    uint64_t key = thread_key(), hash = key;
    for (int tried = 0; tried < THREAD_PROBES; tried++) {
        word *entry = &rp_sys_thread_table[thread_table_probe(&hash)];
        if (compare_swap(entry, 0, key | index))
            return entry;
    }
    return NULL;
}

static void create_keys(void)
{
    if (pthread_key_create(&pointer_key, NULL) != 0)
        return;
    if (pthread_key_create(&entry_key, remove_entry) == 0)
        store_release(&prepared, 1);
    else
        pthread_key_delete(pointer_key);
}

static bool is_prepared(void)
{
    /* This pairs with the release store in create_keys(): the keys are visible. */
    return load_acquire(&prepared);
}

/* After dlclose, an exiting thread must not call remove_entry(). This also runs when the process exits,
 * perhaps while pools still work, so the pointer's key stays. */
__attribute__((destructor)) static void unload(void)
{
    exchange(&unloaded, 1);
    if (is_prepared())
        pthread_key_delete(entry_key);
}

bool rp_sys_local_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!is_prepared())
        pthread_once(&once, create_keys);
    return is_prepared();
}

void *rp_sys_local_get(void)
{
    return likely(is_prepared()) ? pthread_getspecific(pointer_key) : NULL;
}

void rp_sys_local_set(void *pointer)
{
    pthread_setspecific(pointer_key, pointer);
}

unsigned rp_sys_thread_index(void)
{
    unsigned index = thread_index_peek();
    if (index != THREAD_INDEXES || load_relaxed(&unloaded) || !rp_sys_local_prepare())
        return index;
    index = take_lowest_index();
    if (index == THREAD_INDEXES)
        return index;
    tsan_acquire(tsan_address_of(index));
    hints[index] = (struct hints){0};
    /* The mark is raised before the entry is added, since a signal handler may use that at once. */
    for (uint64_t used; (used = load_relaxed(&indexes_used)) <= index;)
        compare_swap(&indexes_used, used, index + 1);
    word *entry = add_entry(index);
    if (!entry)
        give_back(index);
    else if (pthread_setspecific(entry_key, entry) != 0)
        remove_entry(entry);
    return thread_index_peek();
}

void *rp_sys_local_hints(void)
{
    unsigned index = thread_index_peek();
    return index == THREAD_INDEXES ? NULL : &hints[index];
}

unsigned rp_sys_thread_indexes_used(void)
{
    /* This pairs with the swap in rp_sys_thread_index(), which precedes every use of a new index. */
    return (unsigned)load_acquire(&indexes_used);
}
