/*
 * Keys. Each key in use is an object with its own line of jobs, in a table that is striped by hash.
 *
 * Up to `key_limit` jobs hold a key. Only one holder at a time is *offered*, which means that it has yet to
 * be taken; the next gets the key when that one is taken or a holder ends. So a key's jobs are taken in
 * order.
 */
#ifndef RP_LANE_KEYS_H
#define RP_LANE_KEYS_H

#include "lane/lane.h"

#include <ringpool/submit.h>

/* A submitter's key. Set the first three fields, and zero the rest. */
struct key_request {
    const void *bytes;
    size_t length;
    rp_key_mode mode;
    uint64_t hash;
    struct key *awaited; /* a key at its capacity, in whose list of blocked submitters this is */
    struct link link;
    struct room_waiter *waiter;
};

struct admission;

/* Hashes the key. Returns false if memory ran out. */
bool rp_keys_prepare(struct lane *lane, struct key_request *request);
void rp_keys_destroy(struct lane *lane);

/* Admits a keyed record; see rp_lane_admit(). */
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

/* Notes that a holder has been taken, or has ended. Each returns a job that thereby became runnable, or NULL.
 */
struct record *rp_keys_start(struct lane *lane, struct record *record);
struct record *rp_keys_release(struct lane *lane, struct lane_slot *slot, struct record *record,
                               unsigned *news);

/* Notes that a holder waits again, for a retry. */
void rp_keys_wait_again(struct lane *lane, struct record *record);

/* Clears `on_timer`. Returns false if the job is live and stays behind its key. */
bool rp_keys_leave_timer(struct lane *lane, struct record *record, bool is_dead);

/* Removes some job that waits only for its key, or returns NULL. */
struct record *rp_keys_pull(struct lane *lane);

/* Whether a live job has been offered its key and not yet taken. It locks every stripe. */
bool rp_keys_have_offer(struct lane *lane);

/* Dooms the dead jobs that wait only for their keys. Lowers `*deadline` to the others', and returns news. */
unsigned rp_keys_reap(struct lane *lane, int64_t *deadline);

/* How many jobs wait behind a key that the caller knows to be held. */
size_t rp_keys_count_behind(struct lane *lane, const struct key *key);

#endif
