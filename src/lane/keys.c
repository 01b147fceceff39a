#include "lane/keys.h"

#include "job/hash.h"
#include "lane/admit.h"
#include "lane/keytable.h"
#include "lane/ready.h"
#include "lane/reaper.h"
#include "sys/invariant.h"

static struct keytable *table_of(const struct lane *lane)
{
    return load_pointer_acquire(&lane->stripes); /* Pairs with the swap in rp_keys_prepare(). */
}

static struct stripe *stripe_of(const struct lane *lane, uint64_t hash)
{
    return &table_of(lane)->stripes[keytable_index(table_of(lane), hash)];
}

bool rp_keys_prepare(struct lane *lane, struct key_request *request)
{
    if (unlikely(!table_of(lane))) {
        struct keytable *table = rp_keytable_create(lane_capacity(lane), lane->shape.spin_rate.cpus);
        if (!table)
            return false;
        if (!compare_swap(&lane->stripes, 0, (uintptr_t)table))
            rp_keytable_destroy(table);
    }
    request->hash = rp_hash(&lane->seed, request->bytes, request->length);
    prefetch_for_write((uintptr_t)stripe_of(lane, request->hash));
    return true;
}

void rp_keys_destroy(struct lane *lane)
{
    rp_keytable_destroy(table_of(lane));
}

static struct stripe *lock_stripe(const struct lane *lane, uint64_t hash)
{
    struct stripe *stripe = stripe_of(lane, hash);
    lock_acquire(&stripe->lock);
    return stripe;
}

static void count_behind(struct stripe *stripe, int change)
{
    store_relaxed(&stripe->behind, load_relaxed(&stripe->behind) + (uint64_t)change);
}

/* A dead holder is as good as gone, though it stays counted until some thread takes it. */
static bool is_full(const struct lane *lane, const struct key *key)
{
    size_t capacity = lane->shape.key_capacity;
    return capacity && key->waiting >= capacity &&
           (key->waiting > capacity || !key->offered || record_status(key->offered) == RP_OK);
}

static void wake_first_blocked(const struct lane *lane, const struct key *key)
{
    if (!list_is_empty(&key->blocked) && !is_full(lane, key))
        rp_room_wake(container_of(key->blocked.next, struct key_request, link)->waiter);
}

static void stop_waiting(const struct lane *lane, struct key *key)
{
    if (!lane->shape.key_capacity)
        return;
    INVARIANT(key->waiting > 0);
    key->waiting--;
    wake_first_blocked(lane, key);
}

/* Returns news. */
static unsigned remove_if_unused(struct lane *lane, struct lane_slot *slot, struct stripe *stripe,
                                 struct key *key)
{
    if (key->holders > 0 || (lane->shape.key_capacity && !list_is_empty(&key->blocked)))
        return 0;
    INVARIANT(key->line_length == 0 && key->waiting == 0 && !key->offered);
    return lane_give_record(lane, slot, rp_stripe_remove(stripe, key));
}

static void leave_line(struct stripe *stripe, struct record *record)
{
    list_remove(&record->link);
    record->key->line_length--;
    if (!record->on_timer)
        count_behind(stripe, -1);
}

/* For a job that will never hold its key. Someone else does, so the key stays. */
static void drop_from_line(const struct lane *lane, struct stripe *stripe, struct record *record)
{
    leave_line(stripe, record);
    stop_waiting(lane, record->key);
    record->key = NULL;
}

static bool can_offer(const struct lane *lane, const struct key *key)
{
    return !key->offered && key->holders < lane->shape.key_limit;
}

/* Gives the key to the next in line if it may have it. Returns that job if it is runnable. */
static struct record *offer_next(const struct lane *lane, struct stripe *stripe, struct key *key)
{
    if (key->line_length == 0 || !can_offer(lane, key))
        return NULL;
    struct record *next = key->offered = container_of(key->line.next, struct record, link);
    leave_line(stripe, next);
    next->has_key = true;
    key->holders++;
    return next->on_timer ? NULL : next;
}

static void *live_offer(struct key *key, void *arg)
{
    (void)arg;
    /* Pairs with the exchange in rp_keys_start(): a job seen untaken will see all that a merger has done. */
    bool waits = key->offered && !load_acquire(&key->offered->taken) && record_status(key->offered) == RP_OK;
    return waits ? key->offered : NULL;
}

/* The newest job of the key that will still run from its start, or NULL. If `news` is given, it dooms the
 * dead ones that it passes, so that no merge has to pass them again. */
static struct record *find_live_waiter(struct lane *lane, struct stripe *stripe, struct key *key,
                                       unsigned *news)
{
    for (struct link *link = key->line.previous; link != &key->line;) {
        struct record *record = record_linked_by(link);
        link = link->previous;
        if (record_status(record) == RP_OK)
            return record;
        if (news && !record->on_timer) {
            drop_from_line(lane, stripe, record);
            *news |= rp_dead_push(lane, record);
        }
    }
    return live_offer(key, NULL);
}

static int join(struct admission *admission, struct stripe *stripe, struct key *key, struct record *record)
{
    struct lane *lane = admission->lane;
    bool gets_key = can_offer(lane, key);
    INVARIANT(!gets_key || key->line_length == 0);
    record->key = key;
    record->stripe = keytable_index(table_of(lane), key->hash);
    record->has_key = gets_key;
    store_relaxed(&record->taken, 0);
    int result = rp_lane_place(admission, record, gets_key);
    if (result != RP_OK) {
        admission->news |= remove_if_unused(lane, admission->slot, stripe, key);
        return result;
    }
    if (lane->shape.key_capacity)
        key->waiting++;
    if (gets_key) {
        key->offered = record;
        key->holders++;
    } else {
        list_append(&key->line, &record->link);
        key->line_length++;
        count_behind(stripe, !record->on_timer);
    }
    return RP_OK;
}

static struct key *add_key(struct admission *admission, struct stripe *stripe)
{
    const struct key_request *request = admission->key;
    struct record *memory =
        cache_take(&admission->lane->cache, admission->slot->magazines, RECORD_SHORT, RECORD_WAITING_LINE);
    struct key *key =
        memory ? rp_stripe_add(stripe, memory, request->hash, request->bytes, request->length) : NULL;
    if (memory && !key)
        admission->news |= lane_give_record(admission->lane, admission->slot, memory);
    return key;
}

int rp_keys_admit(struct admission *admission, struct record *record)
{
    struct lane *lane = admission->lane;
    const struct key_request *request = admission->key;
    struct stripe *stripe = lock_stripe(lane, request->hash);
    struct key *key = rp_stripe_find(stripe, request->hash, request->bytes, request->length);
    struct record *waiter =
        key && request->mode != RP_KEY_SERIAL ? find_live_waiter(lane, stripe, key, &admission->news) : NULL;
    int result;
    admission->key_is_full = !waiter && key && is_full(lane, key);
    if (waiter) {
        tsan_release(&waiter->taken);
        admission->merged_into = request->mode == RP_KEY_MERGE_SOONEST && waiter->on_timer ? waiter : NULL;
        result = RP_EALREADY;
    } else if (admission->key_is_full) {
        result = RP_EFULL;
    } else if (key || (key = add_key(admission, stripe))) {
        result = join(admission, stripe, key, record);
    } else {
        result = RP_ENOMEM;
    }
    lock_release(&stripe->lock);
    return result;
}

enum key_answer rp_keys_ask(struct lane *lane, struct key_request *request, struct room_waiter *waiter)
{
    struct stripe *stripe = lock_stripe(lane, request->hash);
    struct key *key = rp_stripe_find(stripe, request->hash, request->bytes, request->length);
    enum key_answer answer = key && is_full(lane, key) ? KEY_IS_FULL : KEY_HAS_ROOM;
    if (key && request->mode != RP_KEY_SERIAL && find_live_waiter(lane, stripe, key, NULL))
        answer = KEY_WOULD_MERGE;
    if (answer == KEY_IS_FULL && waiter && !request->awaited) {
        request->awaited = key;
        request->waiter = waiter;
        list_append(&key->blocked, &request->link);
    }
    lock_release(&stripe->lock);
    return answer;
}

void rp_keys_give_up(struct admission *admission)
{
    struct lane *lane = admission->lane;
    struct key_request *request = admission->key;
    struct stripe *stripe = lock_stripe(lane, request->hash);
    list_remove(&request->link);
    wake_first_blocked(lane, request->awaited);
    admission->news |= remove_if_unused(lane, admission->slot, stripe, request->awaited);
    lock_release(&stripe->lock);
}

struct record *rp_keys_start(struct lane *lane, struct record *record)
{
    struct key *key = record->key;
    /* The job's ending will need these, and a short job would otherwise wait for each in turn. */
    prefetch_for_write((uintptr_t)key);
    prefetch_for_write((uintptr_t)&table_of(lane)->stripes[record->stripe]);
    exchange(&record->taken, 1);
    tsan_acquire(&record->taken);
    if (lane->shape.key_limit == 1 && !lane->shape.key_capacity)
        return NULL;
    struct stripe *stripe = lock_stripe(lane, key->hash);
    stop_waiting(lane, key);
    if (key->offered == record)
        key->offered = NULL;
    struct record *next = offer_next(lane, stripe, key);
    lock_release(&stripe->lock);
    return next;
}

struct record *rp_keys_release(struct lane *lane, struct lane_slot *slot, struct record *record,
                               unsigned *news)
{
    struct key *key = record->key;
    struct stripe *stripe = &table_of(lane)->stripes[record->stripe];
    lock_acquire(&stripe->lock);
    INVARIANT(record->has_key && key->holders > 0);
    key->holders--;
    if (key->offered == record)
        key->offered = NULL;
    struct record *next = offer_next(lane, stripe, key);
    *news |= remove_if_unused(lane, slot, stripe, key);
    lock_release(&stripe->lock);
    return next;
}

void rp_keys_wait_again(struct lane *lane, struct record *record)
{
    if (!lane->shape.key_capacity)
        return;
    struct stripe *stripe = lock_stripe(lane, record->key->hash);
    record->key->waiting++;
    if (lane->shape.key_limit == 1)
        record->key->offered = record;
    lock_release(&stripe->lock);
}

bool rp_keys_leave_timer(struct lane *lane, struct record *record, bool is_dead)
{
    struct stripe *stripe = lock_stripe(lane, record->key->hash);
    bool stays = !record->has_key && !is_dead;
    if (stays)
        count_behind(stripe, 1);
    else if (!record->has_key)
        drop_from_line(lane, stripe, record);
    record->on_timer = false;
    lock_release(&stripe->lock);
    return !stays;
}

static void *find_behind(struct key *key, void *arg)
{
    (void)arg;
    LIST_EACH (link, &key->line)
        if (!record_linked_by(link)->on_timer)
            return record_linked_by(link);
    return NULL;
}

struct record *rp_keys_pull(struct lane *lane)
{
    struct keytable *table = table_of(lane);
    struct record *record = NULL;
    for (uint32_t i = 0; table && !record && i <= table->mask; i++) {
        struct stripe *stripe = &table->stripes[(load_relaxed(&table->cursor) + i) & table->mask];
        if (!load_acquire(&stripe->behind)) /* Handshake P, with rp_reaper_note_waiting(). */
            continue;
        lock_acquire(&stripe->lock);
        if ((record = rp_stripe_visit(stripe, find_behind, NULL)))
            drop_from_line(lane, stripe, record);
        lock_release(&stripe->lock);
        if (record)
            store_relaxed(&table->cursor, (uint64_t)(stripe - table->stripes));
    }
    return record;
}

bool rp_keys_have_offer(struct lane *lane)
{
    struct keytable *table = table_of(lane);
    bool found = false;
    for (uint32_t i = 0; table && !found && i <= table->mask; i++) {
        lock_acquire(&table->stripes[i].lock);
        found = rp_stripe_visit(&table->stripes[i], live_offer, NULL);
        lock_release(&table->stripes[i].lock);
    }
    return found;
}

struct reaping {
    struct lane *lane;
    struct stripe *stripe;
    int64_t deadline;
    unsigned news;
};

static void *reap_line(struct key *key, void *arg)
{
    struct reaping *reaping = arg;
    LIST_EACH (link, &key->line) {
        struct record *record = record_linked_by(link);
        if (record->on_timer)
            continue;
        if (record_status(record) == RP_OK) {
            reaping->deadline = MIN(reaping->deadline, record_deadline(record));
        } else {
            drop_from_line(reaping->lane, reaping->stripe, record);
            reaping->news |= rp_dead_push(reaping->lane, record);
        }
    }
    return NULL;
}

unsigned rp_keys_reap(struct lane *lane, int64_t *deadline)
{
    struct keytable *table = table_of(lane);
    struct reaping reaping = {.lane = lane, .deadline = *deadline};
    for (uint32_t i = 0; table && i <= table->mask; i++) {
        reaping.stripe = &table->stripes[i];
        if (!load_acquire(&reaping.stripe->behind)) /* Handshake P, with rp_reaper_note_waiting(). */
            continue;
        lock_acquire(&reaping.stripe->lock);
        rp_stripe_visit(reaping.stripe, reap_line, &reaping);
        lock_release(&reaping.stripe->lock);
    }
    *deadline = reaping.deadline;
    return reaping.news;
}

size_t rp_keys_count_behind(struct lane *lane, const struct key *key)
{
    struct stripe *stripe = lock_stripe(lane, key->hash);
    size_t count = key->line_length;
    lock_release(&stripe->lock);
    return count;
}
