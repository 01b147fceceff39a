#include "sync/slots.h"

#include "sync/words.h"
#include "sys/lsan.h"
#include "sys/memory.h"
#include "sys/thread.h"

enum {
    POLL_NS = 50000 /* about as short as a sleep can be */
};

static const size_t MAPPED_BYTES = (size_t)MOST_THREADS * SLOT_BYTES;

_Static_assert((int)MOST_THREADS > (int)THREAD_INDEXES, "some slots are spare");

bool rp_slots_init(struct slots *slots)
{
    slots->threads = own_thread_numbering();
    slots->memory = rp_sys_local_prepare() ? rp_sys_map_sparse(MAPPED_BYTES) : NULL;
    lsan_scan(slots->memory, MAPPED_BYTES);
    return slots->memory != NULL;
}

void rp_slots_destroy(struct slots *slots)
{
    lsan_stop_scanning(slots->memory, MAPPED_BYTES);
    rp_sys_unmap(slots->memory, MAPPED_BYTES);
}

static void *borrow_spare(struct slots *slots)
{
    for (size_t i = THREAD_INDEXES; i < MOST_THREADS; i++) {
        struct slot_header *slot = slot_numbered(slots, i);
        if (load_relaxed(&slot->inside))
            continue;
        raise_mark(&slots->spares_used, i - THREAD_INDEXES + 1);
        if (compare_swap(&slot->inside, 0, 1)) { /* Pairs with the last borrower's release as it left. */
            tsan_acquire(slot);
            return slot;
        }
    }
    return NULL;
}

void *rp_slots_enter_slowly(struct slots *slots)
{
    unsigned index = slots->threads.index();
    struct slot_header *slot = slot_numbered(slots, index);
    if (index < THREAD_INDEXES)
        slot_enter(slot);
    else
        while (!(slot = borrow_spare(slots)))
            rp_sys_nap(POLL_NS);
    return slot;
}

void *rp_slots_next(const struct slots *slots, const void *slot)
{
    size_t index = slot ? slot_number(slots, slot) + 1 : 0;
    if (index < THREAD_INDEXES && index >= slots->threads.indexes_used())
        index = THREAD_INDEXES;
    /* The acquire pairs with raise_mark() in borrow_spare(). */
    return index < THREAD_INDEXES + load_acquire(&slots->spares_used) ? slot_numbered(slots, index) : NULL;
}

void rp_await_zero(const word *count)
{
    while (load_acquire(count) != 0) /* Pairs with the release of the call that left last. */
        rp_sys_nap(POLL_NS);
    tsan_acquire(count);
}

void rp_slots_await_empty(const struct slots *slots)
{
    for (struct slot_header *slot = NULL; (slot = rp_slots_next(slots, slot));)
        rp_await_zero(&slot->inside);
}
