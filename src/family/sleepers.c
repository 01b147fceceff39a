#include "family/sleepers.h"

void rp_sleepers_give_verdict(struct blocked *blocked, enum verdict verdict, const struct blocked *reviewer)
{
    exchange(&blocked->verdict, verdict);
    if (blocked != reviewer)
        blocked->wake(blocked->wake_arg);
}

static void appoint_poller(struct sched *sched)
{
    /* The newest will probably stay longest. */
    for (struct link *link = sched->blocked.previous; !sched->poller && link != &sched->blocked;
         link = link->previous) {
        struct blocked *blocked = container_of(link, struct blocked, link);
        sched->poller = blocked;
        if (blocked->is_asleep && !load_relaxed(&blocked->verdict))
            rp_sleepers_give_verdict(blocked, VERDICT_POLL, NULL);
    }
}

void rp_sleepers_leave(struct blocked *blocked)
{
    struct sched *sched = blocked->sched;
    if (!blocked->is_listed)
        return;
    lock_acquire(&sched->blocked_lock);
    list_remove(&blocked->link);
    fetch_sub(&sched->blocked_count, 1);
    if (sched->poller == blocked) {
        sched->poller = NULL;
        appoint_poller(sched);
    }
    lock_release(&sched->blocked_lock);
    blocked->is_listed = false;
    blocked->sleeps = 0;
}

void rp_sleepers_recheck(struct sched *sched)
{
    if (!load_relaxed(&sched->blocked_count)) /* Handshake P, with a registration; the lock acquires. */
        return;
    lock_acquire(&sched->blocked_lock);
    sched->poller = NULL; /* The present one may sleep for long. */
    appoint_poller(sched);
    lock_release(&sched->blocked_lock);
}
