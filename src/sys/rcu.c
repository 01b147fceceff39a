#include "sys/rcu.h"

#include "sys/fork.h"
#include "sys/thread.h"
#include "sys/tsan.h"

#include <ringpool/result.h>

#include <urcu/urcu-bp.h>

enum {
    HAS_THREAD = 1, /* in grace_counts.begun */
    ONE_PERIOD = 2
};

struct grace_counts {
    word begun; /* the number of the latest period, above HAS_THREAD */
    word ended; /* every period up to this number has */
};

bool rp_sys_rcu_is_usable(void)
{
    return !rp_sys_is_forked_child();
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

/* liburcu's own call_rcu is not used: its thread never ends, and it aborts if that cannot be started. */
static void *await_grace_periods(void *arg)
{
    struct grace_counts *counts = arg;
    rp_sys_thread_name("ringpool", "rcu");
    uint64_t begun;
    do {
        /* This pairs with the addition that began a period: what was unlinked before that is visible. */
        begun = load_acquire(&counts->begun);
        urcu_bp_synchronize_rcu();
        store_release(&counts->ended, begun / ONE_PERIOD); /* Pairs with rp_sys_rcu_grace_has_ended(). */
    } while (!compare_swap(&counts->begun, begun, begun - HAS_THREAD));
    return NULL;
}

static void need_thread(struct grace_counts *counts)
{
    for (uint64_t begun = 0; !compare_swap(&counts->begun, begun, begun | HAS_THREAD);)
        if ((begun = load_relaxed(&counts->begun)) & HAS_THREAD)
            return;
    pthread_t thread;
    if (rp_sys_thread_start(&thread, await_grace_periods, counts, &(struct thread_options){.cpu = ANY_CPU}) ==
        RP_OK)
        pthread_detach(thread);
    else
        clear_bits(&counts->begun, HAS_THREAD);
}

struct grace_period rp_sys_rcu_begin_grace(void)
{
    static struct grace_counts counts;
    uint64_t number = fetch_add(&counts.begun, ONE_PERIOD) / ONE_PERIOD + 1;
    need_thread(&counts);
    return (struct grace_period){&counts, number};
}

bool rp_sys_rcu_grace_has_ended(struct grace_period period, void *domain)
{
    /* This pairs with the release in await_grace_periods(): the readers' loads are over. */
    if (load_acquire(&period.counts->ended) < period.number) {
        need_thread(period.counts);
        return false;
    }
    if (__tsan_acquire)
        __tsan_acquire(domain);
    return true;
}
