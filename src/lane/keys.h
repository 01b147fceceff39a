/*
 * The hold of a job that waits for its key. Each key in use is an object with its own line of jobs, which
 * lane/joining.h adds to.
 *
 * Up to `key_limit` jobs hold a key. Only one holder at a time is *offered*, which means that it has yet to
 * be taken; the next gets the key when that one is taken or a holder ends. So a key's jobs are taken in
 * order. With a limit of 1, a job that is discarded in the line has the key for its callbacks, as soon as the
 * holder is not running. It bars that holder from starting meanwhile.
 */
#ifndef RP_LANE_KEYS_H
#define RP_LANE_KEYS_H

#include "job/set.h"
#include "lane/keytable.h"

/* A submitter's key; see rp_keys_prepare(). */
struct key_request {
    const void *bytes;
    size_t length;
    rp_key_mode mode;
    const struct record *record; /* NULL once that is admitted, since it may then end at any time */
    uint64_t hash;

    /* While it is among the key's blocked submitters; otherwise `awaited` is NULL. */
    struct key *awaited;
    struct link link;
    struct room_waiter *waiter;
    bool needs_key_room; /* and not only a job to merge into */
    int64_t since, kept_until;
};

/* Notes that a keyed job has been taken, and may queue the key's next job in `shard`. Returns false if it is
 * barred. The caller must then count it as waiting again, and call rp_keys_turn_away(). */
bool rp_keys_start(struct lane *lane, struct shard *shard, struct record *record, unsigned *events);
unsigned rp_keys_turn_away(struct lane *lane, struct record *record, bool discards);

/* Notes that it has ended. Returns a job that thereby became runnable, or NULL. */
struct record *rp_keys_finish(struct lane *lane, struct lane_thread *thread, struct record *record,
                              unsigned *events);

/* Notes that a holder waits again, for a retry, with a hold or STATE_QUEUED. Returns events. */
unsigned rp_keys_wait_again(struct lane *lane, struct record *record, uint64_t state);

/* Releases another of a keyed job's holds. Returns true if the caller must queue it, or end it if `is_dead`.
 */
bool rp_keys_release_hold(struct lane *lane, struct record *record, uint64_t hold, bool is_dead);

/* rp_firing_pull(), for a job in some key's line. It needs the timers' lock. */
bool rp_keys_pull(struct lane *lane, struct record **to_end);

/* Cancels the dead jobs that wait only for their keys. Lowers `*deadline` to the others', and returns events.
 */
unsigned rp_keys_reap(struct lane *lane, int64_t *deadline);

/* Whether a live job has been offered its key and not yet taken. It locks every stripe. */
bool rp_keys_have_offer(struct lane *lane);

/* How many jobs of the set cannot end while a key stays held, which the caller knows it to be. With no set,
 * how many such jobs have room. */
size_t rp_keys_count_behind(struct lane *lane, struct key *key, const struct job_set *set);

/* A lane in which no thread is free to start a job. */
struct stall {
    bool resumed_stay; /* nor to go on with one that has resumed */
    bool dead_stay;    /* nor to end a dead one, or to call an on_cancel */
    /* How many of the key's holders are running on threads that are stuck. */
    size_t (*count_stuck)(const void *arg, const struct key *key);
    const void *arg;
};

/* How many jobs of the set wait for a key that cannot pass on until some queued job has had a thread. */
size_t rp_keys_count_stalled(struct lane *lane, const struct job_set *set, struct stall stall);

/* For lane/joining.c. All but the first need the stripe's lock. */

static inline struct stripe *keys_lock(const struct lane *lane, size_t index)
{
    struct stripe *stripe = &lane_keytable(lane)->stripes[index];
    lock_acquire(&stripe->lock);
    return stripe;
}

static inline bool key_can_be_offered(const struct lane *lane, const struct key *key)
{
    return !key->offered && key->holders < lane->shape.key_limit;
}

/* How many more jobs the key may accept, if the lane limits that. */
size_t rp_key_room(const struct lane *lane, const struct key *key);

/* The blocked submitter that is next to get such room, or NULL. */
struct key_request *rp_key_first_blocked(const struct key *key);
void rp_key_wake_first_blocked(const struct lane *lane, const struct key *key);

/* The holder, if it is live and has never started; or NULL. */
struct record *rp_key_live_offer(const struct key *key);

/* Keeps a holder from starting, unless its state has one of the bits in `unless`. */
bool rp_key_bar(struct record *record, uint64_t unless);

bool rp_key_release_hold(struct lane *lane, struct stripe *stripe, struct record *record, uint64_t hold,
                         bool is_dead);

/* These return events. */
unsigned rp_key_cancel_in_line(struct lane *lane, struct stripe *stripe, struct record *record);
unsigned rp_key_remove_if_unused(struct lane *lane, struct lane_thread *thread, struct stripe *stripe,
                                 struct key *key);

#endif
