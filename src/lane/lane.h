/*
 * A lane is one pool's waiting jobs, with its bound and its closing. It has four verbs:
 *
 *   admit     a job comes in, under the bound                                        (lane/admit.h)
 *   release   one of the holds that keep it from being taken ends                    (job/record.h)
 *   take      it goes to a thread                                                    (lane/take.h)
 *   finish    it ends, or goes back to wait                                          (lane/finish.h)
 *
 * A job that is runnable from its submit waits in a ring, of which an unordered lane has several, called
 * shards. One that becomes runnable later waits in its shard's ready queue, and one that has been cancelled
 * in the dead queue. Locks nest in this order: a group, the timers or the suspended jobs, a key's stripe, a
 * shard, the dead queue.
 *
 * A lane knows nothing of threads and wakes no worker. Its functions return events, which the caller owes to
 * the scheduler. Only the files of this folder touch its fields.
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

enum event {
    EVENT_RUNNABLE = 1,    /* a job has become runnable */
    EVENT_MAINTENANCE = 2, /* rp_lane_next_maintenance() is earlier, or lane_has_dead() has become true */
    EVENT_FINISHED = 4,    /* the lane may have become idle */
    EVENT_RESUMED = 8,     /* lane_has_resumed() has become true */
    EVENT_CANCELLED = 16   /* a job has been cancelled on its timer */
};

/* Bits of lane.flags. They are set by read-modify-writes. */
enum {
    LANE_CLOSED = 1,        /* set for good, after the rings have closed */
    LANE_DISCARDING = 2,    /* waiting jobs are discarded, not run; set for good */
    LANE_UNSWEPT = 4,       /* it is discarding, and a job may still wait */
    LANE_HAS_BEATS = 8,     /* it has been given a periodic job; set for good */
    LANE_BEATS_OVER = 16,   /* periodic jobs on timers may have lost their name or their pool */
    LANE_ENDING_BEATS = 32, /* a thread has the timers' lock, and is cancelling those */
    LANE_BEATS_TO_END = LANE_BEATS_OVER | LANE_ENDING_BEATS,
    /* These are set for good, before the rings close. They say which follow-ups may still come in. */
    LANE_DRAINS_ITSELF = 64,  /* those of its own jobs */
    LANE_DRAINS_FAMILY = 128, /* those of any job in its family */
    LANE_SEALED = 256         /* none, whatever the other two say */
};

/* Bits of shard.attention. While it is 0, a worker needs only the ring. */
enum {
    SHARD_LATE = 1,
    SHARD_RESUMED = 2,
    SHARD_QUEUED = SHARD_LATE | SHARD_RESUMED,
    SHARD_DISCARDING = 4
};

enum {
    MOST_SHARDS = 128,
    SHARD_RUN = 32 /* jobs in a turn at a shard: the most for a taker, and the fewest for a submitter */
};

struct shard {
    struct ring ring;
    alignas(CACHE_PAIR) word attention;

    /* The lock guards this line, the queues' bits of `attention`, and extracting from the ring. */
    alignas(CACHE_PAIR) struct lock lock;
    struct link late, resumed; /* see lane/ready.h */
    word queued;               /* in both; it may be read without the lock */
    word dequeued;             /* likewise: how many have ever left either */
    uint32_t late_in, late_out;
    uint64_t reap_before; /* the reaper's: tickets that were in the ring when it began */

    /* For seeing that nobody serves it; see lane/take.c. */
    alignas(CACHE_LINE) word progress;
    word progress_at;
};

/* One thread's state in one lane. */
struct lane_thread {
    struct slot_header header;
    struct counters counters;
    uint64_t flushed;    /* how many of the admissions that it has seen end are in lane.finished */
    struct shard *shard; /* where it submits */
    struct claim_run claims;
    uint64_t turn_at; /* once `submitted` has reached this, it picks a shard again */
    uint32_t random;
    uint8_t home;      /* while it takes jobs: one more than the number of its shard, where it submits too */
    uint8_t late_lead; /* how far late jobs are ahead of the ring's in their turns */
    uint8_t rescued;   /* a shard that nobody served, to which it goes back after a turn in another lane */
    uint32_t rescue_left; /* jobs that it will still take from there */
    struct magazine *magazines[RECORD_SIZES];
    struct backoff room_backoff, idle_backoff;
};

_Static_assert(sizeof(struct lane_thread) <= SLOT_BYTES, "it fits its slot");

struct lane_shape {
    size_t capacity;
    size_t most_capacity; /* a lane with one shard may later be given this much */
    unsigned shards;
    unsigned key_limit;
    size_t key_capacity;
    bool has_limit;      /* its bound may be lowered below the capacity */
    bool counts_running; /* a job keeps its room until it ends */
    bool keeps_time, has_histograms;
    struct spin_rate spin_rate;
    rp_token *token;      /* the pool's, which cancels suspended jobs too */
    word *family_records; /* see job/cache.h */
    /* Delivers events that no caller could: a cancel's. It may run with a token locked. */
    void (*notify)(struct lane *lane, unsigned events);
};

struct lane {
    /* These seldom change. */
    struct slots threads;
    struct shard *shards;
    word flags;
    word overdrawn;  /* not 0 if one of several shards may be above its share, so admitting must check the sum
                      */
    word withheld;   /* how far the bound in force, which is its limit, is below the capacity */
    word keys;       /* the table; NULL until the first */
    bool is_unusual; /* its rings are, or it keeps time */
    struct listener *listener;
    struct lane_shape shape;
    struct seed seed;
    struct registry registry;
    struct table histograms; /* one for each thread, if the shape has them */

    struct room room;

    /* Admissions that are over, to compare with the rings' counts. Threads add theirs when they run out of
     * work, so a busy worker writes nothing shared but a head. */
    alignas(CACHE_PAIR) word finished;
    word overdrafts;  /* so that `overdrawn` never has the same value twice */
    word outstanding; /* see <ringpool/work.h> */
    word lapsed;      /* with has_limit: jobs that died while they were runnable */
    word unfilled;    /* while it is limited: places in batches for which there was no job */
    word holders;     /* with counts_running; see lane_add_holder() */

    alignas(CACHE_PAIR) word check_shards_at;

    struct {
        alignas(CACHE_PAIR) struct lock lock;
        struct timers timers;
        struct link periodic; /* those on timers */
        struct timer_times times;
    } delays;

    struct {
        alignas(CACHE_PAIR) struct lock lock;
        struct link queue;
        word count;
        word can_wait; /* see lane_dead_can_wait() */
        word deferred; /* discarded jobs that wait for their keys, and will then come here */
        size_t roomless;
    } dead;

    struct {
        alignas(CACHE_PAIR) struct lock lock;
        struct link all;      /* from the return of each one's function until it is taken */
        word count;           /* of those */
        word returns;         /* how many have ever been taken to go on */
        struct timers timers; /* of those that resume at a time */
        struct timer_times times;
        alignas(CACHE_PAIR) word resumes; /* how many have ever been queued to go on; it needs no lock */
    } suspended;

    struct {
        alignas(CACHE_PAIR) struct lock lock;
        struct link all;
        word count;
    } after;

    /* The first shard's lock guards these. The words may be read without it. */
    struct {
        alignas(CACHE_PAIR) word count;
        word due;
        struct link names;
        word is_used;          /* set for good by the first */
        struct lock gathering; /* see lane/linger.h; it is taken before any other lock */
    } linger;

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

/* Its parts that others use */

static inline const struct lane_shape *lane_shape(const struct lane *lane)
{
    return &lane->shape;
}

static inline const struct seed *lane_seed(const struct lane *lane)
{
    return &lane->seed;
}

static inline struct registry *lane_registry(struct lane *lane)
{
    return &lane->registry;
}

static inline struct room *lane_room(struct lane *lane)
{
    return &lane->room;
}

/* Threads, and their calls in flight, as in sync/slots.h. */

ALWAYS_INLINE struct lane_thread *lane_enter(struct lane *lane)
{
    return slots_enter(&lane->threads);
}

/* The same, or false if the thread has no index yet. It makes no call. */
ALWAYS_INLINE bool lane_try_enter(struct lane *lane, struct lane_thread **thread)
{
    unsigned index = thread_index_peek_in(lane->threads.threads.table);
    if (unlikely(index == THREAD_INDEXES))
        return false;
    *thread = slot_numbered(&lane->threads, index);
    slot_enter(&(*thread)->header);
    return true;
}

ALWAYS_INLINE void lane_leave(struct lane_thread *thread)
{
    slot_leave(&thread->header);
}

/* The same if no sanitizer watches, or if the call has touched nothing that it could see. */
ALWAYS_INLINE void lane_leave_unseen(struct lane_thread *thread)
{
    slot_leave_unwatched(&thread->header);
}

static inline void lane_await_calls(const struct lane *lane)
{
    rp_slots_await_empty(&lane->threads);
}

/* The thread after this one, or the first for NULL; or NULL. */
static inline struct lane_thread *lane_next_thread(const struct lane *lane, const struct lane_thread *thread)
{
    return rp_slots_next(&lane->threads, thread);
}

/* Differs between threads that are near each other in the table. */
static inline unsigned thread_number(const struct lane_thread *thread)
{
    return (unsigned)((uintptr_t)thread / SLOT_BYTES);
}

static inline struct counters *thread_counters(struct lane_thread *thread)
{
    return &thread->counters;
}

static inline struct backoff *thread_backoff(struct lane_thread *thread, bool for_room)
{
    return for_room ? &thread->room_backoff : &thread->idle_backoff;
}

/* NULL if the lane has none, or if the thread is one of a crowd and memory has run out. */
static inline struct histograms *lane_histograms(struct lane *lane, const struct lane_thread *thread)
{
    return lane->histograms.first ? rp_table_reach(&lane->histograms, slot_number(&lane->threads, thread))
                                  : NULL;
}

/* For the files of this folder */

static inline uint8_t shard_number(const struct lane *lane, const struct shard *shard)
{
    return (uint8_t)(shard - lane->shards);
}

/* The shard's part of a bound. The parts add up to the whole. */
static inline uint64_t shard_share(const struct lane *lane, const struct shard *shard, uint64_t bound)
{
    return (bound + shard_number(lane, shard)) / lane->shape.shards;
}

/* A holder is a job that has been taken and still has its room. The low half of their word counts them, and
 * the high half counts those that have ever ceased to be one. A job ceases before its room is freed. */
static inline void lane_add_holder(struct lane *lane)
{
    fetch_add(&lane->holders, 1);
}

static inline void lane_remove_holder(struct lane *lane)
{
    fetch_add(&lane->holders, (UINT64_C(1) << 32) - 1);
}

/* A number that is not the same for long, nor for many threads. */
static inline uint32_t thread_random(struct lane_thread *thread)
{
    thread->random = thread->random * 1664525U + 1013904223U + thread_number(thread) * 0x9E3779BAU;
    return thread->random >> 16;
}

#endif
