/*
 * An idle set: consumers with nothing to take, such as a pool's workers, a queue's readers, or a descriptor
 * that stands for them.
 *
 * A few of them may search, which is to spin for a short while. The rest sleep, each on the lowest free entry
 * of a waiter list. Within a rank the lowest is woken first, so a trickle stays on the same warm threads.
 *
 * Producers wake a sleeper only if nobody searches and no wake is under way. So a consumer that comes back
 * from any wait here owes a wake: once it has taken something, or if it leaves without, it wakes another if
 * more remains.
 */
#ifndef RP_SYNC_IDLE_H
#define RP_SYNC_IDLE_H

#include "sync/backoff.h"
#include "sync/eventcount.h"
#include "sync/waitlist.h"
#include "sync/words.h"

#define IDLE_SLEEPERS ((UINT64_C(1) << 30) - 1)
#define IDLE_POLLED (UINT64_C(1) << 30)
#define IDLE_WAKING_ONE (UINT64_C(1) << 32)

struct idle_set {
    /* The low bits count sleepers until they run again. IDLE_POLLED says that a descriptor wants every wake.
     * The high half counts, with a sign, the sleepers whose wake has been completed. */
    alignas(CACHE_PAIR) word state;
    struct spin_rate spin_rate;
    word fd;       /* the descriptor plus one, or 0 */
    word fd_epoch; /* advances when the descriptor is lowered */
    word fd_noted; /* one more than an epoch in which it was raised */
    struct waitlist sleepers;
    /* Changed by read-modify-writes, which stand for registering in handshake P. Producers read it only while
     * someone sleeps, so it has its own line. */
    alignas(CACHE_PAIR) word searching;
};

/* What a consumer waits for. */
struct wait_condition {
    condition_fn peek;    /* cheap, and reads no line that producers write on every call; may miss */
    condition_fn ready;   /* never misses */
    condition_fn goes_on; /* NULL, or whether a search that has found nothing so far should be made longer */
    void *arg;
    uint64_t capacity;
    uint64_t burst; /* how many items this consumer took since it last waited */
    unsigned
        most_searchers; /* at once, this one included; with 0 it searches uncounted, and holds back no wake */
    unsigned rank;      /* sleepers with a lower one are woken before this one */
};

/* Returns false if memory ran out. A zeroed set may be destroyed. */
bool rp_idle_init(struct idle_set *idle, struct spin_rate spin_rate);
void rp_idle_destroy(struct idle_set *idle);

/* Not 0 if a producer must call rp_idle_wake(). The acquire is handshake P, with a sleeper's registration. */
ALWAYS_INLINE uint64_t idle_state(const struct idle_set *idle)
{
    return load_acquire(&idle->state);
}

/* Whether it is polled, or has a sleeper whose wake is not under way. */
static inline bool idle_needs_waking(const struct idle_set *idle)
{
    uint64_t state = idle_state(idle);
    return (int32_t)state > (int32_t)(state / IDLE_WAKING_ONE);
}

/* True only if rp_idle_wake() for one consumer would do nothing, because a wake is under way. */
ALWAYS_INLINE bool idle_is_waking(const struct idle_set *idle)
{
    uint64_t state = idle_state(idle);
    return !(state & IDLE_POLLED) && (int32_t)(state / IDLE_WAKING_ONE) > 0;
}

static inline uint64_t idle_sleepers(const struct idle_set *idle)
{
    return idle_state(idle) & IDLE_SLEEPERS;
}

static inline uint64_t idle_searchers(const struct idle_set *idle)
{
    return load_acquire(&idle->searching); /* Handshake P, with the end of a search. */
}

/* Wakes one sleeper unless `wanted` consumers are searching or waking. Call it after a read-modify-write that
 * gave consumers something to do. */
void rp_idle_wake(struct idle_set *idle, uint64_t wanted);

/* The same, leaving the descriptor alone. Returns whether it woke one. */
bool rp_idle_wake_sleeper(struct idle_set *idle, uint64_t wanted);

/* Wakes every sleeper, for a change that concerns them all. Async-signal-safe. */
void rp_idle_wake_all(struct idle_set *idle);

/* Waits briefly without sleeping. Returns whether it saw something. */
bool rp_idle_search(struct idle_set *idle, struct backoff *backoff, const struct wait_condition *condition);

/* Makes a consumer count as a searcher until idle_end_search(), unless there are `most` already. */
static inline bool idle_begin_search(struct idle_set *idle, unsigned most)
{
    return join_if_fewer(&idle->searching, most);
}

static inline void idle_end_search(struct idle_set *idle)
{
    fetch_sub(&idle->searching, 1);
}

/* Sleeps at most once, and returns for how long. */
int64_t rp_idle_sleep(struct idle_set *idle, struct backoff *backoff, const struct wait_condition *condition,
                      int64_t deadline);

/* The descriptor, made on first use, or RP_ENOMEM. It is readable while `ready` holds, provided that every
 * consumer calls rp_idle_refresh_fd() when it has finished taking. */
int rp_idle_fd(struct idle_set *idle, condition_fn ready, void *arg);
void rp_idle_refresh_fd(struct idle_set *idle, condition_fn ready, void *arg);

#endif
