#include "lane/template.h"

#include "lane/reaper.h"

/* A template starts with this many users, and its thread gives back those that it did not need. */
#define ALL_USERS (UINT64_C(1) << 63)

unsigned rp_template_install(struct lane *lane, struct lane_slot *slot, struct record *record)
{
    unsigned news =
        slot->template ? rp_template_drop(lane, slot, slot->template, ALL_USERS - slot->template_uses) : 0;
    if (record)
        store_relaxed(&record->users, ALL_USERS);
    slot->template = record;
    slot->template_uses = 0;
    slot->alike = 0;
    return news;
}

unsigned rp_template_drop(struct lane *lane, struct lane_slot *slot, struct record *template, uint64_t jobs)
{
    tsan_release(&template->users);
    if (fetch_sub(&template->users, jobs) != jobs)
        return 0;
    tsan_acquire(&template->users);
    rp_token_release(template->token);
    rp_token_release(group_token(template->group));
    return lane_give_record(lane, slot, template);
}
