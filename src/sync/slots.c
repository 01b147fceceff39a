#include "sync/slots.h"

#include "sys/thread.h"

enum {
    POLL_NS = 50000 /* about as short as a sleep can be */
};

bool rp_slots_init(struct slots *slots)
{
    slots->threads = own_thread_numbering();
    return rp_sys_local_prepare() &&
           rp_table_init(&slots->table, (struct table_shape){SLOT_BYTES, FIRST_SLOTS, true});
}

void rp_slots_destroy(struct slots *slots)
{
    rp_table_destroy(&slots->table);
}

void *rp_slots_enter_slowly(struct slots *slots)
{
    size_t index = slots->threads.index();
    if (index < THREAD_INDEXES) {
        slot_enter(slot_numbered(slots, index));
        return slot_numbered(slots, index);
    }
    do /* It repeats only while memory has run out. */
        index = rp_table_claim(&slots->table, THREAD_INDEXES, 1);
    while (index == NO_ITEM);
    void *spare = table_at(&slots->table, index);
    tsan_acquire(spare);
    return spare;
}

void *rp_slots_next(const struct slots *slots, const void *slot)
{
    if (!slots->table.first)
        return NULL;
    size_t index = slot ? slot_number(slots, slot) + 1 : 0;
    if (index < THREAD_INDEXES && index < slots->threads.indexes_used())
        return slot_numbered(slots, index);
    index = MAX(index, THREAD_INDEXES);
    return index < table_used(&slots->table) ? table_at(&slots->table, index) : NULL;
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
