#include "lane/linger.h"

void rp_linger_remove(struct lane *lane, struct record *record)
{
    list_remove(&record->link);
    own_add_relaxed(&lane->linger.count, UINT64_MAX);
    if (--record->entry->lingerers == 0)
        list_remove(&record->entry->in_lane);
}

/* Returns when the name will be ripe if it is not yet, and otherwise NEVER. */
static int64_t collect_if_ripe(struct lane *lane, struct entry *entry, int64_t now, struct link *ripe)
{
    int64_t due = time_after(record_linked_by(entry->lingering.next)->due, entry->definition.linger_ns);
    if (due > now && entry->lingerers < entry->definition.max_batch && !(lane_flags(lane) & LANE_CLOSED) &&
        !entry_is_retired(entry))
        return due;
    LIST_EACH (link, &entry->lingering) {
        rp_linger_remove(lane, record_linked_by(link));
        list_append(ripe, link);
    }
    return NEVER;
}

unsigned rp_linger_add(struct lane *lane, struct record *record, struct link *ripe)
{
    struct entry *entry = record->entry;
    record->due = rp_sys_now();
    store_relaxed(&lane->linger.is_used, 1); /* A taker acquires this with the shard's attention. */
    list_append(&entry->lingering, &record->link);
    if (entry->lingerers++ == 0)
        list_append(&lane->linger.names, &entry->in_lane);
    fetch_add(&lane->linger.count, 1); /* This is handshake P, with a close and with rp_unregister. */
    return lower_time(&lane->linger.due, collect_if_ripe(lane, entry, record->due, ripe)) ? EVENT_MAINTENANCE
                                                                                          : 0;
}

int64_t rp_linger_collect(struct lane *lane, bool even_unripe, struct link *ripe)
{
    int64_t now = even_unripe ? NEVER : rp_sys_now(), next = NEVER;
    exchange(&lane->linger.due, LINGER_COLLECTING);
    LIST_EACH (link, &lane->linger.names) {
        int64_t due = collect_if_ripe(lane, entry_linked_by(link), now, ripe);
        next = MIN(next, due);
    }
    return next;
}
