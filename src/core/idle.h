/*
 * Consumers with nothing to take: a pool's workers, a queue's readers, and a descriptor that stands for them.
 *
 * One of them may search, which is to spin for a short while; the rest sleep. Producers wake a sleeper only
 * if nobody searches and no wake is under way. So a consumer that comes back from any wait here owes a wake:
 * once it has taken something, or if it leaves without, it calls idlers_notify() if more remains.
 */
#ifndef RP_CORE_IDLE_H
#define RP_CORE_IDLE_H

#include "core/parking.h"
#include "core/spin.h"

struct idlers {
    alignas(CACHE_PAIR) struct parking parking;
    word fd; /* the descriptor plus one, or 0 */
    /* The descriptor's own epoch and note, as in struct parking. The epoch advances when it is lowered. */
    word fd_epoch, fd_noted;
    /* Set and cleared by read-modify-writes, which stand for registering in handshake P. Producers read it
     * only while someone sleeps, so it has its own line. */
    alignas(CACHE_PAIR) word searching;
};

/* What a consumer waits for. */
struct errand {
    condition_fn glimpse; /* cheap, and reads no line that producers write on every call; may miss */
    condition_fn ready;   /* never misses */
    void *arg;
    uint64_t capacity;
    uint64_t burst; /* how many items this consumer took since it last waited */
};

void rp_idlers_wake(struct idlers *idlers);

/* Call after a read-modify-write that gave consumers something to do. */
ALWAYS_INLINE void idlers_notify(struct idlers *idlers)
{
    if (unlikely(parking_is_occupied(&idlers->parking)))
        rp_idlers_wake(idlers);
}

/* The same for news that all of them need. Async-signal-safe. */
void rp_idlers_wake_all(struct idlers *idlers);

/* Waits briefly without sleeping. Returns whether it glimpsed something. */
bool rp_idlers_search(struct idlers *idlers, struct pace pace, struct habit *habit,
                      const struct errand *errand);

/* Sleeps at most once. */
static inline void idlers_sleep(struct idlers *idlers, struct habit *habit, const struct errand *errand,
                                int64_t deadline)
{
    rp_habit_park(habit, &idlers->parking, errand->ready, errand->arg, deadline);
}

/* The descriptor, made on first use, or RP_ENOMEM. It is readable while `ready` holds, provided that every
 * consumer calls rp_idlers_refresh_fd() when it has finished taking. */
int rp_idlers_fd(struct idlers *idlers, condition_fn ready, void *arg);
void rp_idlers_refresh_fd(struct idlers *idlers, condition_fn ready, void *arg);

void rp_idlers_destroy(struct idlers *idlers);

#endif
