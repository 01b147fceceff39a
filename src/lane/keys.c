#include "lane/keys.h"

#include "job/hash.h"
#include "lane/admit.h"
#include "lane/delays.h"
#include "lane/keytable.h"
#include "lane/ready.h"
#include "lane/reaper.h"
#include "lane/take.h"
#include "sys/invariant.h"

/* A record's key_role, which its stripe's lock guards. */
enum {
    ROLE_IN_LINE,
    ROLE_HOLDER,
    ROLE_DISCARDED,   /* it has left the line, and ends under the key */
    ROLE_HURRIES = 4, /* added to the first two: it hurried the jobs ahead of it, as it could not merge */
};

/* Bits of a record's key_state. A holder starts with one swap, and without the lock, unless it is barred. */
enum {
    HAS_STARTED = 1, /* at least once, so a merge must not count on it */
    IS_RUNNING = 2,
    IS_BARRED = 4,       /* by a discarded job's callbacks, or by a merge; changed under the lock */
    WAS_TURNED_AWAY = 8, /* a thread took it while it was barred; it counts as behind until the bar lifts */
    WAS_DISCARDED = 16   /* since it was turned away, so it ends when the bar lifts */
};

static bool is_holder(const struct record *record)
{
    return record->key_role & ROLE_HOLDER;
}

/* Keeps the job from starting, unless it has any of the bits in `unless`. The swap pairs with the one that
 * starts it. */
static bool bar(struct record *record, uint64_t unless)
{
    for (uint64_t state; !((state = load_relaxed(&record->key_state)) & unless);)
        if (compare_swap(&record->key_state, state, state | IS_BARRED))
            return true;
    return false;
}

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
    if (key->holders > 0 || key->ending || (lane->shape.key_capacity && !list_is_empty(&key->blocked)))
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

/* Gives the key to the next discarded job's callbacks, unless some job or callback has it. Returns that job.
 */
static struct record *begin_ending(struct key *key)
{
    struct record *last = key->last_discarded;
    if (!last || key->ending || (key->offered && !bar(key->offered, IS_RUNNING)))
        return NULL;
    key->ending = record_linked_by(last->link.next);
    last->link.next = key->ending->link.next;
    if (key->ending == last)
        key->last_discarded = NULL;
    return key->ending;
}

/* For a job that will never hold its key. Returns whether it may end now. If not, its callbacks must wait for
 * the key's running job, and this has freed its room. */
static bool drop_from_line(struct lane *lane, struct stripe *stripe, struct record *record)
{
    struct key *key = record->key;
    leave_line(stripe, record);
    stop_waiting(lane, key);
    if (lane->shape.key_limit > 1) { /* Someone else holds the key, so that stays. */
        record->key = NULL;
        return true;
    }
    record->key_role = ROLE_DISCARDED;
    struct record *last = key->last_discarded ? key->last_discarded : record;
    record->link.next = last->link.next;
    last->link.next = &record->link;
    key->last_discarded = record;
    if (begin_ending(key))
        return true;
    rp_dead_free_room(lane, record);
    return false;
}

/* The same for a dead job. Returns news. */
static unsigned doom_in_line(struct lane *lane, struct stripe *stripe, struct record *record)
{
    return drop_from_line(lane, stripe, record) ? rp_dead_push(lane, record) : 0;
}

/* The key's holder if that was turned away and may still run, or NULL. */
static struct record *turned_away(const struct key *key)
{
    return key->offered && (load_relaxed(&key->offered->key_state) & WAS_TURNED_AWAY) ? key->offered : NULL;
}

static void discard_turned_away(struct lane *lane, struct stripe *stripe, struct record *holder)
{
    count_behind(stripe, -1);
    exchange(&holder->key_state, IS_BARRED | HAS_STARTED | WAS_DISCARDED);
    rp_dead_free_room(lane, holder);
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
    next->key_role |= ROLE_HOLDER;
    if (key->ending)
        bar(next, 0);
    key->holders++;
    return next->on_timer ? NULL : next;
}

static void *live_offer(struct key *key, void *arg)
{
    (void)arg;
    bool waits = key->offered && !(load_relaxed(&key->offered->key_state) & HAS_STARTED) &&
                 record_status(key->offered) == RP_OK;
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
        if (news && !record->on_timer)
            *news |= doom_in_line(lane, stripe, record);
    }
    return live_offer(key, NULL);
}

/* Whether nothing could discard the waiting job that would not discard the request too, its expiry aside. */
static bool can_stand_for(const struct record *waiter, const struct record *request)
{
    return (!waiter->token || waiter->token == request->token) &&
           (!waiter->group || waiter->group == request->group);
}

/* Brings the key's waiting jobs forward to the request's start, from `record` back to the front. With
 * `merged`, it stops there unless that job had to hurry others itself. */
static void hurry(struct admission *admission, struct key *key, struct record *record, bool merged)
{
    int64_t start = admission->start ? admission->start : rp_sys_now();
    for (bool is_first = true; record; is_first = false) {
        bool has_hurried = record->key_role & ROLE_HURRIES;
        if (has_hurried && (!record->on_timer || record->due <= start) && (merged || !is_first))
            return; /* Those ahead of it are due no later. */
        if (record->on_timer && start < record->due && rp_timers_reserve(&admission->lane->delays.timers))
            rp_delays_move(admission->lane, record, start);
        if (is_holder(record) || (merged && is_first && !has_hurried))
            return;
        record = record->link.previous != &key->line ? record_linked_by(record->link.previous)
                                                     : live_offer(key, NULL);
    }
}

/* Returns RP_EALREADY, or RP_OK if the waiting job has just started or expired; or RP_ENOMEM or
 * KEYS_NEED_TIMERS. */
static int merge(struct admission *admission, struct key *key, struct record *waiter,
                 const struct record *request)
{
    struct lane *lane = admission->lane;
    int64_t expires = record_expiry(request);
    bool moves_timer =
        waiter->on_timer && expires > record_expiry(waiter) && record_expiry(waiter) <= waiter->due;
    if (moves_timer && !admission->has_timers)
        return KEYS_NEED_TIMERS;
    if (waiter->on_timer && admission->has_timers && !rp_timers_reserve(&lane->delays.timers))
        return RP_ENOMEM;
    bool was_barred = load_relaxed(&waiter->key_state) & IS_BARRED;
    if (!bar(waiter, HAS_STARTED))
        return RP_OK;
    bool merges = record_put_off_expiry(waiter, expires);
    tsan_release(&waiter->key_state);
    if (!was_barred) /* A taker that met the bar is waiting for the lock. */
        clear_bits(&waiter->key_state, IS_BARRED);
    if (merges && moves_timer)
        rp_delays_move(lane, waiter, waiter->due);
    if (merges && admission->key->mode == RP_KEY_MERGE_SOONEST)
        hurry(admission, key, waiter, true);
    return merges ? RP_EALREADY : RP_OK;
}

static int join(struct admission *admission, struct stripe *stripe, struct key *key, struct record *record)
{
    struct lane *lane = admission->lane;
    bool gets_key = can_offer(lane, key);
    INVARIANT(!gets_key || key->line_length == 0);
    record->key = key;
    record->stripe = keytable_index(table_of(lane), key->hash);
    record->key_role = gets_key ? ROLE_HOLDER : ROLE_IN_LINE;
    store_relaxed(&record->key_state, gets_key && key->ending ? IS_BARRED : 0);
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
    int result = waiter && can_stand_for(waiter, record) ? merge(admission, key, waiter, record) : RP_OK;
    admission->key_is_full = result == RP_OK && key && is_full(lane, key);
    if (admission->key_is_full)
        result = RP_EFULL;
    else if (result == RP_OK)
        result = key || (key = add_key(admission, stripe)) ? join(admission, stripe, key, record) : RP_ENOMEM;
    if (result == RP_OK && admission->start)
        rp_delays_add(lane, record, admission->start);
    if (result == RP_OK && waiter && request->mode == RP_KEY_MERGE_SOONEST && !is_holder(record)) {
        hurry(admission, key, record, false);
        record->key_role |= ROLE_HURRIES;
    }
    lock_release(&stripe->lock);
    return result;
}

enum key_answer rp_keys_ask(struct lane *lane, struct key_request *request, struct room_waiter *waiter)
{
    struct stripe *stripe = lock_stripe(lane, request->hash);
    struct key *key = rp_stripe_find(stripe, request->hash, request->bytes, request->length);
    enum key_answer answer = key && is_full(lane, key) ? KEY_IS_FULL : KEY_HAS_ROOM;
    struct record *twin =
        key && request->mode != RP_KEY_SERIAL ? find_live_waiter(lane, stripe, key, NULL) : NULL;
    if (twin && can_stand_for(twin, request->record))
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
    request->awaited = NULL;
    lock_release(&stripe->lock);
}

/* Returns false if the holder is barred. It then waits again, until rp_keys_release() returns it. */
static bool start_under_lock(struct taker *taker, struct record *record, struct record **next)
{
    struct lane *lane = taker->lane;
    struct key *key = record->key;
    uint64_t cancels = reaper_cancels(lane);
    struct stripe *stripe = lock_stripe(lane, key->hash);
    bool starts = !(load_relaxed(&record->key_state) & IS_BARRED);
    set_bits(&record->key_state, starts ? HAS_STARTED | IS_RUNNING : WAS_TURNED_AWAY);
    if (starts) {
        stop_waiting(lane, key);
    } else {
        rp_lane_readmit(taker, record);
        count_behind(stripe, 1);
        if (taker->discards || record_status(record) != RP_OK)
            discard_turned_away(lane, stripe, record);
    }
    int64_t deadline = starts ? NEVER : record_deadline(record);
    if (starts && lane->shape.key_limit > 1) {
        if (key->offered == record)
            key->offered = NULL;
        *next = offer_next(lane, stripe, key);
    }
    lock_release(&stripe->lock);
    if (!starts)
        taker->news |= reaper_note_mortal(lane, cancels, deadline);
    return starts;
}

bool rp_keys_start(struct taker *taker, struct record *record)
{
    struct lane *lane = taker->lane;
    if (!record->key || !is_holder(record))
        return true;
    /* The job's ending will need these, and a short job would otherwise wait for each in turn. */
    prefetch_for_write((uintptr_t)record->key);
    prefetch_for_write((uintptr_t)&table_of(lane)->stripes[record->stripe]);
    struct record *next = NULL;
    bool starts = (lane->shape.key_limit == 1 && !lane->shape.key_capacity &&
                   compare_swap(&record->key_state, 0, HAS_STARTED | IS_RUNNING)) ||
                  start_under_lock(taker, record, &next);
    tsan_acquire(&record->key_state);
    if (next)
        taker->news |= rp_ready_push(lane, taker->home, next);
    return starts;
}

/* Returns the holder if it was turned away meanwhile, and may still run. */
static struct record *lift_bar(struct lane *lane, struct stripe *stripe, struct key *key, unsigned *news)
{
    struct record *holder = key->offered;
    uint64_t state = load_relaxed(&holder->key_state);
    clear_bits(&holder->key_state, IS_BARRED | WAS_TURNED_AWAY | WAS_DISCARDED);
    if (state & WAS_DISCARDED)
        *news |= rp_dead_push(lane, holder);
    if (!(state & WAS_TURNED_AWAY))
        return NULL;
    count_behind(stripe, -1);
    return holder;
}

struct record *rp_keys_release(struct lane *lane, struct lane_slot *slot, struct record *record,
                               unsigned *news)
{
    struct key *key = record->key;
    struct stripe *stripe = &table_of(lane)->stripes[record->stripe];
    lock_acquire(&stripe->lock);
    bool was_ending = key->ending == record;
    INVARIANT(was_ending || (is_holder(record) && key->holders > 0));
    if (was_ending)
        key->ending = NULL;
    else
        key->holders--;
    if (key->offered == record)
        key->offered = NULL;
    struct record *discarded = begin_ending(key), *next;
    if (discarded)
        *news |= rp_dead_push(lane, discarded);
    next = was_ending && !discarded && key->offered ? lift_bar(lane, stripe, key, news)
                                                    : offer_next(lane, stripe, key);
    *news |= remove_if_unused(lane, slot, stripe, key);
    lock_release(&stripe->lock);
    return next;
}

unsigned rp_keys_wait_again(struct lane *lane, struct record *record)
{
    struct key *key = record->key;
    struct stripe *stripe = lock_stripe(lane, key->hash);
    key->waiting += lane->shape.key_capacity != 0;
    clear_bits(&record->key_state, IS_RUNNING);
    struct record *discarded = begin_ending(key);
    unsigned news = discarded ? rp_dead_push(lane, discarded) : 0;
    lock_release(&stripe->lock);
    return news;
}

bool rp_keys_leave_timer(struct lane *lane, struct record *record, bool is_dead)
{
    struct stripe *stripe = lock_stripe(lane, record->key->hash);
    bool moves_on = is_holder(record) || (is_dead && drop_from_line(lane, stripe, record));
    count_behind(stripe, !moves_on && !is_dead);
    record->on_timer = false;
    lock_release(&stripe->lock);
    return moves_on;
}

static void *find_behind(struct key *key, void *arg)
{
    (void)arg;
    if (turned_away(key))
        return key->offered;
    LIST_EACH (link, &key->line)
        if (!record_linked_by(link)->on_timer)
            return record_linked_by(link);
    return NULL;
}

bool rp_keys_pull(struct lane *lane, struct record **to_end)
{
    struct keytable *table = table_of(lane);
    struct record *record = NULL;
    for (uint32_t i = 0; table && !record && i <= table->mask; i++) {
        struct stripe *stripe = &table->stripes[(load_relaxed(&table->cursor) + i) & table->mask];
        if (!load_acquire(&stripe->behind)) /* Handshake P, with rp_reaper_note_waiting(). */
            continue;
        lock_acquire(&stripe->lock);
        record = rp_stripe_visit(stripe, find_behind, NULL);
        *to_end = record && !is_holder(record) && drop_from_line(lane, stripe, record) ? record : NULL;
        if (record && is_holder(record))
            discard_turned_away(lane, stripe, record);
        lock_release(&stripe->lock);
        if (record)
            store_relaxed(&table->cursor, (uint64_t)(stripe - table->stripes));
    }
    return record != NULL;
}

/* A holder that waits for a discarded job's callbacks is not on its way to any queue. */
static void *offer_in_transit(struct key *key, void *arg)
{
    return key->ending ? NULL : live_offer(key, arg);
}

bool rp_keys_have_offer(struct lane *lane)
{
    struct keytable *table = table_of(lane);
    bool found = false;
    for (uint32_t i = 0; table && !found && i <= table->mask; i++) {
        lock_acquire(&table->stripes[i].lock);
        found = rp_stripe_visit(&table->stripes[i], offer_in_transit, NULL);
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
    struct record *holder = turned_away(key);
    if (holder && record_status(holder) == RP_OK)
        reaping->deadline = MIN(reaping->deadline, record_deadline(holder));
    else if (holder)
        discard_turned_away(reaping->lane, reaping->stripe, holder);
    LIST_EACH (link, &key->line) {
        struct record *record = record_linked_by(link);
        if (record->on_timer)
            continue;
        if (record_status(record) == RP_OK) {
            reaping->deadline = MIN(reaping->deadline, record_deadline(record));
        } else {
            reaping->news |= doom_in_line(reaping->lane, reaping->stripe, record);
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

static size_t count_line(struct key *key, const struct job_set *set, bool counts_dead)
{
    size_t count = 0;
    LIST_EACH (link, &key->line)
        count += job_set_has(set, record_linked_by(link)) &&
                 (counts_dead || record_status(record_linked_by(link)) == RP_OK);
    return count;
}

size_t rp_keys_count_behind(struct lane *lane, struct key *key, const struct job_set *set)
{
    struct stripe *stripe = lock_stripe(lane, key->hash);
    size_t count = set ? count_line(key, set, lane->shape.key_limit == 1) : key->line_length;
    if (key->ending && key->offered)
        count += set ? job_set_has(set, key->offered)
                     : !((load_relaxed(&key->offered->key_state) & WAS_DISCARDED) && key->offered->roomless);
    for (const struct record *last = key->last_discarded, *record = last; record;) {
        record = record_linked_by(record->link.next);
        count += set ? job_set_has(set, record) : !record->roomless;
        record = record == last ? NULL : record;
    }
    lock_release(&stripe->lock);
    return count;
}

struct stalled {
    const struct job_set *set;
    size_t count;
};

static void *count_stalled(struct key *key, void *arg)
{
    struct stalled *stalled = arg;
    const struct record *holder = key->offered;
    if (holder && !holder->on_timer && !(load_relaxed(&holder->key_state) & IS_RUNNING) && !key->ending &&
        record_status(holder) == RP_OK)
        stalled->count += count_line(key, stalled->set, false);
    return NULL;
}

size_t rp_keys_count_stalled(struct lane *lane, const struct job_set *set)
{
    struct keytable *table = table_of(lane);
    struct stalled stalled = {set, 0};
    for (uint32_t i = 0; table && i <= table->mask; i++) {
        if (!load_relaxed(&table->stripes[i].behind))
            continue;
        lock_acquire(&table->stripes[i].lock);
        rp_stripe_visit(&table->stripes[i], count_stalled, &stalled);
        lock_release(&table->stripes[i].lock);
    }
    return stalled.count;
}
