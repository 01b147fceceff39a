#include "soak.h"

#include <pthread.h>
#include <string.h>

enum {
    MOST_COUNTING_THREADS = 256 /* more than there are threads at once */
};

const char *const kind_names[KINDS] = {
    "plain",      "tried",     "batched",      "with a callback", "copied",     "with a token",
    "grouped",    "named",     "keyed",        "ordered",         "in batches", "suspending",
    "splitting",  "failing",   "panicking",    "retried",         "delayed",    "expiring",
    "timing out", "cancelled", "failing fast", "merging",         "periodic",   "spawning",
    "waiting",    "aborted",   "following",    "continuing",      "spawned",
};

_Thread_local struct thread_counts *own_counts;

static struct thread_counts all_counts[MOST_COUNTING_THREADS];
static atomic_uint used; /* how many of those have ever had an owner; they are taken from the front */
static pthread_key_t at_thread_exit;

static void return_counts(void *arg)
{
    struct thread_counts *counts = arg;
    /* Pairs with the exchange in take_counts(): the next owner sees this one's entries. */
    atomic_store_explicit(&counts->taken, false, memory_order_release);
}

void open_books(void)
{
    REQUIRE(pthread_key_create(&at_thread_exit, return_counts) == 0);
}

struct thread_counts *take_counts(void)
{
    struct thread_counts *counts = all_counts;
    /* Pairs with the store in return_counts(). */
    while (PEEK(counts->taken) || atomic_exchange_explicit(&counts->taken, true, memory_order_acquire))
        REQUIRE(++counts < all_counts + MOST_COUNTING_THREADS);
    if (!counts->has_been_used)
        ADD(used, 1);
    counts->has_been_used = true;
    memset(counts->last_plain, 0, sizeof counts->last_plain);
    REQUIRE(pthread_setspecific(at_thread_exit, counts) == 0);
    return own_counts = counts;
}

static void add_site(struct books *books, struct thread_counts *counts, unsigned site)
{
    for (int entry = 0; entry < ENTRIES; entry++)
        books->entries[site][entry] += PEEK(counts->entries[site][entry]);
    for (int kind = 0; kind < KINDS; kind++) {
        uint64_t count = PEEK(counts->accepted[site][kind]);
        books->kinds[kind] += count;
        books->accepted_at[site] += count;
        books->with_options += kind >= WITH_CALLBACK ? count : 0;
    }
}

struct books read_books(void)
{
    struct books books = {0};
    for (struct thread_counts *counts = all_counts; counts < all_counts + PEEK(used); counts++) {
        for (int sum = 0; sum < SUMS; sum++)
            books.sums[sum] += PEEK(counts->sums[sum]);
        for (unsigned site = 0; site < SITES; site++)
            add_site(&books, counts, site);
    }
    for (unsigned site = 0; site < SITES; site++) {
        books.accepted += books.accepted_at[site];
        books.ended += books.entries[site][ENDED];
    }
    return books;
}
