/*
 * The generation is zeroed in a child in two ways, because each has a gap. The kernel wipes its page, but
 * emulators and some sandboxes refuse or ignore that request. A fork handler zeroes it, but _Fork() and a
 * raw clone run no handlers.
 */
#include "sys/fork.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    LARGEST_PAGE_BYTES = 65536, /* Arm's */
    PID_BITS = 32               /* a generation is a serial number above the id of its process */
};

/* A child inherits this count, so its generation differs from those of all its ancestors. */
static word generations;

static size_t page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

/* The generation has a page of zero-initialised data to itself. Unlike a mapping, that cannot be refused,
 * and goes away with a plugin that is unloaded. */
static word *current_generation(void)
{
    static word pages[2 * (LARGEST_PAGE_BYTES / sizeof(word))];
    return &pages[(0 - (uintptr_t)pages) % page_bytes() / sizeof(word)];
}

static bool is_of_this_process(uint64_t generation)
{
    return (uint32_t)generation == (uint32_t)getpid();
}

/* One of the program's own handlers may have run first and made a pool, whose mark must stay valid. */
static void forget_parent(void)
{
    word *current = current_generation();
    uint64_t generation = load_relaxed(current);
    if (!is_of_this_process(generation))
        compare_swap(current, generation, 0);
}

/* Threads that race here may each install the handler, which does no harm. */
static bool watch_for_forks(void)
{
    static word watching;
    if (load_relaxed(&watching))
        return true;
    if (pthread_atfork(NULL, NULL, forget_parent) != 0)
        return false;
    madvise(current_generation(), page_bytes(), MADV_WIPEONFORK);
    exchange(&watching, 1);
    return true;
}

bool rp_sys_fork_mark(struct fork_mark *mark)
{
    if (!watch_for_forks())
        return false;
    word *current = current_generation();
    uint64_t generation;
    while (!is_of_this_process(generation = load_relaxed(current)))
        compare_swap(current, generation, fetch_add(&generations, 1) << PID_BITS | (uint32_t)getpid());
    *mark = (struct fork_mark){current, generation};
    return true;
}
