/*
 * What a worker owes for the jobs that it has ended: references to a token, and counts in a group and a name.
 * All workers would write those same words for every job, so each pays for a run of like jobs at once.
 *
 * Nobody may be kept waiting by this. So a worker pays before it waits, and before it starts a job with some
 * other group or name. While it runs one with the same, a wait could not end anyway.
 */
#ifndef RP_JOB_LEDGER_H
#define RP_JOB_LEDGER_H

#include "job/record.h"

/* Zero owes nothing. */
struct ledger {
    rp_token *token;
    rp_group *group;
    struct entry *entry;
    uint64_t jobs; /* that had all three of the above */
};

static inline void ledger_pay(struct ledger *ledger, struct registry *registry)
{
    uint64_t jobs = ledger->jobs;
    if (jobs == 0)
        return;
    ledger->jobs = 0;
    rp_token_drop(ledger->token, jobs);
    if (ledger->entry)
        rp_registry_leave(registry, ledger->entry, jobs);
    if (ledger->group) {
        rp_group_leave(ledger->group, jobs);
        rp_token_drop(&ledger->group->token, jobs);
    }
}

/* Call before any user code runs for the record. */
ALWAYS_INLINE void ledger_prepare(struct ledger *ledger, struct registry *registry,
                                  const struct record *record)
{
    if (ledger->jobs &&
        (ledger->token != record->token || ledger->group != record->group || ledger->entry != record->entry))
        ledger_pay(ledger, registry);
}

/* Notes that the record, which was the last one prepared for, has ended. */
ALWAYS_INLINE void ledger_add(struct ledger *ledger, const struct record *record)
{
    if (record->token || record->group || record->entry)
        *ledger = (struct ledger){record->token, record->group, record->entry, ledger->jobs + 1};
}

#endif
