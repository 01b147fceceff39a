/*
 * An object's per-thread slots, and its calls in flight. A submit still touches the pool after its job is
 * visible, and that job may be what lets another thread destroy the pool; so destroy waits for every call.
 *
 * A shared count would cost each call two read-modify-writes. Instead each thread has a slot of its own,
 * found by its index in the process, and uses plain stores. A thread with no index borrows a spare slot for
 * the call, and there is no limit on those. The rest of a slot is the object's, for that thread's counters
 * and caches.
 */
#ifndef RP_SYNC_SLOTS_H
#define RP_SYNC_SLOTS_H

#include "sync/table.h"
#include "sys/local.h"
#include "sys/tsan.h"

enum {
    MOST_THREADS = 1 << 22,                           /* Linux allows no more */
    FIRST_SLOTS = THREAD_INDEXES + TABLE_FIRST_ITEMS, /* one for each index, and then the first spares */
    SLOT_BYTES = 2 * CACHE_PAIR
};

/* The first member of every slot. */
struct slot_header {
    word inside; /* calls in flight; they nest through callbacks */
};

struct slots {
    struct thread_numbering threads;
    struct table table;
};

/* Returns false if memory ran out. Zeroed slots may be destroyed, and gone through. */
bool rp_slots_init(struct slots *slots);
void rp_slots_destroy(struct slots *slots);

/* For a thread's index. */
static inline void *slot_numbered(const struct slots *slots, size_t index)
{
    return slots->table.first + index * SLOT_BYTES;
}

static inline unsigned slot_number(const struct slots *slots, const void *slot)
{
    size_t index = ((uintptr_t)slot - (uintptr_t)slots->table.first) / SLOT_BYTES;
    return (unsigned)(likely(index < FIRST_SLOTS) ? index : rp_table_index_of(&slots->table, slot));
}

/* The count is visible to whoever sees an effect of the call, since every such effect is a later release or
 * read-modify-write. */
ALWAYS_INLINE void slot_enter(struct slot_header *slot)
{
    own_add_relaxed(&slot->inside, 1);
}

void *rp_slots_enter_slowly(struct slots *slots);

/* Begins a call, and returns the slot that is the calling thread's until it leaves. */
ALWAYS_INLINE void *slots_enter(struct slots *slots)
{
    unsigned index = thread_index_peek_in(slots->threads.table);
    if (unlikely(index == THREAD_INDEXES))
        return rp_slots_enter_slowly(slots);
    struct slot_header *slot = slot_numbered(slots, index);
    slot_enter(slot);
    return slot;
}

/* slot_leave(), where no sanitizer needs a hint. The release pairs with the acquire in rp_await_zero(). */
ALWAYS_INLINE void slot_leave_unwatched(struct slot_header *slot)
{
    own_add_release(&slot->inside, UINT64_MAX);
}

/* The call's last touch of the object. */
ALWAYS_INLINE void slot_leave(struct slot_header *slot)
{
    tsan_release(slot);
    slot_leave_unwatched(slot);
}

/* Returns the slot after `slot`, or the first for NULL, among all that may have been used; or NULL. */
void *rp_slots_next(const struct slots *slots, const void *slot);

/* Waits for a count of calls in flight to reach 0. It polls, as a wake would be one more touch by the call.
 */
void rp_await_zero(const word *count);

/* Nothing may keep a call inside for long: close the object first. */
void rp_slots_await_empty(const struct slots *slots);

#endif
