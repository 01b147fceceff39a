#include "job/timers.h"

#include "sys/compiler.h"

#include <stdlib.h>

enum {
    CHILDREN = 4, /* a cache line's worth */
    FIRST_ROOM = 64
};

bool rp_timers_reserve(struct timers *timers)
{
    if (timers->count < timers->room)
        return true;
    uint32_t room = MAX(timers->room * 2, FIRST_ROOM);
    struct timer *heap = realloc(timers->heap, room * sizeof *heap);
    if (heap)
        timers->heap = heap;
    void **owners = realloc(timers->owners, room * sizeof *owners);
    if (owners)
        timers->owners = owners;
    uint32_t *positions = realloc(timers->positions, room * sizeof *positions);
    if (positions)
        timers->positions = positions;
    if (!heap || !owners || !positions)
        return false;
    for (; timers->room < room; timers->room++)
        heap[timers->room].handle = timers->room;
    return true;
}

void rp_timers_destroy(struct timers *timers)
{
    free(timers->heap);
    free(timers->owners);
    free(timers->positions);
}

static bool is_earlier(const struct timer *a, const struct timer *b)
{
    return unlikely(a->due == b->due) ? (int32_t)(a->order - b->order) < 0 : a->due < b->due;
}

static void put(struct timers *timers, uint32_t position, struct timer timer)
{
    timers->heap[position] = timer;
    timers->positions[timer.handle] = position;
}

/* Fills the hole with `timer`, first moving the hole up as far as it belongs. */
static void sift_up(struct timers *timers, uint32_t hole, struct timer timer)
{
    for (; hole > 0 && is_earlier(&timer, &timers->heap[(hole - 1) / CHILDREN]); hole = (hole - 1) / CHILDREN)
        put(timers, hole, timers->heap[(hole - 1) / CHILDREN]);
    put(timers, hole, timer);
}

uint32_t rp_timers_add(struct timers *timers, void *owner, int64_t due)
{
    uint32_t handle = timers->heap[timers->count].handle;
    timers->owners[handle] = owner;
    sift_up(timers, timers->count++, (struct timer){due, timers->added++, handle});
    return handle;
}

static void remove_at(struct timers *timers, uint32_t hole)
{
    struct timer *heap = timers->heap;
    uint32_t count = --timers->count;
    uint32_t handle = heap[hole].handle;
    /* The hole sinks to a leaf, where the last timer nearly always belongs. */
    for (uint32_t first; (first = hole * CHILDREN + 1) < count;) {
        uint32_t earliest = first;
        for (uint32_t child = first; child < MIN(first + CHILDREN, count); child++) {
            __builtin_prefetch(&heap[MIN(child * CHILDREN + CHILDREN, count)]);
            earliest = is_earlier(&heap[child], &heap[earliest]) ? child : earliest;
        }
        put(timers, hole, heap[earliest]);
        hole = earliest;
    }
    if (hole < count)
        sift_up(timers, hole, heap[count]);
    heap[count].handle = handle;
}

void rp_timers_remove(struct timers *timers, uint32_t handle)
{
    remove_at(timers, timers->positions[handle]);
}

uint32_t rp_timers_pop(struct timers *timers)
{
    uint32_t handle = timers->heap[0].handle;
    remove_at(timers, 0);
    return handle;
}
