#include "sync/waitlist.h"

#include "sync/words.h"
#include "sys/clock.h"
#include "sys/memory.h"
#include "sys/thread.h"

bool rp_waitlist_init(struct waitlist *list)
{
    list->entries = rp_sys_map_sparse(MOST_THREADS * sizeof(word));
    return list->entries != NULL;
}

void rp_waitlist_destroy(struct waitlist *list)
{
    rp_sys_unmap(list->entries, MOST_THREADS * sizeof(word));
}

word *rp_waitlist_claim(struct waitlist *list, size_t from, uint64_t value)
{
    for (size_t i = from; i < MOST_THREADS; i++) {
        if (load_relaxed(&list->entries[i]))
            continue;
        raise_mark(&list->used, i + 1);
        if (compare_swap(&list->entries[i], 0, value))
            return &list->entries[i];
    }
    rp_sys_nap(NS_PER_MS);
    return NULL;
}
