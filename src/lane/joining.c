#include "lane/joining.h"

#include "job/hash.h"
#include "lane/delays.h"
#include "lane/due.h"
#include "lane/place.h"
#include "sys/invariant.h"

enum {
    KEEP_AFTER_NS = 10000000, /* these two are promised by <ringpool/submit.h> */
    KEEP_FOR_NS = 10000000
};

bool rp_keys_prepare(struct lane *lane, struct key_request *request, const void *bytes, size_t length,
                     rp_key_mode mode)
{
    request->bytes = bytes;
    request->length = length;
    request->mode = mode;
    request->awaited = NULL;
    if (unlikely(!lane_keytable(lane))) {
        struct keytable *table = rp_keytable_create(lane->shape.capacity, lane->shape.spin_rate.cpus);
        if (!table)
            return false;
        if (!compare_swap(&lane->keys, 0, (uintptr_t)table))
            rp_keytable_destroy(table);
    }
    struct keytable *table = lane_keytable(lane);
    request->hash = rp_hash(&lane->seed, request->bytes, request->length);
    prefetch_for_write((uintptr_t)&table->stripes[keytable_index(table, request->hash)]);
    return true;
}

/* Locks the key's stripe. The key is NULL if it is not in use. */
static struct key *find_key(struct lane *lane, const struct key_request *request, struct stripe **stripe)
{
    *stripe = keys_lock(lane, keytable_index(lane_keytable(lane), request->hash));
    return rp_stripe_find(*stripe, request->hash, request->bytes, request->length);
}

static struct key *add_key(struct admission *admission, struct stripe *stripe)
{
    const struct key_request *request = admission->key;
    struct record *memory =
        cache_take(&admission->lane->cache, admission->thread->magazines, RECORD_SHORT, RECORD_SECOND_LINE);
    struct key *key =
        memory ? rp_stripe_add(stripe, memory, request->hash, request->bytes, request->length) : NULL;
    if (memory && !key)
        admission->events |= lane_give_record(admission->lane, admission->thread, memory);
    return key;
}

/* Once the first blocked submitter has waited long, the key's last room is kept for it for a while. */
static bool is_full(const struct lane *lane, const struct key *key, const struct key_request *request)
{
    if (!key || !lane->shape.key_capacity)
        return false;
    size_t room = rp_key_room(lane, key);
    struct key_request *first = room <= 1 ? rp_key_first_blocked(key) : NULL;
    if (first && room == 0)
        first->kept_until = 0;
    if (!first || room == 0 || first == request || !has_passed(first->since + KEEP_AFTER_NS))
        return room == 0;
    if (!first->kept_until)
        first->kept_until = rp_sys_now() + KEEP_FOR_NS;
    return !has_passed(first->kept_until);
}

/* Merging */

/* The newest job of the key that will still run from its start, or NULL. If `events` is given, it cancels the
 * dead ones that it passes, so that no merge has to pass them again. */
static struct record *find_live_waiter(struct lane *lane, struct stripe *stripe, struct key *key,
                                       unsigned *events)
{
    for (struct link *link = key->line.previous; link != &key->line;) {
        struct record *record = record_linked_by(link);
        link = link->previous;
        if (record_status(record) == RP_OK)
            return record;
        if (events && !record_is(record, HOLD_TIMER))
            *events |= rp_key_cancel_in_line(lane, stripe, record);
    }
    return rp_key_live_offer(key);
}

/* Whether nothing could discard the waiting job that would not discard the request too, its expiry aside. */
static bool can_stand_for(const struct record *waiter, const struct record *request)
{
    return waiter && !((waiter->options | request->options) & JOB_AFTER) &&
           (!record_token(waiter) || record_token(waiter) == record_token(request)) &&
           (!record_group(waiter) || record_group(waiter) == record_group(request));
}

static void move_timer(struct lane *lane, struct record *record, int64_t start)
{
    delays_remove(lane, record);
    delays_add(lane, record, start);
}

/* Brings the key's waiting jobs forward to the request's start, from `record` back to the front. With
 * `merged`, it stops there unless that job had to hurry others itself. */
static void hurry(struct admission *admission, struct key *key, struct record *record, bool merged)
{
    int64_t start = admission->start ? admission->start : rp_sys_now();
    for (bool is_first = true; record; is_first = false) {
        bool has_hurried = record_is(record, STATE_HURRIES);
        bool is_later = record_is(record, HOLD_TIMER) && record->due > start;
        if (has_hurried && !is_later)
            return; /* Those ahead of it are due no later. */
        if (is_later && delays_reserve(admission->lane))
            move_timer(admission->lane, record, start);
        if (!record_is(record, HOLD_KEY) || (merged && is_first && !has_hurried))
            return;
        record = record->link.previous != &key->line ? record_linked_by(record->link.previous)
                                                     : rp_key_live_offer(key);
    }
}

/* Returns RP_EALREADY, or RP_OK if the waiting job has just started or expired; or RP_ECLOSED, RP_ENOMEM or
 * KEYS_NEED_TIMERS. */
static int merge(struct admission *admission, struct key *key, struct record *waiter,
                 const struct record *request)
{
    struct lane *lane = admission->lane;
    int64_t start_by = MAX(record_start_by(waiter), record_start_by(request));
    int64_t stop_by = MAX(record_stop_by(waiter), record_stop_by(request));
    int64_t expires = MIN(start_by, stop_by), expired = record_expiry(waiter);
    bool is_delayed = record_is(waiter, HOLD_TIMER), was_barred = record_is(waiter, HOLD_BAR);
    bool moves_timer = is_delayed && expires > expired && expired <= waiter->due;
    if (rp_lane_refuses(admission))
        return RP_ECLOSED;
    if (moves_timer && !admission->has_timers)
        return KEYS_NEED_TIMERS;
    if (is_delayed && admission->has_timers && !delays_reserve(lane))
        return RP_ENOMEM;
    if (!rp_key_bar(waiter, STATE_STARTED))
        return RP_OK;
    bool merges = record_put_off_expiry(waiter, expires);
    if (merges && (waiter->options & JOB_HAS_LIMITS)) {
        with_arg_of(waiter)->start_by = start_by;
        with_arg_of(waiter)->stop_by = stop_by;
    }
    tsan_release(&waiter->state);
    if (!was_barred) /* A taker that met the bar is waiting for the lock. */
        clear_bits(&waiter->state, HOLD_BAR);
    if (merges && moves_timer)
        move_timer(lane, waiter, waiter->due);
    if (merges && admission->key->mode == RP_KEY_MERGE_SOONEST)
        hurry(admission, key, waiter, true);
    return merges ? RP_EALREADY : RP_OK;
}

/* Joining */

static void wake_mergers(struct key *key, const struct key_request *except)
{
    key->has_mergers = false;
    CIRCLE_EACH (link, key->blocked) {
        const struct key_request *request = container_of(link, struct key_request, link);
        key->has_mergers |= request->mode != RP_KEY_SERIAL;
        if (request->mode != RP_KEY_SERIAL && request != except && request->record &&
            can_stand_for(except->record, request->record))
            rp_room_wake(request->waiter);
    }
}

/* What holds a job that joins the key now. */
static uint64_t holds_of_key(const struct lane *lane, const struct key *key)
{
    INVARIANT(!key_can_be_offered(lane, key) || key->line_length == 0);
    return !key_can_be_offered(lane, key) ? HOLD_KEY : key->is_ending ? HOLD_BAR : 0U;
}

static void link_to_key(struct stripe *stripe, struct key *key, struct record *record, uint64_t holds)
{
    if (holds & HOLD_AFTER) {
        key->expected++;
    } else if (holds & HOLD_KEY) {
        list_append(&key->line, &record->link);
        key->line_length++;
        own_add_relaxed(&stripe->behind, 1);
    } else {
        key->offered = record;
        key->holders++;
    }
}

bool rp_keys_join_late(struct lane *lane, struct record *record, bool is_dead)
{
    struct key *key = record->key;
    struct stripe *stripe = keys_lock(lane, load_relaxed(&record->state) >> STATE_STRIPE_SHIFT);
    uint64_t holds = holds_of_key(lane, key);
    key->expected--;
    record_change(record, 0, is_dead ? holds | STATE_STARTED : holds);
    link_to_key(stripe, key, record, holds);
    bool moves_on = rp_key_release_hold(lane, stripe, record, HOLD_AFTER, is_dead);
    lock_release(&stripe->lock);
    return moves_on;
}

static int join(struct admission *admission, struct stripe *stripe, struct key *key, struct record *record)
{
    struct lane *lane = admission->lane;
    uint64_t holds =
        admission->after ? HOLD_AFTER : (admission->start ? HOLD_TIMER : 0U) | holds_of_key(lane, key);
    uint64_t stripe_number = (uint64_t)(stripe - lane_keytable(lane)->stripes);
    record->key = key;
    store_relaxed(&record->state, stripe_number << STATE_STRIPE_SHIFT | (holds ? holds : STATE_QUEUED));
    int result = rp_lane_place(admission, record);
    if (result != RP_OK) {
        store_relaxed(&record->state, 0);
        admission->events |= rp_key_remove_if_unused(lane, admission->thread, stripe, key);
        return result;
    }
    key->waiting += lane->shape.key_capacity != 0;
    link_to_key(stripe, key, record, holds);
    if (admission->start)
        delays_add(lane, record, admission->start);
    if (unlikely(key->has_mergers) && !admission->after)
        wake_mergers(key, admission->key);
    admission->key->record = NULL;
    return RP_OK;
}

int rp_keys_admit(struct admission *admission, struct record *record)
{
    struct lane *lane = admission->lane;
    const struct key_request *request = admission->key;
    struct stripe *stripe;
    struct key *key = find_key(lane, request, &stripe);
    struct record *waiter = key && request->mode != RP_KEY_SERIAL
                                ? find_live_waiter(lane, stripe, key, &admission->events)
                                : NULL;
    int result = can_stand_for(waiter, record) ? merge(admission, key, waiter, record) : RP_OK;
    admission->key_is_full = result == RP_OK && !admission->is_continuation && is_full(lane, key, request);
    if (admission->key_is_full)
        result = RP_EFULL;
    else if (result == RP_OK)
        result = key || (key = add_key(admission, stripe)) ? join(admission, stripe, key, record) : RP_ENOMEM;
    bool hurries = result == RP_OK && waiter && request->mode == RP_KEY_MERGE_SOONEST;
    if (hurries && admission->after) {
        hurry(admission, key, waiter, false);
    } else if (hurries && record_is(record, HOLD_KEY)) {
        hurry(admission, key, record, false);
        record_change(record, 0, STATE_HURRIES);
    }
    lock_release(&stripe->lock);
    return result;
}

/* Blocked submitters */

enum key_answer rp_keys_ask(struct lane *lane, struct key_request *request)
{
    struct stripe *stripe;
    struct key *key = find_key(lane, request, &stripe);
    enum key_answer answer = is_full(lane, key, request) ? KEY_IS_FULL : KEY_HAS_ROOM;
    if (key && request->mode != RP_KEY_SERIAL &&
        can_stand_for(find_live_waiter(lane, stripe, key, NULL), request->record))
        answer = KEY_WOULD_MERGE;
    lock_release(&stripe->lock);
    return answer;
}

void rp_keys_await(struct admission *admission, struct room_waiter *waiter)
{
    struct key_request *request = admission->key;
    if (!admission->key_is_full && (request->mode == RP_KEY_SERIAL || request->awaited))
        return;
    struct stripe *stripe;
    struct key *key = find_key(admission->lane, request, &stripe);
    /* Without memory for the key, a merge finds its twin only when room comes. */
    if (!request->awaited && (key || (key = add_key(admission, stripe)))) {
        request->awaited = key;
        request->waiter = waiter;
        request->since = rp_sys_now();
        request->kept_until = 0;
        request->needs_key_room = false;
        circle_append(&key->blocked, &request->link);
        key->has_mergers |= request->mode != RP_KEY_SERIAL;
    }
    request->needs_key_room |= admission->key_is_full;
    lock_release(&stripe->lock);
}

void rp_keys_give_up(struct admission *admission)
{
    struct lane *lane = admission->lane;
    struct key_request *request = admission->key;
    struct key *key = request->awaited;
    struct stripe *stripe = keys_lock(lane, keytable_index(lane_keytable(lane), request->hash));
    circle_remove(&key->blocked, &request->link);
    request->awaited = NULL;
    rp_key_wake_first_blocked(lane, key);
    admission->events |= rp_key_remove_if_unused(lane, admission->thread, stripe, key);
    lock_release(&stripe->lock);
}
