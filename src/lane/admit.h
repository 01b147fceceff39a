/* Letting jobs into a lane, under its bound. Nothing here waits. */
#ifndef RP_LANE_ADMIT_H
#define RP_LANE_ADMIT_H

#include "lane/keys.h"
#include "lane/reaper.h"

/* One submit call's tries. Set the first two fields, those that apply of the next four, and zero the rest. */
struct admission {
    struct lane *lane;
    struct lane_slot *slot;
    struct key_request *key;
    int64_t start; /* 0 unless the job is delayed */
    void *arg;     /* if is_templated: the record is only the job's template */
    bool is_templated;

    bool is_follow_up; /* the lane is closed and pinned, and only a seal refuses this job */
    uint8_t kept;      /* free slots to leave for a blocked submitter */
    bool nearby;       /* give up after a few shards, as the caller would wait a moment and try again */

    bool key_is_full; /* why the last try gave RP_EFULL */
    unsigned news;    /* the caller clears this as it delivers it */
    bool has_timers;  /* this try has their lock */
};

/* Whether any room in a ring is anybody's to take. */
ALWAYS_INLINE bool lane_room_is_open(const struct lane *lane)
{
    return likely(!(load_relaxed(&lane->room.kept) | load_relaxed(&lane->overdrawn)));
}

/* Whether the thread's ring is not `unusual`, and it is not yet time to turn to another shard. */
ALWAYS_INLINE bool slot_is_quick(const struct lane_slot *slot)
{
    return likely(load_relaxed(&slot->counters.submitted) < slot->quick_until);
}

/* Whether a submit may go straight to its usual ring. */
ALWAYS_INLINE bool lane_has_shortcut(const struct lane *lane, const struct lane_slot *slot)
{
    return slot_is_quick(slot) && lane_room_is_open(lane);
}

/* Puts an item in the ring if nothing is in its way. Either way it adds to `news`. */
ALWAYS_INLINE bool lane_push_quickly(struct lane *lane, struct lane_slot *slot, rp_job_fn fn, void *arg,
                                     unsigned *news)
{
    struct claim claim;
    if (unlikely(!lane_has_shortcut(lane, slot)))
        return false;
    struct ring *ring = &slot->shard->ring;
    if (unlikely(!ring_claim_quickly(ring, &slot->claims, &claim)))
        return false;
    *news |= NEWS_RUNNABLE; /* The claim was the read-modify-write. */
    if (unlikely(!ring_publish_quickly(ring, claim, fn, arg)))
        return rp_ring_resolve_doubt(ring, claim.ticket);
    ring_look_ahead(ring, &slot->claims, claim.ticket);
    return true;
}

/* The same for a plain job and a ring that is `unusual`. */
ALWAYS_INLINE bool lane_push_unusually(struct lane *lane, struct lane_slot *slot, rp_job_fn fn, void *arg,
                                       unsigned *news)
{
    struct claim claim;
    if (slot->quick_until || load_relaxed(&slot->counters.submitted) >= slot->run_until ||
        !lane_room_is_open(lane) || !ring_claim_quickly(&slot->shard->ring, &slot->claims, &claim))
        return false;
    *news |= NEWS_RUNNABLE; /* The claim was the read-modify-write. */
    bool stands = rp_ring_publish_unusually(&slot->shard->ring, claim.ticket, fn, arg);
    ring_look_ahead(&slot->shard->ring, &slot->claims, claim.ticket);
    return stands;
}

/* What rp_lane_admit() comes to for a live job that goes straight into the ring, as the item `fn` and `arg`.
 * The job is neither periodic nor ordered. After false it is still the caller's. */
ALWAYS_INLINE bool lane_admit_quickly(struct lane *lane, struct lane_slot *slot, const struct record *record,
                                      rp_job_fn fn, void *arg, unsigned *news)
{
    if (!(record->options & JOB_MORTAL))
        return lane_push_quickly(lane, slot, fn, arg, news);
    rp_group *group = record->group;
    uint64_t cancels = reaper_cancels(lane);
    int64_t deadline = record_deadline(record);
    if (unlikely(!lane_has_shortcut(lane, slot) || record_status(record) != RP_OK))
        return false;
    if (group)
        group_enter(group, slot_number(&lane->slots, slot));
    if (unlikely(!lane_push_quickly(lane, slot, fn, arg, news))) {
        if (group)
            rp_group_leave(group, 1);
        return false;
    }
    *news |= reaper_note_mortal(lane, cancels, deadline);
    return true;
}

/* Pushes from 1 to `count` plain jobs and returns how many; or RP_EFULL or RP_ECLOSED. */
int rp_lane_push(struct admission *admission, rp_job_fn fn, void *const *args, size_t count);

/* Admits a record. After RP_OK it is the lane's, and may already have ended. The refusals are RP_EINVAL (a
 * second pool for an ordered group), RP_ECLOSED, RP_ENOENT, the job's status, RP_EALREADY, RP_EFULL and
 * RP_ENOMEM. */
int rp_lane_admit(struct admission *admission, struct record *record);

/* Takes room for a record, and pushes it if it is runnable and not delayed. */
int rp_lane_place(struct admission *admission, struct record *record, bool runnable);

/* After RP_EFULL: frees the room that abandoned tickets hold, such as the caller's own. Returns whether there
 * was any. */
bool rp_lane_reclaim(struct admission *admission);

/* Whether frozen submitters own every slot of a ring, so that a claim fails whatever the level says. */
bool rp_lane_is_clogged(const struct admission *admission);

/* The bound as a blocked submitter sees it. */
struct room_view rp_lane_view(const struct admission *admission, bool nearby);

#endif
