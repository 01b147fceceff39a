#include "lane/keys.h"

#include "lane/delays.h"
#include "lane/due.h"
#include "lane/ready.h"
#include "sys/invariant.h"

static size_t stripe_number(const struct record *record)
{
    return load_relaxed(&record->state) >> STATE_STRIPE_SHIFT;
}

/* Room in a key */

/* A dead holder is as good as gone, though it stays counted until some thread takes it. */
size_t rp_key_room(const struct lane *lane, const struct key *key)
{
    size_t capacity = lane->shape.key_capacity;
    if (key->waiting != capacity)
        return capacity - MIN(key->waiting, capacity);
    return key->offered && !record_is(key->offered, STATE_RUNNING) && record_status(key->offered) != RP_OK;
}

struct key_request *rp_key_first_blocked(const struct key *key)
{
    CIRCLE_EACH (link, key->blocked)
        if (container_of(link, struct key_request, link)->needs_key_room)
            return container_of(link, struct key_request, link);
    return NULL;
}

void rp_key_wake_first_blocked(const struct lane *lane, const struct key *key)
{
    const struct key_request *first = rp_key_first_blocked(key);
    if (first && rp_key_room(lane, key) > 0)
        rp_room_wake(first->waiter);
}

static void stop_waiting(const struct lane *lane, struct key *key)
{
    if (!lane->shape.key_capacity)
        return;
    INVARIANT(key->waiting > 0);
    key->waiting--;
    rp_key_wake_first_blocked(lane, key);
}

/* Who has the key */

unsigned rp_key_remove_if_unused(struct lane *lane, struct lane_thread *thread, struct stripe *stripe,
                                 struct key *key)
{
    if (key->holders > 0 || key->expected > 0 || key->is_ending || key->blocked)
        return 0;
    INVARIANT(key->line_length == 0 && key->waiting == 0 && !key->offered);
    return lane_give_record(lane, thread, rp_stripe_remove(stripe, key));
}

/* The swap pairs with the one in rp_keys_start(), which takes no lock. */
bool rp_key_bar(struct record *record, uint64_t unless)
{
    for (uint64_t state; !((state = load_relaxed(&record->state)) & unless);)
        if (compare_swap(&record->state, state, state | HOLD_BAR))
            return true;
    return false;
}

struct record *rp_key_live_offer(const struct key *key)
{
    struct record *offered = key->offered;
    return offered && !record_is(offered, STATE_STARTED) && record_status(offered) == RP_OK ? offered : NULL;
}

static void leave_line(struct stripe *stripe, struct record *record)
{
    list_remove(&record->link);
    record->key->line_length--;
    own_add_relaxed(&stripe->behind, UINT64_MAX);
}

/* Gives the key to the next in line if it may have it. Returns that job if it is runnable. */
static struct record *offer_next(const struct lane *lane, struct stripe *stripe, struct key *key)
{
    if (key->line_length == 0 || !key_can_be_offered(lane, key))
        return NULL;
    struct record *next = key->offered = container_of(key->line.next, struct record, link);
    leave_line(stripe, next);
    key->holders++;
    if (key->is_ending)
        record_change(next, 0, HOLD_BAR);
    return record_release(next, HOLD_KEY) ? next : NULL;
}

/* Gives the key to the first discarded job's callbacks, unless some job or callback has it. Returns that job.
 */
static struct record *begin_ending(struct stripe *stripe, struct key *key)
{
    if (likely(!key->discarded) || key->is_ending ||
        (key->offered && !rp_key_bar(key->offered, STATE_RUNNING)))
        return NULL;
    key->is_ending = true;
    own_add_relaxed(&stripe->behind, 1);
    struct link *first = key->discarded;
    circle_remove(&key->discarded, first);
    return record_linked_by(first);
}

static unsigned queue_next_ending(struct lane *lane, struct stripe *stripe, struct key *key)
{
    struct record *discarded = begin_ending(stripe, key);
    return discarded ? rp_dead_push(lane, discarded) : 0;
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
    circle_append(&key->discarded, &record->link);
    if (begin_ending(stripe, key))
        return true;
    rp_dead_defer(lane, record);
    return false;
}

unsigned rp_key_cancel_in_line(struct lane *lane, struct stripe *stripe, struct record *record)
{
    return drop_from_line(lane, stripe, record) ? rp_dead_push(lane, record) : 0;
}

/* The holder, if it waits for a discarded job's callbacks and is in no queue; or NULL. */
static struct record *barred_holder(const struct key *key)
{
    return key->is_ending && key->offered && !record_is(key->offered, STATE_QUEUED) ? key->offered : NULL;
}

/* Such a holder gives the key up, and is discarded as one in the line is. */
static void drop_barred_holder(struct lane *lane, struct stripe *stripe, struct key *key)
{
    struct record *record = key->offered;
    record_change(record, HOLD_BAR, HOLD_KEY);
    key->offered = NULL;
    key->holders--;
    stop_waiting(lane, key);
    circle_append(&key->discarded, &record->link);
    rp_dead_defer(lane, record);
    offer_next(lane, stripe, key);
}

/* A job's life */

bool rp_keys_start(struct lane *lane, struct shard *shard, struct record *record, unsigned *events)
{
    struct key *key = record->key;
    uint64_t state = load_relaxed(&record->state),
             started = (state & ~(uint64_t)STATE_QUEUED) | STATE_STARTED | STATE_RUNNING;
    if (state & (HOLD_KEY | STATE_RESUMES | STATE_SUSPENDED))
        return true;
    /* The job's ending will need these, and a short job would otherwise wait for each in turn. */
    prefetch_for_write((uintptr_t)key);
    prefetch_for_write((uintptr_t)&lane_keytable(lane)->stripes[state >> STATE_STRIPE_SHIFT]);
    bool starts = lane->shape.key_limit == 1 && !lane->shape.key_capacity && !(state & HOLD_BAR) &&
                  compare_swap(&record->state, state, started);
    if (!starts) {
        struct stripe *stripe = keys_lock(lane, state >> STATE_STRIPE_SHIFT);
        struct record *next = NULL;
        if ((starts = !record_is(record, HOLD_BAR))) {
            record_change(record, STATE_QUEUED, STATE_STARTED | STATE_RUNNING);
            stop_waiting(lane, key);
            if (lane->shape.key_limit > 1 && key->offered == record)
                key->offered = NULL;
            next = offer_next(lane, stripe, key);
        }
        lock_release(&stripe->lock);
        *events |= next ? rp_ready_push(lane, shard, next) : 0;
    }
    tsan_acquire(&record->state); /* A merge hands what came before it to the job. */
    return starts;
}

unsigned rp_keys_turn_away(struct lane *lane, struct record *record, bool discards)
{
    int64_t deadline = record_deadline(record);
    struct stripe *stripe = keys_lock(lane, stripe_number(record));
    bool is_barred = record_is(record, HOLD_BAR);
    if (is_barred)
        record_change(record, STATE_QUEUED, 0);
    else if (discards)
        record_change(record, 0, STATE_STARTED);
    if (is_barred && (discards || record_status(record) != RP_OK))
        drop_barred_holder(lane, stripe, record->key);
    lock_release(&stripe->lock);
    if (is_barred)
        return due_note_waiting(lane, deadline);
    return discards ? rp_dead_push(lane, record) : rp_ready_push(lane, &lane->shards[record->shard], record);
}

struct record *rp_keys_finish(struct lane *lane, struct lane_thread *thread, struct record *record,
                              unsigned *events)
{
    struct key *key = record->key;
    struct stripe *stripe = keys_lock(lane, stripe_number(record));
    bool was_discarded = record_is(record, HOLD_KEY);
    INVARIANT(was_discarded ? key->is_ending : key->holders > 0);
    if (was_discarded) {
        key->is_ending = false;
        own_add_relaxed(&stripe->behind, UINT64_MAX);
    } else {
        key->holders--;
    }
    if (key->offered == record)
        key->offered = NULL;
    *events |= queue_next_ending(lane, stripe, key);
    struct record *next = key->offered;
    if (was_discarded && next) /* It may start without the lock. */
        tsan_release(&next->state);
    if (!was_discarded || !next)
        next = offer_next(lane, stripe, key);
    else if (key->is_ending || !record_release(next, HOLD_BAR))
        next = NULL;
    *events |= rp_key_remove_if_unused(lane, thread, stripe, key);
    lock_release(&stripe->lock);
    return next;
}

unsigned rp_keys_wait_again(struct lane *lane, struct record *record, uint64_t state)
{
    struct stripe *stripe = keys_lock(lane, stripe_number(record));
    record->key->waiting += lane->shape.key_capacity != 0;
    record_change(record, STATE_RUNNING | STATE_QUEUED, state);
    unsigned events = queue_next_ending(lane, stripe, record->key);
    lock_release(&stripe->lock);
    return events;
}

bool rp_key_release_hold(struct lane *lane, struct stripe *stripe, struct record *record, uint64_t hold,
                         bool is_dead)
{
    bool moves_on = record_release(record, hold) ||
                    (is_dead && record_is(record, HOLD_KEY) && drop_from_line(lane, stripe, record));
    if (is_dead && !moves_on && record_is(record, HOLD_BAR))
        drop_barred_holder(lane, stripe, record->key);
    return moves_on;
}

bool rp_keys_release_hold(struct lane *lane, struct record *record, uint64_t hold, bool is_dead)
{
    struct stripe *stripe = keys_lock(lane, stripe_number(record));
    bool moves_on = rp_key_release_hold(lane, stripe, record, hold, is_dead);
    lock_release(&stripe->lock);
    return moves_on;
}

/* Going through all the keys */

struct visit {
    struct lane *lane;
    struct stripe *stripe;
    struct record *record;
    const struct job_set *set;
    struct stall stall;
    int64_t deadline;
    size_t count;
    unsigned events;
};

/* Calls `each` for the keys of each stripe, or of those with jobs in their lines, until that returns
 * something. It starts at the stripe where that last happened. */
static bool visit_keys(struct visit *visit, bool only_lines, void *(*each)(struct key *key, void *visit))
{
    struct keytable *table = lane_keytable(visit->lane);
    bool found = false;
    for (uint64_t i = 0, first = table ? load_relaxed(&table->cursor) : 0;
         table && !found && i <= table->mask; i++) {
        size_t index = (first + i) & table->mask;
        if (only_lines &&
            !load_acquire(&table->stripes[index].behind)) /* Handshake P, with due_note_waiting(). */
            continue;
        struct stripe *stripe = visit->stripe = keys_lock(visit->lane, index);
        if ((found = rp_stripe_visit(stripe, each, visit)))
            store_relaxed(&table->cursor, index);
        lock_release(&stripe->lock);
    }
    return found;
}

static void *pull_first(struct key *key, void *arg)
{
    struct visit *visit = arg;
    struct record *holder = barred_holder(key), *record = holder ? holder : record_linked_by(key->line.next);
    if (!holder && key->line_length == 0)
        return NULL;
    if (record_is(record, HOLD_TIMER))
        delays_remove(visit->lane, record);
    record_change(record, HOLD_TIMER, 0);
    if (holder)
        drop_barred_holder(visit->lane, visit->stripe, key);
    else if (drop_from_line(visit->lane, visit->stripe, record))
        visit->record = record;
    return key;
}

bool rp_keys_pull(struct lane *lane, struct record **to_end)
{
    struct visit visit = {.lane = lane};
    bool found = visit_keys(&visit, true, pull_first);
    *to_end = visit.record;
    return found;
}

/* A job on a timer is left to that, and to its watch. */
static bool is_dead_untimed(struct visit *visit, const struct record *record)
{
    if (record_is(record, HOLD_TIMER))
        return false;
    int64_t deadline = record_deadline(record);
    if (record_status(record) != RP_OK)
        return true;
    visit->deadline = MIN(visit->deadline, deadline);
    return false;
}

static void *reap_line(struct key *key, void *arg)
{
    struct visit *visit = arg;
    LIST_EACH (link, &key->line)
        if (is_dead_untimed(visit, record_linked_by(link)))
            visit->events |= rp_key_cancel_in_line(visit->lane, visit->stripe, record_linked_by(link));
    if (barred_holder(key) && is_dead_untimed(visit, key->offered))
        drop_barred_holder(visit->lane, visit->stripe, key);
    return NULL;
}

unsigned rp_keys_reap(struct lane *lane, int64_t *deadline)
{
    struct visit visit = {.lane = lane, .deadline = *deadline};
    visit_keys(&visit, true, reap_line);
    *deadline = visit.deadline;
    return visit.events;
}

/* A holder that waits for a discarded job's callbacks is not on its way to any queue. */
static void *find_offer(struct key *key, void *arg)
{
    (void)arg;
    return key->is_ending ? NULL : rp_key_live_offer(key);
}

bool rp_keys_have_offer(struct lane *lane)
{
    return visit_keys(&(struct visit){.lane = lane}, false, find_offer);
}

static size_t count_line(struct key *key, const struct job_set *set, bool counts_dead)
{
    size_t count = 0;
    LIST_EACH (link, &key->line)
        count += (counts_dead || record_status(record_linked_by(link)) == RP_OK) &&
                 job_set_has(set, record_linked_by(link));
    return count;
}

static size_t count_behind(const struct lane *lane, struct key *key, const struct job_set *set)
{
    size_t count = set ? count_line(key, set, lane->shape.key_limit == 1) : key->line_length;
    if (key->is_ending && key->offered)
        count += !set || job_set_has(set, key->offered);
    CIRCLE_EACH (link, key->discarded)
        count += set ? job_set_has(set, record_linked_by(link)) : !record_linked_by(link)->roomless;
    return count;
}

size_t rp_keys_count_behind(struct lane *lane, struct key *key, const struct job_set *set)
{
    struct stripe *stripe = keys_lock(lane, keytable_index(lane_keytable(lane), key->hash));
    size_t count = count_behind(lane, key, set);
    lock_release(&stripe->lock);
    return count;
}

/* A key with several places does not know the holders that have started, so this looks for them. */
static bool are_holders_stalled(const struct visit *visit, const struct key *key)
{
    const struct stall *stall = &visit->stall;
    size_t queued = rp_ready_count_holders(visit->lane, key, stall->resumed_stay, stall->dead_stay);
    return queued > 0 && queued + stall->count_stuck(stall->arg, key) >= visit->lane->shape.key_limit;
}

static void *count_stalled(struct key *key, void *arg)
{
    struct visit *visit = arg;
    const struct record *holder = key->offered;
    bool stays;
    if (key->is_ending || (holder && !record_is(holder, STATE_RUNNING) && record_status(holder) != RP_OK)) {
        stays = visit->stall.dead_stay;
    } else if (!holder) {
        stays = key->line_length > 0 && (visit->set->marks_all || count_line(key, visit->set, false) > 0) &&
                are_holders_stalled(visit, key);
    } else if (record_is(holder, STATE_RUNNING)) { /* If it is in a queue, it is suspended. */
        stays = (visit->stall.resumed_stay && record_is(holder, STATE_QUEUED)) ||
                (visit->stall.dead_stay && record_has_notice(holder));
    } else { /* Dead jobs need not wait for this one. */
        visit->count += record_is(holder, STATE_QUEUED) ? count_line(key, visit->set, false) : 0;
        return NULL;
    }
    visit->count += stays ? count_behind(visit->lane, key, visit->set) : 0;
    return NULL;
}

size_t rp_keys_count_stalled(struct lane *lane, const struct job_set *set, struct stall stall)
{
    struct visit visit = {.lane = lane, .set = set, .stall = stall};
    /* A dead job that waits for its key's running job is in no line. */
    visit_keys(&visit, !lane_has_deferred(lane), count_stalled);
    return visit.count;
}
