/* The pool's shared state, and its transitions: open, closed, halted, drained. None runs user code. */
#ifndef RP_POOL_STATE_H
#define RP_POOL_STATE_H

#include "core/guests.h"
#include "core/idle.h"
#include "core/ring.h"
#include "core/room.h"
#include "job/depot.h"
#include "job/lineup.h"
#include "job/timers.h"
#include "pool/counters.h"

#include <ringpool/pool.h>

/* Bits of rp_pool.flags. They change by read-modify-writes, and loads of them acquire (handshake P). */
enum {
    POOL_READY = 1,        /* held.ready is not empty */
    POOL_SURPLUS = 2,      /* some worker's index is at or above crew.limit */
    POOL_DISCARDING = 4,   /* waiting jobs are discarded, not run; set for good, after POOL_CLOSED */
    POOL_SERVICE_AWAY = 8, /* the service thread is in a callback, so workers mind the timers */
    POOL_CLOSED = 16,      /* set for good, after the ring has closed */
    POOL_DRAINED = 32,     /* closed, and every job has ended; set for good */
    POOL_ATTENTION = POOL_READY | POOL_SURPLUS | POOL_DISCARDING | POOL_SERVICE_AWAY
};

/* Jobs that wait outside the ring; see pool/held.h. */
struct held {
    alignas(CACHE_PAIR) struct lock lock;
    uint32_t count;          /* of all the jobs below; `ready` has room for as many */
    bool flagged;            /* POOL_READY is set */
    struct lineup ready;     /* doomed jobs, then runnable ones oldest first */
    struct link behind_keys; /* jobs that wait only for their key, oldest first */
    word front_turn;         /* a copy of the first ready job's turn, as a hint */
    struct keys keys;
    word next_due; /* a copy of the earliest timer's time, or NEVER; stored with both locks held */
    word doomed;   /* how many ready jobs are doomed */

    alignas(CACHE_PAIR) struct lock timers_lock;
    struct timers timers;
};

/* The worker threads; see pool/crew.h. */
struct crew {
    struct lock resizing; /* one resize at a time; taken before `lock` */
    word configured;
    word alive;       /* workers that have not yet returned from worker_exit */
    word starting;    /* workers that have not yet returned from worker_init */
    struct lock lock; /* guards the rest, and each worker's stage */
    word limit;       /* workers at or above this index should leave */
    unsigned surplus; /* how many of those have not begun to */
    unsigned count;   /* of indexes ever used */
    struct worker **workers;
};

/* The thread for timers and the pool's token; see pool/service.h. */
struct service {
    struct lock lock;
    word started, quit;
    pthread_t thread;
    struct parking parking;
};

struct rp_pool {
    struct ring ring;
    struct idlers idlers;
    struct room room;

    alignas(CACHE_PAIR) word flags;

    /* Fixed at creation. The config's pointers lead to the pool's own copies. */
    alignas(CACHE_PAIR) rp_config config;
    bool counts_running; /* a job keeps its room until it ends */
    bool keeps_time;     /* there is an observer, or timing */
    rp_token *token;     /* cancelled when the pool halts; has the deadline of config.token */
    struct seed seed;
    struct registry registry;

    /* Admissions that are over, compared with the tail's count. Threads add theirs when they run out of work,
     * so a busy worker writes nothing shared but the head. */
    alignas(CACHE_PAIR) word settled;
    struct parking watchers; /* of `settled`, POOL_DRAINED, crew.alive and crew.starting */
    word takers;             /* workers that are not leaving, and threads in rp_pool_run */
    word takers_blocked;     /* those of them that wait for room with no deadline */

    word holders_blocked; /* the same, of jobs that keep their room while they run */

    struct held held;
    struct depot depot;
    struct counters callers_counters;
    struct guests guests;
    struct crew crew;
    struct service service;
    struct watch on_token;
    rp_retry retry;
    unsigned *cpus;
    char name[RP_MAX_NAME_BYTES + 1];
};

static inline uint64_t pool_flags(const rp_pool *pool)
{
    return load_acquire(&pool->flags);
}

/* The first check of every public call: RP_OK, RP_EINVAL or RP_EFORKED. */
static inline int pool_check(const rp_pool *pool)
{
    if (unlikely(!pool))
        return RP_EINVAL;
    return unlikely(ring_is_inherited(&pool->ring)) ? RP_EFORKED : RP_OK;
}

/* Whether there is a job to take, or a claimed ticket to look into. */
static inline bool pool_has_work(const rp_pool *pool)
{
    return (pool_flags(pool) & POOL_READY) || !ring_is_empty(&pool->ring);
}

/* Gives back the room of a job that was not in the ring, or that kept its room while running. */
static inline void pool_give_back(rp_pool *pool)
{
    room_note_freed(&pool->room, ring_give_back(&pool->ring));
}

/* Whether every admission has been settled. */
bool rp_pool_is_idle(void *arg);

/* Adds to `settled`, and tells those who wait for the pool to be idle or drained. */
void rp_pool_settle(rp_pool *pool, uint64_t admissions);

/* Accounts for abandoned tickets that the caller moved the head past. */
void rp_pool_note_voids(rp_pool *pool, unsigned freed);

/* Async-signal-safe. */
void rp_pool_refuse(rp_pool *pool);

/* Closes, and marks waiting jobs for discarding. */
void rp_pool_abandon_waiting(rp_pool *pool);

/* The same, and cancels running jobs. */
void rp_pool_halt(void *arg);

/* Halts the pool if its token has been cancelled or has expired. */
void rp_pool_heed_token(rp_pool *pool);

#endif
