/*
 * A family is a pool and its children. Each is a member, which is a lane plus what the scheduler knows about
 * it, and the parent is the root. The scheduler is their threads: the workers, the service thread, and
 * callers while they run jobs. This folder has the state that all those share, and how they tell each other
 * of changes.
 */
#ifndef RP_FAMILY_FAMILY_H
#define RP_FAMILY_FAMILY_H

#include "family/arrivals.h"
#include "family/rate.h"
#include "family/status.h"
#include "lane/look.h"
#include "sync/heap.h"
#include "sync/idle.h"
#include "sys/fork.h"
#include "sys/stderr.h"
#include "sys/thread.h"

#include <ringpool/pool.h>

/* The fields of sched.state. A worker goes on taking from one lane only while the whole word is unchanged. */
enum {
    STATE_SHARED = 1,    /* there are children, a rate or a pause, so lanes are chosen in sched/share.c */
    STATE_ANNOUNCED = 2, /* a dormant member has been given a job */
    STATE_AWAY =
        4, /* the service thread is in a callback or could not start, so workers do the maintenance */
    STATE_SPAWN = 8,    /* someone wants a thread of the pool to start another */
    STATE_DRAINED = 16, /* every member is closed, and every job has ended; set for good */
    STATE_VERSION = 32  /* added to make every worker choose again */
};

/* What a member's submitters owe the scheduler. */
enum queue_state {
    MEMBER_QUEUED,  /* workers will look at it, so only a wake */
    MEMBER_DORMANT, /* it was found empty, so an announcement too */
    MEMBER_BLOCKED  /* nothing, as whoever lifts its pause, limit or rate looks; but see EVENT_RESUMED */
};

enum {
    MOST_MEMBERS = RP_MAX_CHILDREN + 1,
    ANNOUNCE_WORDS = (MOST_MEMBERS + 63) / 64
};

/* What is known of how long a member's jobs wait; see family/target.h. */
struct target {
    struct link link; /* among the members that are watched; or zeros */
    uint64_t mark;    /* how many jobs had become runnable at `marked_at`, unless that is 0 */
    int64_t marked_at;
    uint64_t started; /* how many had started at `polled_at` */
    int64_t polled_at;
    double starts, span_ns; /* two sums that decay, whose ratio is the rate of starts */
    uint64_t lapsed;        /* how many jobs had died unstarted at the last look, */
    bool had_backlog;       /* and whether more were runnable then than the limit allows */
    int64_t kept_until;     /* the limit is not lifted before this */
};

struct member {
    /* These seldom change. The config's pointers lead to the pool's own copies. */
    struct sched *sched;
    struct fork_mark fork_mark;
    word queue_state;
    unsigned number; /* 0 for the root */
    rp_token *token; /* cancelled when it halts; it has the deadline of config.token and of the parent */
    word drained, halted;
    rp_config config;
    struct lane lane;

    struct eventcount watchers; /* of its own lane becoming idle */
    struct stderr_log log;

    uint64_t blocked_mark, places_held, room_mark, room_held; /* for blocking/held.h and judge.h */

    /* For a destroy; see family/drain.h. */
    void (*destroy)(struct member *member);
    word warn_at, has_warned;
    word detach_at; /* when to try again to start the thread that destroys it; or NEVER */
    word is_orphan; /* it is caller-driven, and the outermost call that runs its jobs must destroy it */

    /* Guarded by the scheduler's lock. The words may be read without it. */
    struct heap_node share; /* in the run queue: by priority, then by virtual run time */
    struct level *level;
    int64_t charged_until; /* on the clock of its level that it is charged by */
    struct member *next_passed_over;
    word running;   /* threads that have been let in by sched/share.c */
    word limit;     /* of those, or 0 */
    bool is_active; /* it is queued or running */
    bool has_left;  /* its family */
    word paused, unpausable, resumes;
    uint64_t growth_mark; /* how many jobs had become runnable at growth's last poll; 0 if it has been held */
    struct target target;
    struct rate rate;
    word resume_at; /* when its rate next lets it start, if it is blocked by that; or NEVER */
    struct heap_node due;
    word due_at; /* its place in the timetable, or NEVER */

    /* Hints about a stream of cancels; see family/timetable.c. */
    struct {
        word last_at, gathers_from;
        word doublings; /* of how long the next stream must last before its jobs are left to gather */
    } cancels;
};

/* Big enough for the limits, and resident only where they are used. */
struct tables {
    word members[MOST_MEMBERS];   /* by number; changed under the lock */
    word held_back[MOST_MEMBERS]; /* whether a pause or its limit keeps workers from a member */
    struct heap_node *run_queue[MOST_MEMBERS], *timetable[MOST_MEMBERS];
};

/* The worker threads; see threads/workers.h. */
struct workers {
    struct lock resizing; /* one resize or growth at a time; taken before `lock` */
    word configured;
    word alive;       /* those that have not yet returned from worker_exit */
    word starting;    /* those that have not yet returned from worker_init */
    word serving;     /* those that have not begun to leave */
    word seeking;     /* with max_workers: those that have found no work since they began or ran out of it */
    word rest_until;  /* growth has failed, and waits until then */
    word have_left;   /* some thread is waiting to be joined */
    struct lock lock; /* guards the rest, and each worker's stage */
    unsigned count;   /* of indexes ever used */
    struct worker **all;
};

/* The thread for maintenance; see threads/service.h. */
struct service {
    int (*start)(struct sched *sched); /* rp_service_need() */
    struct lock lock;
    word started, quit;
    word rescan; /* every member's maintenance must be looked at again */
    pthread_t thread;
    struct eventcount wakeups;
    struct lock spawning; /* one request at a time */
    word request;
};

/* What the service thread polls while jobs run; see threads/monitor.h. */
struct monitor {
    word grow_at, look_at, adjust_at; /* NEVER while there is no need */
    word look_every, adjust_every;    /* NEVER unless some member has had stuck_ns, or target_wait_ns */
    word has_suspended;               /* some member with stuck_ns may have suspended jobs */
};

struct sched {
    struct idle_set idle;    /* workers; or, if there are none, threads in rp_pool_run */
    struct idle_set helpers; /* threads in rp_pool_run beside workers, which take only the root's jobs */
    struct arrivals arrivals;

    alignas(CACHE_PAIR) word state;
    word deques_used;    /* a high-water mark, which stays 0 in a pool that never splits */
    word has_dependents; /* some job has had `after` */
    word pausers;        /* calls that wait in rp_pool_pause */
    struct monitor monitor;

    /* Fixed at creation. */
    alignas(CACHE_PAIR) struct member *root; /* it outlives the threads, but not always the scheduler */
    struct tables *tables;
    struct deque *deques;
    struct statuses statuses;
    struct spin_rate spin_rate;
    rp_idle idle_mode;
    unsigned max_workers;
    bool caller_driven;
    bool has_membarrier;

    alignas(CACHE_PAIR) word wake_credit;               /* see family/wake.c */
    word announced_words[2], announced[ANNOUNCE_WORDS]; /* a two-level bitmap of members */

    alignas(CACHE_PAIR) struct lock lock; /* guards the rest of this line, and members' scheduling */
    struct heap run_queue, timetable;
    word queued;   /* a copy of the run queue's length */
    word next_due; /* a copy of the timetable's earliest time, or NEVER */
    word paused, unpausable;
    struct link levels, targets;
    word children;
    word members_used; /* a high-water mark */
    word records;      /* of all the members, which count them without the lock; see job/cache.h */

    alignas(CACHE_PAIR) word references; /* one for each member */
    word has_warned;                     /* of a destroy that follow-ups keep going */
    word undrained;                      /* members */
    word visitors;                       /* threads that are going through the members without the lock */
    word callers;                        /* threads in rp_pool_run that are not workers */
    struct eventcount watchers;          /* of the family becoming drained, paused or staffed */

    struct lock blocked_lock; /* guards the next five; see blocking/deadlock.h */
    struct link blocked;
    struct blocked *poller;
    uint64_t blocked_mark, group_marks;
    word blocked_count;

    struct workers workers;
    struct service service;
    struct thread_traits traits; /* of the thread that made the root */
};

static inline uint64_t sched_state(const struct sched *sched)
{
    return load_acquire(&sched->state); /* Handshake P, with whoever changes it. */
}

/* Makes every worker choose again after its present job. */
static inline void sched_interrupt(struct sched *sched)
{
    fetch_add(&sched->state, STATE_VERSION);
}

static inline bool member_is_root(const struct member *member)
{
    return member->number == 0;
}

static inline struct member *member_numbered(const struct sched *sched, size_t number)
{
    return load_pointer_acquire(&sched->tables->members[number]); /* Pairs with rp_family_join(). */
}

static inline unsigned member_limit(const struct member *member)
{
    return (unsigned)load_relaxed(&member->limit);
}

static inline unsigned member_running(const struct member *member)
{
    return (unsigned)load_relaxed(&member->running);
}

/* How many places under its limit are taken. */
static inline uint64_t member_places(const struct member *member)
{
    return member_running(member) + lane_suspended(&member->lane);
}

static inline bool member_is_at_limit(const struct member *member)
{
    unsigned limit = member_limit(member);
    return limit && member_places(member) >= limit;
}

/* Whether it is in the run queue. It needs the scheduler's lock. */
static inline bool member_is_queued(const struct member *member)
{
    return member->share.place != 0;
}

static inline bool member_has_halted(const struct member *member)
{
    return load_acquire(
        &member->halted); /* Pairs with rp_family_abandon(): all that it does has been done. */
}

/* The acquires are handshake P, with sched/controls.c. */
static inline bool member_is_unpausable(const struct member *member)
{
    return load_acquire(&member->unpausable) || load_acquire(&member->sched->unpausable);
}

/* Whether a pause covers it, and so waits for its running jobs, even if a drain lets it start more. */
static inline bool member_is_under_pause(const struct member *member)
{
    return load_acquire(&member->paused) || load_acquire(&member->sched->paused);
}

static inline bool member_is_paused(const struct member *member)
{
    return member_is_under_pause(member) && !member_is_unpausable(member);
}

/* Whether its jobs that have resumed may go on. */
static inline bool member_may_resume(const struct member *member)
{
    return lane_has_resumed(&member->lane) &&
           (!member_is_paused(member) || (lane_flags(&member->lane) & LANE_DISCARDING));
}

static inline bool member_may_be_helped(const struct sched *sched, uint64_t number)
{
    return !load_acquire(&sched->tables->held_back[number]); /* Handshake P, with sched/share.c. */
}

/* The acquire is handshake P, with a worker that begins to leave. */
static inline uint64_t workers_serving(const struct sched *sched)
{
    return load_acquire(&sched->workers.serving);
}

/* How many there are or could soon be. The acquire is handshake P, with a growth that fails. */
static inline uint64_t workers_allowed(const struct sched *sched)
{
    uint64_t serving = workers_serving(sched);
    /* Once it has rested, growth tries again for any job that waits. */
    return has_passed(load_time(&sched->workers.rest_until)) ? MAX(serving, sched->max_workers) : serving;
}

/* Each of these will take a job as soon as it gets a CPU, so growth leaves one for it. The acquire pairs with
 * runner_note_seeking(): a job that a worker took before it stopped seeking is seen to be gone. */
static inline uint64_t workers_seeking(const struct sched *sched)
{
    return load_acquire(&sched->workers.seeking);
}

static inline unsigned workers_configured(const struct sched *sched)
{
    return (unsigned)load_relaxed(&sched->workers.configured);
}

static inline unsigned workers_alive(const struct sched *sched)
{
    return (unsigned)load_relaxed(&sched->workers.alive);
}

static inline bool service_has_started(const struct sched *sched)
{
    return load_relaxed(&sched->service.started);
}

#endif
