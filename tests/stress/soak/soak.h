/*
 * The soak's parts. main.c plays the rounds, pools.c makes and disturbs the pools, traffic.c submits, jobs.c
 * runs and ends the jobs, and books.c shows that each ended once. tenants.c has rounds of its own.
 */
#ifndef TESTS_STRESS_SOAK_SOAK_H
#define TESTS_STRESS_SOAK_SOAK_H

#include "harness.h"

#include <signal.h>
#include <stdalign.h>

enum {
    SUBMITTERS = 32,
    MOST_WORKERS = 32,
    MOST_SITES = 5,     /* a parent and its children */
    GUEST = MOST_SITES, /* the site of children that a submitter makes and destroys under load */
    SITES,
    KEYS = 64, /* of each submitter in each pool */
    GROUP_JOBS = 4,
    ATTEMPTS = 3,
    BRIEF_US = 300, /* delays and deadlines: long enough to race with the work, too short to slow it */
    STALL_SIGNAL = SIGUSR1, /* its handler sleeps */
    CLOSE_SIGNAL = SIGUSR2  /* its handler closes the pool */
};

enum kind {
    /* These take the plain path, and come in runs. */
    PLAIN,
    TRIED,
    BATCHED,
    /* These have options, and come in runs. */
    WITH_CALLBACK,
    COPIED,
    WITH_TOKEN,
    GROUPED,
    NAMED,
    KEYED,
    ORDERED,
    IN_BATCHES,
    SUSPENDING,
    SPLITTING,
    /* One of these follows each run. */
    FAILING,
    PANICKING,
    RETRIED,
    DELAYED,
    EXPIRING,
    TIMING_OUT,
    CANCELLED,
    FAILING_FAST,
    MERGING,
    PERIODIC,
    SPAWNING,
    WAITING,
    ABORTED,
    FOLLOWING,
    CONTINUING,
    /* Only jobs submit this one. */
    SPAWNED,
    KINDS
};

extern const char *const kind_names[KINDS];

/* A job's id says all that most jobs need, and is their argument. It is odd, unlike the address of a copy. */
enum {
    SUBMITTER_SHIFT = 1,
    SITE_SHIFT = 6,
    KIND_SHIFT = 9,
    SERIAL_SHIFT = 14
};

static inline uint64_t make_id(uint64_t serial, enum kind kind, unsigned site, unsigned submitter)
{
    return serial << SERIAL_SHIFT | kind << KIND_SHIFT | site << SITE_SHIFT | submitter << SUBMITTER_SHIFT |
           1;
}

static inline unsigned submitter_of(uint64_t id)
{
    return id % (1 << SITE_SHIFT) >> SUBMITTER_SHIFT;
}

static inline unsigned site_of(uint64_t id)
{
    return id % (1 << KIND_SHIFT) >> SITE_SHIFT;
}

static inline enum kind kind_of(uint64_t id)
{
    return id % (1 << SERIAL_SHIFT) >> KIND_SHIFT;
}

static inline unsigned key_of(uint64_t id)
{
    return (id >> SERIAL_SHIFT) % KEYS;
}

/* The argument of a job that needs more. The pool copies it, so the soak itself never allocates. */
struct job {
    uint64_t id;
    unsigned attempts, beats;
    int64_t not_before;
    bool *ended;
    rp_pool *destroys; /* from its `done` */
    bool ordered;
    const bool *follows; /* the `ended` of the jobs in its `after`, of which there are GROUP_JOBS */
    rp_pending *handle;  /* for its on_cancel to spend */
    uint64_t checksum;   /* of the id */
};

struct key {
    uint64_t last;       /* guarded by nothing but the key, when one job has it at a time */
    atomic_uint running; /* when several may */
};

/* One pool, and what its jobs share. */
struct site {
    rp_pool *pool;
    rp_config config;
    atomic_bool quiet; /* a pause has returned RP_OK */
    int alive;         /* the data of JOB_NAME: 1 for as long as the name is registered */
    rp_stats totals;   /* by the books */
    struct key merging;
    struct {
        alignas(128) uint64_t last_ordered; /* guarded by nothing but the group's order */
        struct key keys[KEYS];
    } from[SUBMITTERS];
};

struct subject {
    const char *name;
    struct site sites[SITES];
    unsigned site_count;
};

/* What the submitters do in this round. Only the last two change while they run. */
extern struct traffic {
    struct subject *subject;
    rp_queue *queue;
    uint64_t seed;
    unsigned submitters;
    unsigned longest_run;
    bool calm;     /* no signals or other disturbances, which could make up for a lost wake-up */
    bool refusing; /* memory, threads and descriptors are refused at random */
    bool guests;   /* children come and go */
    bool drains;   /* the parent is closed only by a shutdown that runs to its end, or by its token */
    atomic_bool draining, over;
} traffic;

/* Whether the call was refused for a lack that the soak has made. */
static inline bool is_refusal(int result)
{
    return result == RP_ENOMEM && traffic.refusing;
}

static inline rp_deadline soon(void)
{
    return rp_in_ns(below(BRIEF_US) * NS_PER_US);
}

/* pools.c */

/* Adds a pool: the parent first, then its children. */
void open_site(struct subject *subject, rp_config config);
void open_random_subject(struct subject *subject, int64_t round_ns);
void close_subject(struct subject *subject);

/* Does one of the things that an operator might. */
void disturb(struct subject *subject);

/* Looks at the gauges and the running jobs until the round is over. The argument is the subject. */
int watch(void *arg);

void describe_pools(struct subject *subject);

extern struct disturbances {
    uint64_t resizes, pauses, rates, unregisters, contests;
    atomic_uint_fast64_t listed, limited, stuck, guests, destroys_inside;
} disturbances;

/* traffic.c */

/* Submits until the round is over or the parent is closed. The argument is an index below SUBMITTERS. */
int submit_traffic(void *index);

/* Submits one job with options, books it if it is accepted, and dies on an answer that it cannot have. */
int offer(rp_pool *pool, uint64_t id, const rp_job *options, rp_deadline deadline);

void describe_submitters(void);

/* tenants.c */

/* Lets some children compete for their parent's workers, and dies unless each had its share. */
void play_tenants(void);

/* jobs.c */

#define JOB_NAME "a name that is long enough to be seen torn, were it ever read while it changes"
#define JOB_NOTE "a note from a job that waits"

#define BATCH_NAME "batch"
#define LINGERING_NAME "lingering"

/* The tag of a job that is submitted with one, or that such a job spawns. */
static inline uint64_t tag_of(uint64_t id)
{
    return (id >> SERIAL_SHIFT) % 4 ? 0 : id >> SERIAL_SHIFT;
}

int run_batch(rp_ctx *ctx, void *const *args, int *results, size_t count);

/* A thread that stands for asynchronous operations, and spends their handles until it is stopped. */
void start_replier(void);
void stop_replier(void);

int run_plain(rp_ctx *ctx, void *arg);
int run_job(rp_ctx *ctx, void *arg);
void end_job(void *arg, const rp_outcome *outcome);
void report_ending(void *user, const rp_outcome *outcome);

/* books.c. Each thread writes counts of its own, so that the books cost little and order nothing. */

enum entry {
    ENDED,
    FAILED,
    DISCARDED,
    ENTRIES
};

enum sum {
    ACCEPTED_SUM, /* of the ids' checksums, as is the next */
    ENDED_SUM,
    ATTEMPTS_BALANCE, /* the checksums of the attempts made, less those that outcomes tell of */
    VALUES,           /* through the queue */
    VALUES_BALANCE,   /* their checksums in, less those out */
    PARTS_STOLEN,
    BEATS,
    DEADLOCKS,  /* submits that were refused to avoid one */
    FOLLOW_UPS, /* that a drain accepted */
    RUN_BY_WAITERS,
    SUSPENSIONS,
    ABORTS,
    BATCHES,
    WAITS_REFUSED,
    SUMS
};

typedef atomic_uint_fast64_t counter;

struct thread_counts {
    alignas(128) counter sums[SUMS];
    counter entries[SITES][ENTRIES];
    counter accepted[SITES][KINDS];
    uint64_t last_plain[SITES][SUBMITTERS]; /* that this thread ran */
    atomic_bool taken;
    bool has_been_used;
};

extern _Thread_local struct thread_counts *own_counts;
struct thread_counts *take_counts(void);

static inline struct thread_counts *thread_counts(void)
{
    return own_counts ? own_counts : take_counts();
}

/* For a counter with one writer. */
static inline void book(counter *to, uint64_t amount)
{
    POKE(*to, PEEK(*to) + amount);
}

static inline void book_accepted(uint64_t id)
{
    book(&thread_counts()->accepted[site_of(id)][kind_of(id)], 1);
    book(&own_counts->sums[ACCEPTED_SUM], scramble(id));
}

static inline void book_ended(uint64_t id)
{
    book(&thread_counts()->sums[ENDED_SUM], scramble(id));
    book(&own_counts->entries[site_of(id)][ENDED], 1);
}

/* Totals since the program began. */
struct books {
    uint64_t accepted, with_options, ended;
    uint64_t kinds[KINDS], accepted_at[SITES], entries[SITES][ENTRIES], sums[SUMS];
};

void open_books(void);

/* Exact when nothing runs. */
struct books read_books(void);

#endif
