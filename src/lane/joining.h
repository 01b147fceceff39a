/* Admitting a keyed job: it merges into one that waits, takes its key, joins the key's line, or finds it
 * full.
 */
#ifndef RP_LANE_JOINING_H
#define RP_LANE_JOINING_H

#include "lane/bound.h"
#include "lane/keys.h"

/* Fills in all of the request but its record. Call it early, as it starts a cache miss. Returns false if
 * memory ran out. */
bool rp_keys_prepare(struct lane *lane, struct key_request *request, const void *bytes, size_t length,
                     rp_key_mode mode);

enum {
    KEYS_NEED_TIMERS = 1
};

/* Returns what lane_admit() does, or asks to be called again with the timers locked. */
int rp_keys_admit(struct admission *admission, struct record *record);

/* For a job whose groups have finished. It releases HOLD_AFTER, and returns as rp_keys_release_hold() does.
 */
bool rp_keys_join_late(struct lane *lane, struct record *record, bool is_dead);

enum key_answer {
    KEY_HAS_ROOM,
    KEY_IS_FULL,
    KEY_WOULD_MERGE
};

/* What admitting would find. */
enum key_answer rp_keys_ask(struct lane *lane, struct key_request *request);

/* Has the key wake `waiter` when its turn for room comes, or a job that it could merge into. Call
 * rp_keys_give_up() before that leaves. */
void rp_keys_await(struct admission *admission, struct room_waiter *waiter);
void rp_keys_give_up(struct admission *admission);

#endif
