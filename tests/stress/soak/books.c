#include "soak.h"

#include <pthread.h>
#include <string.h>

enum {
    LEDGERS = 256 /* more than there are threads at once */
};

const char *const kind_names[KINDS] = {
    "plain",      "tried",     "batched",      "with a callback", "copied",     "with a token",
    "grouped",    "named",     "keyed",        "ordered",         "in batches", "suspending",
    "splitting",  "failing",   "panicking",    "retried",         "delayed",    "expiring",
    "timing out", "cancelled", "failing fast", "merging",         "periodic",   "spawning",
    "waiting",    "aborted",   "following",    "continuing",      "spawned",
};

_Thread_local struct ledger *own_ledger;

static struct ledger ledgers[LEDGERS];
static atomic_uint used; /* ledgers that have ever had an owner; they are taken from the front */
static pthread_key_t at_thread_exit;

static void return_ledger(void *arg)
{
    struct ledger *ledger = arg;
    /* Pairs with the exchange in take_ledger(): the next owner sees this one's entries. */
    atomic_store_explicit(&ledger->taken, false, memory_order_release);
}

void open_books(void)
{
    REQUIRE(pthread_key_create(&at_thread_exit, return_ledger) == 0);
}

struct ledger *take_ledger(void)
{
    struct ledger *ledger = ledgers;
    /* Pairs with the store in return_ledger(). */
    while (PEEK(ledger->taken) || atomic_exchange_explicit(&ledger->taken, true, memory_order_acquire))
        REQUIRE(++ledger < ledgers + LEDGERS);
    if (!ledger->has_been_used)
        ADD(used, 1);
    ledger->has_been_used = true;
    memset(ledger->last_plain, 0, sizeof ledger->last_plain);
    REQUIRE(pthread_setspecific(at_thread_exit, ledger) == 0);
    return own_ledger = ledger;
}

static void add_site(struct books *books, struct ledger *ledger, unsigned site)
{
    for (int entry = 0; entry < ENTRIES; entry++)
        books->entries[site][entry] += PEEK(ledger->entries[site][entry]);
    for (int kind = 0; kind < KINDS; kind++) {
        uint64_t count = PEEK(ledger->accepted[site][kind]);
        books->kinds[kind] += count;
        books->accepted_at[site] += count;
        books->with_options += kind >= WITH_CALLBACK ? count : 0;
    }
}

struct books read_books(void)
{
    struct books books = {0};
    for (struct ledger *ledger = ledgers; ledger < ledgers + PEEK(used); ledger++) {
        for (int sum = 0; sum < SUMS; sum++)
            books.sums[sum] += PEEK(ledger->sums[sum]);
        for (unsigned site = 0; site < SITES; site++)
            add_site(&books, ledger, site);
    }
    for (unsigned site = 0; site < SITES; site++) {
        books.accepted += books.accepted_at[site];
        books.ended += books.entries[site][ENDED];
    }
    return books;
}
