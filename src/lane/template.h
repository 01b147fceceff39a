/*
 * Templates. A record of its own costs a job two more trips of a cache line between cores, which is more than
 * all the rest of it. But most jobs come in runs that differ only in their argument. So a submitter that has
 * seen a few alike makes one record that they all share and nobody writes, and puts its address in the ring
 * beside each argument. A template holds one reference to its token and its group for all its jobs.
 */
#ifndef RP_LANE_TEMPLATE_H
#define RP_LANE_TEMPLATE_H

#include "lane/lane.h"

/* In place of a ring item's function. No function has this bit in its address. */
#define TEMPLATE_TAG (UINT64_C(1) << 63)

enum {
    TEMPLATE_AFTER = 4 /* jobs alike in a row; making one costs about what it saves on two */
};

ALWAYS_INLINE bool item_is_plain(const struct ring_item *item)
{
    return (intptr_t)item->fn > 0;
}

/* The template of an item that is not plain, or NULL if its argument is a record. */
ALWAYS_INLINE struct record *item_template(const struct ring_item *item)
{
    return (struct record *)((uintptr_t)item->fn & ~TEMPLATE_TAG);
}

ALWAYS_INLINE rp_job_fn template_as_fn(const struct record *template)
{
    return (rp_job_fn)((uintptr_t) template | TEMPLATE_TAG);
}

/* Describes a plain or templated item in a record. The references stay the template's. */
ALWAYS_INLINE void record_fill_from(struct record *record, const struct ring_item *item)
{
    static const struct record plain = {.expires = {NEVER}};
    const struct record *model = item_is_plain(item) ? &plain : item_template(item);
    record->fn = item_is_plain(item) ? item->fn : model->fn;
    record->arg = item->arg;
    record->done = model->done;
    record->token = model->token;
    record->group = model->group;
    record->entry = model->entry;
    store_relaxed(&record->expires, load_relaxed(&model->expires));
    record->attempts = 0;
    record->options = model->options;
    record->due = record->waiting_since = item->stamp;
}

/* Notes a job that could share a template but does not match the thread's. Returns whether it should become
 * one. */
static inline bool template_is_due(struct lane_slot *slot, const struct record *record)
{
    uint64_t mixed = (uintptr_t)record->fn + (uintptr_t)record->done * 3 + (uintptr_t)record->token * 5 +
                     (uintptr_t)record->group * 7 + (uint64_t)record_expiry(record);
    slot->alike = (uint32_t)mixed == slot->likeness ? (uint8_t)(slot->alike + 1) : 1;
    slot->likeness = (uint32_t)mixed;
    return slot->alike >= TEMPLATE_AFTER;
}

/* Makes a filled record, with its references, the thread's template in place of the last. NULL leaves it
 * none. The thread counts each job that it gets admitted in `template_uses`. Returns news. */
unsigned rp_template_install(struct lane *lane, struct lane_slot *slot, struct record *record);

/* Says that so many of its jobs no longer need it. Returns news. */
unsigned rp_template_drop(struct lane *lane, struct lane_slot *slot, struct record *template, uint64_t jobs);

#endif
