/* What the sleepers that are assumed stuck hold, and the jobs that this ties up. All of it needs the
 * scheduler's `blocked_lock`. */
#ifndef RP_BLOCKING_HELD_H
#define RP_BLOCKING_HELD_H

#include "family/members.h"
#include "family/sleepers.h"
#include "lane/search.h"
#include "threads/workers.h"

#define EACH_SLEEPER(blocked_, sched)                                                 \
    LIST_EACH (link_, &(sched)->blocked)                                              \
        for (struct blocked * (blocked_) = container_of(link_, struct blocked, link); \
             (blocked_) && (blocked_)->is_asleep; (blocked_) = NULL)

/* One pass over the sleepers, and what those that are assumed stuck hold between them. */
struct review {
    struct sched *sched;
    bool pauses_last;                    /* it assumes that no paused pool takes another job */
    const struct blocked *holds_nothing; /* it assumes that this one has let go of all it holds */
    bool must_poll;
    struct runner *runners;
    const struct key *last_key; /* that was asked about, or NULL; a crowd mostly waits for the same one */
    bool holds_last_key;
    uint64_t workers, callers;
    bool holds_places, holds_service;
};

/* Works out what they hold. Call it again whenever a sleeper's `is_stuck` has changed. */
void rp_held_gather(struct review *review);

static inline bool has_free_worker(const struct review *review)
{
    return workers_allowed(review->sched) > review->workers;
}

static inline uint64_t places_held(const struct review *review, const struct member *member)
{
    return member->blocked_mark == review->sched->blocked_mark ? member->places_held : 0;
}

static inline bool has_free_place(const struct review *review, const struct member *member)
{
    return !member_limit(member) || places_held(review, member) < member_limit(member);
}

static inline bool is_paused_for_good(const struct review *review, const struct member *member)
{
    return review->pauses_last && member_is_paused(member);
}

static inline bool has_free_caller(const struct review *review, const struct member *member)
{
    /* The acquire is handshake P, with a caller that leaves. */
    return member_is_root(member) && load_acquire(&review->sched->callers) > review->callers;
}

/* Whether a thread that is not held could go on with one of the member's jobs, which needs no place. */
static inline bool has_free_thread(const struct review *review, const struct member *member)
{
    return (has_free_worker(review) || has_free_caller(review, member)) &&
           !is_paused_for_good(review, member);
}

/* Whether one could start a job. */
static inline bool has_free_taker(const struct review *review, const struct member *member)
{
    return has_free_thread(review, member) && has_free_place(review, member);
}

/* Which runnable jobs stay so, in a member that has no free taker. */
static inline unsigned stalled_in(const struct review *review, const struct member *member)
{
    return has_free_thread(review, member) ? SEES_STARTING : SEES_STARTING | SEES_RESUMED;
}

/* Whether they hold all `limit` places of the key. */
bool rp_held_has_key(struct review *review, const struct key *key, unsigned limit);

/* How many jobs cannot end while they are held: of the set, or else of those that have room. It counts in one
 * member, or in all for NULL. */
uint64_t rp_held_count_jobs(const struct review *review, const struct member *member,
                            const struct job_set *set);

size_t rp_held_count_runnable(struct member *member, const struct job_set *set, unsigned sees, size_t most);

/* How many jobs of the set wait for a key whose holder needs a thread, in a member that has no free taker. */
size_t rp_held_count_behind_stalled(const struct review *review, struct member *member,
                                    const struct job_set *set, bool dead_stay);

/* How many of the member's jobs, or of those with the key, wait directly or not for a job that cannot end. */
uint64_t rp_held_count_dependents(const struct review *review, const struct member *member,
                                  const struct key *key);

/* The set, with the jobs that its own wait for, directly or not. Its `mark` is 0 if there are none. */
struct job_set rp_held_add_prerequisites(struct sched *sched, const struct job_set *set);

#endif
