/*
 * A lane is one pool's waiting jobs, with its bound and its closing. Jobs come in through lane/admit.h and go
 * out through lane/take.h. Meanwhile each waits in one of these places:
 *
 *   a ring          runnable since its submit; an unordered lane has several, called shards
 *   a timer         for a delay, a backoff or a beat                               (lane/delays.h)
 *   behind its key                                                                 (lane/keys.h)
 *   a ready queue   runnable late, or moved from the ring in order                 (lane/ready.h)
 *   the dead queue  cancelled or expired, and waiting for its callbacks            (lane/ready.h)
 *
 * Locks nest in that order: timers, a key stripe, then a queue. A lane knows nothing of threads and wakes no
 * worker. It returns news, which the caller owes to the scheduler.
 */
#ifndef RP_LANE_LANE_H
#define RP_LANE_LANE_H

#include "job/cache.h"
#include "lane/counters.h"
#include "lane/timers.h"
#include "ring/put.h"
#include "ring/take.h"
#include "sync/room.h"
#include "sync/slots.h"
#include "sync/words.h"

enum news {
    NEWS_RUNNABLE = 1, /* a job has become runnable */
    NEWS_CHORE = 2,    /* rp_lane_next_chore() is earlier, or lane_has_dead() has become true */
    NEWS_FINISHED = 4  /* the lane may have become idle */
};

/* Bits of lane.flags. They are set by read-modify-writes. */
enum {
    LANE_CLOSED = 1,        /* set for good, after the rings have closed */
    LANE_DISCARDING = 2,    /* waiting jobs are discarded, not run; set for good */
    LANE_UNSWEPT = 4,       /* it is discarding, and a job may still wait */
    LANE_HAS_BEATS = 8,     /* it has been given a periodic job; set for good */
    LANE_BEATS_OVER = 16,   /* periodic jobs on timers may have lost their name or their pool */
    LANE_ENDING_BEATS = 32, /* a thread has the timers' lock, and is dooming those */
    LANE_BEATS_TO_END = LANE_BEATS_OVER | LANE_ENDING_BEATS,
    /* These are set for good, before the rings close. They say which follow-ups may still come in. */
    LANE_DRAINS_ITSELF = 64,  /* those of its own jobs */
    LANE_DRAINS_FAMILY = 128, /* those of any job in its family */
    LANE_SEALED = 256         /* none, whatever the other two say */
};

/* Bits of shard.attention. While it is 0, a worker needs only the ring. */
enum {
    SHARD_LATE = 1,
    SHARD_MOVED = 2,
    SHARD_DISCARDING = 4
};

enum {
    MOST_SHARDS = 128,
    SHARD_RUN =
        32 /* jobs that a thread submits to, or takes from, one shard before it is due to turn to another */
};

struct shard {
    struct ring ring;
    alignas(CACHE_PAIR) word attention;
    alignas(CACHE_PAIR) struct lock lock; /* guards the two ready queues, and their bits of `attention` */
    struct link late;                     /* jobs in the order in which they became runnable */
    struct link moved;    /* jobs from the ring's front, which go before all that remain in it */
    word queued;          /* in both; it may be read without the lock */
    uint64_t reap_before; /* the reaper's: tickets that were in the ring when it began */
};

/* One thread's state in one lane. */
struct lane_slot {
    struct slot_header header;
    struct counters counters;
    uint64_t quick_until; /* plain submits may begin a run of claims while `submitted` is below this */
    struct shard *shard;  /* where it submits */
    struct claim_run claims;
    uint64_t run_until; /* once `submitted` has reached this, it picks a shard again */
    uint32_t random;
    uint8_t home; /* while it takes jobs: one more than the number of its shard, where it submits too */
    uint8_t late_streak; /* how far late jobs are ahead of the ring's in their turns */
    uint8_t rover;       /* how far its turns for the other shards have come, in two laps of them */
    uint8_t run_left;    /* takes before it gives the next such turn */
    uint32_t likeness;   /* a hash of its last job that could have shared a template */
    uint8_t alike;       /* how many in a row have had that hash */
    struct record *template;
    uint64_t template_uses;
    struct magazine *magazines[RECORD_SIZES];
    struct token_credit token_credit, group_credit;
    struct backoff room_backoff, idle_backoff;
};

_Static_assert(sizeof(struct lane_slot) <= SLOT_BYTES, "it fits its slot");

struct lane_shape {
    size_t capacity;
    size_t most_capacity; /* a lane with one shard may later be given this much */
    unsigned shards;
    unsigned key_limit;
    size_t key_capacity;
    bool counts_running; /* a job keeps its room until it ends */
    bool keeps_time, has_histograms;
    struct spin_rate spin_rate;
    word *family_records; /* see job/cache.h */
    /* Delivers news that no caller could: a cancel's. It may run with a token locked. */
    void (*tell)(struct lane *lane, unsigned news);
};

struct lane {
    /* These seldom change. */
    struct slots slots;
    struct shard *shards;
    word flags;
    word overdrawn; /* not 0 if one of several shards may be above its share, so admitting must check the sum
                     */
    word stripes;   /* of keys; NULL until the first */
    struct listener *listener;
    struct lane_shape shape;
    struct seed seed;
    struct registry registry;
    struct table histograms; /* one for each slot, if the shape has them */

    struct room room;

    /* Admissions that are over, to compare with the rings' counts. Threads add theirs when they run out of
     * work, so a busy worker writes nothing shared but a head. */
    alignas(CACHE_PAIR) word finished;
    word overdrafts; /* so that `overdrawn` never has the same value twice */
    word holders;    /* with counts_running: jobs that have been taken and still have their room */

    struct {
        alignas(CACHE_PAIR) struct lock lock;
        struct timers timers;
        struct link periodic; /* those on timers */

        word next_due; /* a copy of the earliest timer's time, or NEVER */
    } delays;

    struct {
        alignas(CACHE_PAIR) struct lock lock;
        struct link queue;
        word count;
        word deferred; /* discarded jobs that wait for their keys, and will then come here */
        size_t roomless;
    } dead;

    struct {
        alignas(CACHE_PAIR) word cancels; /* how often the listener has fired */
        word due;                         /* when a waiting job may be dead; or NEVER */
        word scan_at;                     /* when a reaping that has begun goes on; or NEVER */
        word rest_until;
        word trim_at;
        word busy; /* a thread is reaping or trimming */
    } reaper;

    struct record_cache cache;
};

#define EACH_SHARD(shard_, lane)                                                                     \
    for (struct shard * (shard_) = (lane)->shards; (shard_) < (lane)->shards + (lane)->shape.shards; \
         (shard_)++)

/* Returns RP_OK or RP_ENOMEM. The lane must be zeroed, and must be destroyed either way. */
int rp_lane_init(struct lane *lane, const struct lane_shape *shape);

/* Afterwards no cancel reaches the lane. */
void rp_lane_stop_listening(struct lane *lane);

void rp_lane_destroy(struct lane *lane);

/* Calls in flight, as in sync/slots.h. */

ALWAYS_INLINE struct lane_slot *lane_enter(struct lane *lane)
{
    return slots_enter(&lane->slots);
}

ALWAYS_INLINE void lane_leave(struct lane_slot *slot)
{
    slot_leave(&slot->header);
}

/* NULL if the lane has none, or if the slot is one of a crowd's and memory has run out. */
static inline struct histograms *lane_histograms(struct lane *lane, const struct lane_slot *slot)
{
    return lane->histograms.first ? rp_table_reach(&lane->histograms, slot_number(&lane->slots, slot)) : NULL;
}

/* Closing */

static inline uint64_t lane_flags(const struct lane *lane)
{
    return load_acquire(&lane->flags); /* Handshake P, with whoever sets one. */
}

/* Whether closing has begun. It is slower than the flag, as it reads the submitters' line. */
static inline bool lane_is_closing(const struct lane *lane)
{
    return ring_is_closed(&lane->shards[0].ring);
}

/* Whether it is closed to follow-ups as well. */
static inline bool lane_is_sealed(const struct lane *lane)
{
    return (~lane_flags(lane) & (LANE_CLOSED | LANE_SEALED)) == 0;
}

/* Sets one of the flags that say which follow-ups may come in. A close must follow. */
static inline void lane_set_follow_ups(struct lane *lane, uint64_t flag)
{
    set_bits(&lane->flags, flag);
}

/* Refuses new jobs, and releases blocked submitters. Async-signal-safe. */
unsigned rp_lane_close(struct lane *lane);

/* A pin keeps the lane from being idle, as an unfinished job does. Pinning is handshake P: a submitter that
 * then finds the lane unsealed is seen by whoever seals it and then waits for it to be idle. */
static inline void lane_pin(struct lane *lane)
{
    fetch_sub(&lane->finished, 1);
}

/* Returns news. */
static inline unsigned lane_unpin(struct lane *lane)
{
    fetch_add(&lane->finished, 1);
    return NEWS_FINISHED;
}

/* Closes, and marks waiting jobs for discarding. The caller sweeps them, or reports NEWS_CHORE. */
unsigned rp_lane_abandon(struct lane *lane);

/* Call after retiring a name. */
unsigned rp_lane_note_retired(struct lane *lane);

/* Looking */

/* RP_OK while a waiting job may still start, if the lane is not discarding. */
static inline int lane_job_status(const struct lane *lane, const struct record *record)
{
    int status = record_status(record);
    if (likely(!(record->options & JOB_PERIODIC)) || status != RP_OK || !long_of(record)->between_beats)
        return status;
    bool is_over = (lane_flags(lane) & LANE_CLOSED) || (record->entry && entry_is_retired(record->entry));
    return is_over ? RP_ECANCELED : RP_OK;
}

static inline bool shard_has_queued(const struct shard *shard)
{
    return load_acquire(&shard->attention) & (SHARD_LATE | SHARD_MOVED); /* Handshake P, with lane/ready.c. */
}

/* Whether a job is plainly there to take. Only after a doubted ticket does it read a submitters' tail. */
static inline bool lane_peek(const struct lane *lane)
{
    EACH_SHARD (shard, lane)
        if (ring_peek(&shard->ring) || shard_has_queued(shard))
            return true;
    return false;
}

/* Whether there is a job to take, or a claimed ticket to look into. It never misses one. */
bool rp_lane_has_work(const struct lane *lane);

/* About how many jobs are runnable. */
uint64_t rp_lane_backlog(const struct lane *lane);

static inline int64_t lane_next_timer(const struct lane *lane)
{
    return load_time(&lane->delays.next_due);
}

static inline bool lane_has_doomed(const struct lane *lane)
{
    return load_acquire(&lane->dead.count); /* Handshake P, with rp_dead_push(). */
}

/* Whether a discarded job waits for its key. The acquire keeps a look at the doomed later, as it goes there.
 */
static inline bool lane_has_deferred(const struct lane *lane)
{
    return load_acquire(&lane->dead.deferred);
}

static inline bool lane_will_have_doomed(const struct lane *lane)
{
    return lane_has_deferred(lane) || lane_has_doomed(lane);
}

/* Whether there may be jobs to end without running them. */
static inline bool lane_has_dead(const struct lane *lane)
{
    return lane_has_doomed(lane) || (lane_flags(lane) & LANE_UNSWEPT);
}

/* Whether every admission is over, and flushed. All that the jobs did is then visible. */
bool rp_lane_is_idle(const struct lane *lane);

static inline uint64_t lane_finished(const struct lane *lane)
{
    return load_acquire(&lane->finished); /* Pairs with the flush in lane/take.c. */
}

/* How many jobs wait, in any place. It errs high. */
uint64_t rp_lane_waiting(const struct lane *lane);

/* The sums of rp_ring_level() and rp_ring_counted_at_least(). */
struct ring_level rp_lane_level(const struct lane *lane);
uint64_t rp_lane_counted_at_least(const struct lane *lane);

static inline uint64_t lane_capacity(const struct lane *lane)
{
    return lane->shape.shards == 1 ? ring_capacity(&lane->shards[0].ring) : lane->shape.capacity;
}

/* For a lane with one shard. */
void rp_lane_set_capacity(struct lane *lane, size_t capacity);

/* Call when a thread stops taking. With `for_long`, it may not come back to see whether the blocked submitter
 * that it woke has frozen. */
void rp_lane_note_leaving(struct lane *lane, bool for_long);

/* Wakes a blocked submitter if there is room; see rp_room_wake_oldest(). */
bool rp_lane_wake_submitter(struct lane *lane);

/* The same, as a caller's run ends; see rp_room_nudge(). */
void rp_lane_note_polled(struct lane *lane);

static inline void lane_prefetch_tail(const struct lane *lane)
{
    __builtin_prefetch(&lane->shards[0].ring.tail);
}

/* For the files of this folder */

static inline uint8_t shard_number(const struct lane *lane, const struct shard *shard)
{
    return (uint8_t)(shard - lane->shards);
}

ALWAYS_INLINE uint64_t shard_position(const struct lane *lane, const struct shard *shard, uint64_t count)
{
    return (uint64_t)shard_number(lane, shard) << POSITION_BITS | count;
}

/* Frees the room of one job that is not in a ring. */
static inline void lane_give_back(struct lane *lane, unsigned shard_index)
{
    struct shard *shard = &lane->shards[shard_index];
    room_note_freed(&lane->room, shard_position(lane, shard, ring_give_back(&shard->ring)));
}

/* Accounts for abandoned tickets that the caller moved a head past. */
unsigned rp_lane_note_voids(struct lane *lane, unsigned freed);

/* A number that is not the same for long, nor for many threads. */
static inline uint32_t slot_random(struct lane_slot *slot)
{
    slot->random =
        slot->random * 1664525U + 1013904223U + (uint32_t)((uintptr_t)slot / SLOT_BYTES) * 0x9E3779BAU;
    return slot->random >> 16;
}

#endif
