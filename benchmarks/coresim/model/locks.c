/*
 * The C library's blocking primitives, with the accesses and system calls that glibc's make. `as` sends
 * rewritten code's calls of NAME to sim_NAME. No other core runs between sim_locked() and the next call into
 * the model, so the plain statements there are one atomic operation.
 */
#include "model.h"

#include <limits.h>
#include <pthread.h>
#include <semaphore.h>

/* The mutex is the one in Ulrich Drepper's "Futexes Are Tricky". Like glibc's default, it never spins. */
enum {
    UNLOCKED,
    HELD,
    CONTENDED
};

static uint32_t exchange(uint32_t *word, uint32_t value)
{
    sim_locked(word);
    uint32_t old = *word;
    *word = value;
    return old;
}

static void lock_contended(uint32_t *mutex)
{
    while (exchange(mutex, CONTENDED) != UNLOCKED)
        futex_wait(mutex, CONTENDED, NEVER);
}

int sim_pthread_mutex_lock(uint32_t *mutex)
{
    sim_locked(mutex);
    if (*mutex == UNLOCKED)
        *mutex = HELD;
    else
        lock_contended(mutex);
    return 0;
}

int sim_pthread_mutex_unlock(uint32_t *mutex)
{
    if (exchange(mutex, UNLOCKED) == CONTENDED)
        futex_wake(mutex, 1);
    return 0;
}

/* This takes the place of a pthread_cond_t, which starts as zeros. */
struct condition {
    uint32_t signals;
    int unsignalled; /* at least the waiters that no signal has released */
};

int sim_pthread_cond_wait(struct condition *condition, uint32_t *mutex)
{
    sim_locked(condition);
    condition->unsignalled++;
    uint32_t seen = condition->signals;
    sim_pthread_mutex_unlock(mutex);
    futex_wait(&condition->signals, seen, NEVER);
    lock_contended(mutex);
    return 0;
}

static int release_waiters(struct condition *condition, int most)
{
    sim_load(condition);
    if (condition->unsignalled == 0)
        return 0;
    sim_locked(condition);
    condition->unsignalled -= MIN(condition->unsignalled, most);
    condition->signals++;
    futex_wake(&condition->signals, most);
    return 0;
}

int sim_pthread_cond_signal(struct condition *condition)
{
    return release_waiters(condition, 1);
}

int sim_pthread_cond_broadcast(struct condition *condition)
{
    return release_waiters(condition, INT_MAX);
}

int sim_pthread_once(pthread_once_t *once, void (*routine)(void))
{
    enum {
        RUNNING = PTHREAD_ONCE_INIT + 1,
        DONE
    };
    sim_load(once);
    if (*once == PTHREAD_ONCE_INIT) {
        *once = RUNNING;
        routine();
        *once = DONE;
        wake(once, INT_MAX);
    }
    while (*once != DONE)
        block(once, NEVER);
    return 0;
}

int sim_sem_wait(sem_t *semaphore)
{
    for (sim_locked(semaphore); sem_trywait(semaphore) != 0; sim_locked(semaphore))
        block(semaphore, NEVER);
    return 0;
}

int sim_sem_post(sem_t *semaphore)
{
    sim_locked(semaphore);
    sem_post(semaphore);
    wake(semaphore, 1);
    return 0;
}
