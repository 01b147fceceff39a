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

/* The address of the process's generation, once forks are watched for; until then 0. */
static word watched;

/* Forks that have run the first handler and not the last. Meanwhile a generation may be the parent's. */
static word forks_under_way;

/* These are 0 until they are known. The first tells of a fork that came before any mark, and the second of
 * one whose child has the id of an ancestor, as it can in another namespace. */
static word loading_process, first_generation;

__attribute__((constructor)) static void note_loading_process(void)
{
    store_relaxed(&loading_process, (uint32_t)getpid());
}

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

static void begin_fork(void)
{
    fetch_add(&forks_under_way, 1);
}

static void end_fork_in_parent(void)
{
    fetch_sub(&forks_under_way, 1);
}

/* One of the program's own handlers may have run first and made a pool, whose mark must stay valid. */
static void end_fork_in_child(void)
{
    word *current = current_generation();
    uint64_t generation = load_relaxed(current);
    if (!is_of_this_process(generation))
        compare_swap(current, generation, 0);
    exchange(&forks_under_way, 0);
}

/* Threads that race here may each install the handlers, which does no harm. */
static bool watch_for_forks(void)
{
    if (load_relaxed(&watched))
        return true;
    if (pthread_atfork(begin_fork, end_fork_in_parent, end_fork_in_child) != 0)
        return false;
    madvise(current_generation(), page_bytes(), MADV_WIPEONFORK);
    exchange(&watched, (uintptr_t)current_generation());
    return true;
}

static NEVER_INLINE bool mark_with_system_calls(struct fork_mark *mark)
{
    if (!watch_for_forks())
        return false;
    word *current = current_generation();
    uint64_t generation;
    while (!is_of_this_process(generation = load_relaxed(current)))
        compare_swap(current, generation, fetch_add(&generations, 1) << PID_BITS | (uint32_t)getpid());
    compare_swap(&first_generation, 0, generation);
    *mark = (struct fork_mark){current, generation};
    return true;
}

/* Every token has a mark, and asking for the id of the process would cost more than the rest of making one.
 */
bool rp_sys_fork_mark(struct fork_mark *mark)
{
    const word *current = (const word *)(uintptr_t)load_relaxed(&watched);
    *mark = (struct fork_mark){current, current ? load_relaxed(current) : 0};
    return (mark->generation != 0 && !load_relaxed(&forks_under_way)) || mark_with_system_calls(mark);
}

bool rp_sys_is_forked_child(void)
{
    uint64_t loader = load_relaxed(&loading_process), first = load_relaxed(&first_generation);
    return (loader && !is_of_this_process(loader)) || (first && first != load_relaxed(current_generation()));
}
