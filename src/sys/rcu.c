#include "sys/rcu.h"

#include "sys/local.h"
#include "sys/tsan.h"

#include <pthread.h>
#include <urcu/urcu-bp.h>

/*
 * Without liburcu's fork handlers, a child could wait for ever on a reader or a lock that its parent's
 * threads held. But they deadlock if they run twice, and every plugin that links this archive installs its
 * own. All that those copies share is liburcu itself. So the first to run opens a read section for the
 * length of the fork, and the others take that as the sign to do nothing.
 */
static bool fork_handlers_installed;
static word forking_thread; /* the key of the thread for which this copy holds liburcu's locks, or 0 */

static void before_fork(void)
{
    /* This registers the thread, so the read section below needs none of the locks that it then holds. */
    urcu_bp_register_thread();
    if (urcu_bp_read_ongoing())
        return;
    urcu_bp_before_fork();
    urcu_bp_read_lock();
    store_relaxed(&forking_thread, thread_key());
}

static void after_fork(void (*unlock)(void))
{
    if (!compare_swap(&forking_thread, thread_key(), 0))
        return;
    urcu_bp_read_unlock();
    unlock();
}

static void after_fork_in_parent(void)
{
    after_fork(urcu_bp_after_fork_parent);
}

static void after_fork_in_child(void)
{
    after_fork(urcu_bp_after_fork_child);
}

static void install_fork_handlers(void)
{
    fork_handlers_installed = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) == 0;
}

bool rp_sys_rcu_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_fork_handlers);
    return fork_handlers_installed;
}

void rp_sys_rcu_enter(void)
{
    urcu_bp_read_lock();
}

/* liburcu is never instrumented, so even our own sanitizer build needs these two hints. */
void rp_sys_rcu_leave(void *domain)
{
    if (__tsan_release)
        __tsan_release(domain);
    urcu_bp_read_unlock();
}

void rp_sys_rcu_synchronize(void *domain)
{
    urcu_bp_synchronize_rcu();
    if (__tsan_acquire)
        __tsan_acquire(domain);
}
