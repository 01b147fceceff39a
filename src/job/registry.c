#include "job/registry.h"

#include "job/hash.h"

#include <ringpool/result.h>

#include <stdlib.h>
#include <string.h>

enum {
    TOMBSTONE = 1, /* a slot whose name was removed; probes go on past it */
    FEWEST_SLOTS = 16,
    GRAVES_PER_GRACE = 256 /* some tens of kilobytes; each grace period costs the start of a thread */
};

/* The hash is here so that probing and growing touch no other name's entry. A slot is filled once. */
struct name_slot {
    word entry;
    word hash;
};

/* At most half its slots are used, so every probe ends. */
struct table {
    struct grave grave;
    size_t mask;
    struct name_slot slots[];
};

static struct entry *entry_in(const struct name_slot *slot)
{
    void *entry = load_pointer_acquire(&slot->entry); /* pairs with place() */
    return (uintptr_t)entry == TOMBSTONE ? NULL : entry;
}

static uint64_t hash_of(const struct registry *registry, const char *name)
{
    return rp_hash_quickly(&registry->seed, name, strnlen(name, RP_MAX_NAME_BYTES + 1));
}

/* Needs the lock or a read section. */
static struct entry *find(const struct registry *registry, const char *name, uint64_t hash,
                          struct name_slot **slot)
{
    struct table *table = load_pointer_acquire(&registry->table); /* pairs with make_room() */
    for (uint64_t i = hash; table && load_relaxed(&table->slots[i & table->mask].entry); i++) {
        *slot = &table->slots[i & table->mask];
        struct entry *entry = entry_in(*slot);
        if (!entry || load_relaxed(&(*slot)->hash) != hash)
            continue;
        tsan_acquire(entry->name);
        if (strcmp(entry->name, name) == 0)
            return entry;
    }
    return NULL;
}

static void place(struct table *table, struct entry *entry, uint64_t hash)
{
    uint64_t i = hash;
    while (load_relaxed(&table->slots[i & table->mask].entry))
        i++;
    store_relaxed(&table->slots[i & table->mask].hash, hash);
    store_pointer_release(&table->slots[i & table->mask].entry, entry);
}

static void bury(struct registry *registry, struct grave *grave)
{
    grave->next = registry->graves;
    registry->graves = grave;
    registry->grave_count++;
}

static struct grave *take_graves(struct registry *registry)
{
    struct grave *graves = registry->graves;
    registry->graves = NULL;
    registry->grave_count = 0;
    return graves;
}

static void free_graves(struct grave *grave)
{
    for (struct grave *next; grave; grave = next) {
        next = grave->next;
        if (grave->is_entry)
            rp_count_destroy(&container_of(grave, struct entry, grave)->jobs);
        free(grave);
    }
}

/* Ends a writer's turn: releases the lock, and frees the graves that no reader can still be looking at. */
static void unlock_and_reclaim(struct registry *registry)
{
    struct grave *unseen = NULL;
    if (!registry->uses_rcu) {
        unseen = take_graves(registry);
    } else if (registry->in_grace && rp_sys_rcu_grace_has_ended(registry->grace, registry)) {
        unseen = registry->in_grace;
        registry->in_grace = NULL;
    }
    if (!registry->in_grace && registry->grave_count >= GRAVES_PER_GRACE) {
        registry->in_grace = take_graves(registry);
        registry->grace = rp_sys_rcu_begin_grace();
    }
    lock_release(&registry->lock);
    free_graves(unseen);
}

/* Returns a table with a slot to spare, or NULL. */
static struct table *make_room(struct registry *registry)
{
    /* This need not acquire: every table is made and published under the lock, which the caller holds. */
    struct table *old = (struct table *)(uintptr_t)load_relaxed(&registry->table);
    if (old && registry->slots_used <= old->mask / 2)
        return old;
    size_t slots = FEWEST_SLOTS;
    while (slots < registry->names * 4)
        slots *= 2;
    struct table *table = calloc(1, sizeof *table + slots * sizeof(struct name_slot));
    if (!table)
        return NULL;
    table->mask = slots - 1;
    for (size_t i = 0; old && i <= old->mask; i++) {
        struct entry *entry = entry_in(&old->slots[i]);
        if (entry)
            place(table, entry, load_relaxed(&old->slots[i].hash));
    }
    if (!old)
        registry->uses_rcu = rp_sys_rcu_is_usable();
    store_pointer_release(&registry->table, table);
    registry->slots_used = registry->names;
    if (old)
        bury(registry, &old->grave);
    return table;
}

int rp_registry_add(struct registry *registry, const char *name, const rp_definition *definition)
{
    size_t size = strlen(name) + 1;
    struct entry *entry = calloc(1, sizeof *entry + size);
    if (!entry)
        return RP_ENOMEM;
    entry->grave.is_entry = true;
    entry->hash = hash_of(registry, name);
    entry->definition = *definition;
    if (definition->batch) {
        entry->definition.fn = (rp_job_fn)(void (*)(void))definition->batch;
        entry->definition.max_batch = definition->max_batch ? definition->max_batch : DEFAULT_MAX_BATCH;
    }
    list_init(&entry->lingering);
    memcpy(entry->name, name, size);
    tsan_release(entry->name);

    lock_acquire(&registry->lock);
    struct name_slot *slot;
    bool taken = find(registry, name, entry->hash, &slot) != NULL;
    struct table *table = taken ? NULL : make_room(registry);
    if (table) {
        place(table, entry, entry->hash);
        registry->names++;
        registry->slots_used++;
    }
    unlock_and_reclaim(registry);
    if (table)
        return RP_OK;
    free(entry);
    return taken ? RP_EEXIST : RP_ENOMEM;
}

bool rp_registry_begin_peek(struct registry *registry)
{
    if (!load_acquire(&registry->table)) /* pairs with make_room(): uses_rcu is set */
        return false;
    if (likely(registry->uses_rcu))
        rp_sys_rcu_enter();
    else
        lock_acquire(&registry->lock);
    return true;
}

void rp_registry_end_peek(struct registry *registry)
{
    if (likely(registry->uses_rcu))
        rp_sys_rcu_leave(registry);
    else
        lock_release(&registry->lock);
}

struct entry *rp_registry_enter(struct registry *registry, const char *name, unsigned thread)
{
    uint64_t hash = hash_of(registry, name);
    if (!rp_registry_begin_peek(registry))
        return NULL;
    struct name_slot *slot;
    struct entry *entry = find(registry, name, hash, &slot);
    if (entry && entry_is_retired(entry)) /* or refused submits could keep the count from ever being 0 */
        entry = NULL;
    if (entry)
        count_enter(&entry->jobs, thread);
    if (entry && entry_is_retired(entry)) {
        registry_leave(registry, entry, thread, 1);
        entry = NULL;
    }
    rp_registry_end_peek(registry);
    return entry;
}

struct entry *rp_registry_retire(struct registry *registry, const char *name)
{
    lock_acquire(&registry->lock);
    struct name_slot *slot;
    struct entry *entry = find(registry, name, hash_of(registry, name), &slot);
    if (entry) {
        entry->unregistering++;
        if (!exchange(&entry->retired, 1))
            rp_count_watch(&entry->jobs);
    }
    lock_release(&registry->lock);
    return entry;
}

static bool is_unused(void *arg)
{
    const struct entry *entry = arg;
    return count_jobs(&entry->jobs) == 0;
}

int rp_registry_remove(struct registry *registry, struct entry *entry, int64_t deadline)
{
    bool unused = rp_eventcount_await(&registry->unregisterers, is_unused, entry, deadline);
    lock_acquire(&registry->lock);
    struct name_slot *slot;
    bool is_listed = find(registry, entry->name, entry->hash, &slot) == entry;
    if (unused && is_listed) {
        store_relaxed(&slot->entry, TOMBSTONE);
        registry->names--;
    }
    unused |= !is_listed; /* Another call has found it so. */
    if (--entry->unregistering == 0 && unused)
        bury(registry, &entry->grave);
    unlock_and_reclaim(registry);
    return unused ? RP_OK : RP_ETIMEDOUT;
}

void rp_registry_destroy(struct registry *registry)
{
    /* This need not acquire: every other call has already happened before this one. */
    struct table *table = (struct table *)(uintptr_t)load_relaxed(&registry->table);
    for (size_t i = 0; table && i <= table->mask; i++)
        if (entry_in(&table->slots[i]))
            bury(registry, &entry_in(&table->slots[i])->grave);
    free(table);
    free_graves(registry->graves);
    free_graves(registry->in_grace);
}
