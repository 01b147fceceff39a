/*
 * Keys. Each key in use is an object with its own line of jobs, in a table that is striped by hash.
 *
 * Up to `key_limit` jobs hold a key. Only one holder at a time is *offered*, which means that it has yet to
 * be taken; the next gets the key when that one is taken or a holder ends. So a key's jobs are taken in
 * order.
 */
#ifndef RP_LANE_KEYS_H
#define RP_LANE_KEYS_H

#include "job/set.h"
#include "lane/lane.h"

#include <ringpool/submit.h>

/* A submitter's key. Set the first four fields, and zero the rest. */
struct key_request {
    const void *bytes;
    size_t length;
    rp_key_mode mode;
    const struct record *record;
    uint64_t hash;
    struct key *awaited; /* a key at its capacity, in whose list of blocked submitters this is */
    struct link link;
    struct room_waiter *waiter;
};

struct admission;
struct taker;

/* Hashes the key. Returns false if memory ran out. */
bool rp_keys_prepare(struct lane *lane, struct key_request *request);
void rp_keys_destroy(struct lane *lane);

enum {
    KEYS_NEED_TIMERS = 1
};

/* Admits a keyed record; see rp_lane_admit(). It may instead ask to be called with the timers locked. */
int rp_keys_admit(struct admission *admission, struct record *record);

enum key_answer {
    KEY_HAS_ROOM,
    KEY_IS_FULL,
    KEY_WOULD_MERGE
};

/* What admitting would find. With `waiter`, a full key wakes that when its turn comes; call rp_keys_give_up()
 * before it leaves. */
enum key_answer rp_keys_ask(struct lane *lane, struct key_request *request, struct room_waiter *waiter);
void rp_keys_give_up(struct admission *admission);

/* Notes that a keyed job has been taken. Returns false if it must wait for a discarded job's callbacks, and
 * has been put back. */
bool rp_keys_start(struct taker *taker, struct record *record);

/* Notes that it has ended. Returns a job that thereby became runnable, or NULL. */
struct record *rp_keys_release(struct lane *lane, struct lane_slot *slot, struct record *record,
                               unsigned *news);

/* Notes that a holder waits again, for a retry. Returns news. */
unsigned rp_keys_wait_again(struct lane *lane, struct record *record);

/* Clears `on_timer`. Returns false if the job stays with its key: in line, or waiting to end. */
bool rp_keys_leave_timer(struct lane *lane, struct record *record, bool is_dead);

/* Discards some job that waits only for its key, if there is one. `*to_end` gets that job, or NULL if it can
 * end only after the key's running job. */
bool rp_keys_pull(struct lane *lane, struct record **to_end);

/* Whether a live job has been offered its key and not yet taken. It locks every stripe. */
bool rp_keys_have_offer(struct lane *lane);

/* Dooms the dead jobs that wait only for their keys. Lowers `*deadline` to the others', and returns news. */
unsigned rp_keys_reap(struct lane *lane, int64_t *deadline);

/* How many jobs of the set cannot end while a key stays held, which the caller knows it to be. With no set,
 * how many such jobs have room. */
size_t rp_keys_count_behind(struct lane *lane, struct key *key, const struct job_set *set);

/* How many jobs of the set wait behind a holder that needs only a worker. */
size_t rp_keys_count_stalled(struct lane *lane, const struct job_set *set);

#endif
