/*
 * What a worker owes for the jobs that it has ended: references to a token, and counts in a group and a name.
 * All workers would write those same words for every job, so each pays for a run of like jobs at once.
 *
 * Nobody may be kept waiting by this. So a worker pays before it waits, and before it starts a job with some
 * other group or name. While it runs one with the same, a wait could not end anyway.
 */
#ifndef RP_LANE_LEDGER_H
#define RP_LANE_LEDGER_H

#include "lane/template.h"

/* Zero owes nothing. */
struct ledger {
    struct record *template; /* if there is one, it has the references */
    rp_token *token;
    rp_group *group;
    struct entry *entry;
    uint64_t jobs; /* that had all of the above */
};

/* Returns news. */
static inline unsigned ledger_pay(struct ledger *ledger, struct lane *lane, struct lane_slot *slot)
{
    uint64_t jobs = ledger->jobs;
    if (jobs == 0)
        return 0;
    ledger->jobs = 0;
    if (ledger->entry)
        rp_registry_leave(&lane->registry, ledger->entry, jobs);
    if (ledger->group)
        rp_group_leave(ledger->group, jobs);
    if (ledger->template)
        return rp_template_drop(lane, slot, ledger->template, jobs);
    rp_token_drop(ledger->token, jobs);
    rp_token_drop(group_token(ledger->group), jobs);
    return 0;
}

/* Call before any user code runs for a job. Returns news. */
ALWAYS_INLINE unsigned ledger_prepare(struct ledger *ledger, struct lane *lane, struct lane_slot *slot,
                                      const struct record *record, struct record *template)
{
    if (likely(ledger->template == template && ledger->token == record->token &&
               ledger->group == record->group && ledger->entry == record->entry))
        return 0;
    unsigned news = ledger_pay(ledger, lane, slot);
    *ledger = (struct ledger){template, record->token, record->group, record->entry, 0};
    return news;
}

/* Notes that the job which was last prepared for has ended. */
ALWAYS_INLINE void ledger_add(struct ledger *ledger)
{
    ledger->jobs += ledger->template || ledger->token || ledger->group || ledger->entry;
}

#endif
