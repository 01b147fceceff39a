/* Starting and ending threads. `as` sends rewritten code's calls of NAME to sim_NAME. */
#include "model.h"

#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/syscall.h>

/* Each belongs to the core with the same index. */
static struct thread {
    pthread_t id;
    void *(*main)(void *);
    void *value; /* the argument, and then the result */
    bool ended;
} threads[MOST_CORES];

static int thread_count = 1;
static void (*key_destructors[PTHREAD_KEYS_MAX])(void *);

struct loan {
    void *thread_pointer;
    sem_t made;
};

/* A real thread lends its thread-local storage to a core, and then sleeps for good. So errno, pthread keys
 * and malloc's caches work as they are. It sleeps outside the C library, which would use that storage. */
static void *lend_storage(void *arg)
{
    struct loan *loan = arg;
    loan->thread_pointer = __builtin_thread_pointer();
    sem_post(&loan->made);
    for (;;) {
        long number = SYS_pause;
        __asm__ volatile("syscall" : "+a"(number) : : "rcx", "r11");
    }
    return NULL;
}

static void destroy_keys(void)
{
    for (pthread_key_t key = 0; key < PTHREAD_KEYS_MAX; key++) {
        void *value = key_destructors[key] ? pthread_getspecific(key) : NULL;
        if (value) {
            pthread_setspecific(key, NULL);
            key_destructors[key](value);
        }
    }
}

static void run_thread(void)
{
    struct thread *thread = &threads[own_index()];
    thread->value = thread->main(thread->value);
    destroy_keys();
    spend(0);
    thread->ended = true;
    wake(thread, 1);
    block(NULL, NEVER);
}

int sim_pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*main)(void *), void *arg)
{
    (void)attributes;
    spend(SYSCALL);
    struct loan loan;
    sem_init(&loan.made, 0, 0);
    if (pthread_create(id, NULL, lend_storage, &loan) != 0)
        die("cannot start a thread");
    while (sem_wait(&loan.made) != 0)
        continue;
    start_core(run_thread, loan.thread_pointer);
    threads[thread_count++] = (struct thread){.id = *id, .main = main, .value = arg};
    return 0;
}

int sim_pthread_join(pthread_t id, void **result)
{
    struct thread *thread = threads;
    while (thread->id != id)
        thread++;
    spend(SYSCALL);
    if (!thread->ended)
        block(thread, NEVER);
    if (result)
        *result = thread->value;
    return 0;
}

int sim_pthread_key_create(pthread_key_t *key, void (*destructor)(void *))
{
    int error = pthread_key_create(key, NULL);
    if (!error)
        key_destructors[*key] = destructor;
    return error;
}
