#include "sys/rcu.h"

#include "sys/tsan.h"

#include <pthread.h>
#include <urcu/urcu-bp.h>

static bool fork_handlers_installed;

/* Without them, a child could wait for ever on a reader or a lock that its parent's threads held. */
static void install_fork_handlers(void)
{
    fork_handlers_installed =
        pthread_atfork(urcu_bp_before_fork, urcu_bp_after_fork_parent, urcu_bp_after_fork_child) == 0;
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
