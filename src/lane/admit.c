#include "lane/admit.h"

#include "lane/delays.h"
#include "lane/template.h"

enum {
    NEARBY_SHARDS = 3 /* if these are all full the rest probably are, and each look costs a worker a miss */
};

static void turn_to(const struct lane *lane, struct lane_slot *slot, struct shard *shard)
{
    if (shard != slot->shard)
        slot->claims = (struct claim_run){0};
    slot->shard = shard;
    slot->run_until =
        lane->shape.shards == 1 ? UINT64_MAX : load_relaxed(&slot->counters.submitted) + SHARD_RUN;
    slot->quick_until = shard->ring.unusual ? 0 : slot->run_until;
}

static struct ring *usual_ring(const struct admission *admission)
{
    const struct lane *lane = admission->lane;
    struct lane_slot *slot = admission->slot;
    if (unlikely(load_relaxed(&slot->counters.submitted) >= slot->run_until))
        turn_to(lane, slot,
                &lane->shards[slot->home ? slot->home - 1U : slot_random(slot) % lane->shape.shards]);
    return &slot->shard->ring;
}

/* Decides what follows a ring's refusal: returns RP_OK if another shard is to be tried. */
static int after_refusal(const struct admission *admission, int result, unsigned *tried)
{
    struct lane *lane = admission->lane;
    unsigned shards = lane->shape.shards;
    if (result ==
        RP_ECLOSED) /* Whoever learns of a close finishes it, or a later submit could still get in. */
        for (unsigned i = 0; shards > 1 && i < shards; i++)
            ring_close(&lane->shards[i].ring);
    if (result == RP_ECLOSED || ++*tried >= (admission->nearby ? MIN(shards, NEARBY_SHARDS) : shards))
        return result;
    turn_to(lane, admission->slot, &lane->shards[(shard_number(lane, admission->slot->shard) + 1U) % shards]);
    return RP_OK;
}

static bool is_refused(const struct admission *admission)
{
    return admission->is_follow_up ? lane_flags(admission->lane) & LANE_SEALED
                                   : lane_is_closing(admission->lane);
}

static bool has_overdrawn_shard(const struct lane *lane)
{
    EACH_SHARD (shard, lane)
        if (rp_ring_level(&shard->ring).counted > ring_capacity(&shard->ring))
            return true;
    return false;
}

/* How many jobs the whole bound allows, where the shards' own shares do not ensure that. */
static size_t allowance(const struct admission *admission, size_t count)
{
    struct lane *lane = admission->lane;
    uint64_t overdrafts = load_acquire(&lane->overdrawn); /* Pairs with readmit() in lane/take.c. */
    if (lane->shape.shards == 1 || likely(!overdrafts && !admission->kept) || is_refused(admission))
        return count;
    if (overdrafts && !has_overdrawn_shard(lane))
        compare_swap(&lane->overdrawn, overdrafts, 0);
    uint64_t free = rp_lane_level(lane).free;
    return MIN(count, free - MIN(admission->kept, free));
}

/* How many free slots of the thread's ring it must leave. With several shards, a blocked submitter's is kept
 * in their sum and not in each. But overdrafts are set against the lowest shards' free slots, so that
 * submitters who race for the last room meet in one swap. */
static unsigned kept_in_ring(const struct admission *admission)
{
    const struct lane *lane = admission->lane;
    if (lane->shape.shards == 1)
        return admission->kept;
    if (likely(!load_relaxed(&lane->overdrawn)))
        return 0;
    int64_t debt = 0;
    EACH_SHARD (shard, lane) {
        int64_t excess = (int64_t)(rp_ring_level(&shard->ring).counted - ring_capacity(&shard->ring));
        debt += excess > 0 || shard < admission->slot->shard ? excess : 0;
    }
    return (unsigned)MAX(debt, 0);
}

int rp_lane_push(struct admission *admission, rp_job_fn fn, void *const *args, size_t count)
{
    count = allowance(admission, count);
    /* Each repeat tries another shard, or follows the abandoning of this call's ticket. */
    for (unsigned tried = 0; count > 0;) {
        struct ring *ring = usual_ring(admission);
        unsigned kept = kept_in_ring(admission);
        struct claim first;
        int claimed = count == 1 && !kept && ring_claim_quickly(ring, &admission->slot->claims, &first)
                          ? 1
                          : rp_ring_claim(ring, count, (struct ring_terms){kept, admission->is_follow_up},
                                          &first.ticket);
        if (claimed < 0) {
            if (after_refusal(admission, claimed, &tried) != RP_OK)
                return claimed;
            continue;
        }
        admission->news |= NEWS_RUNNABLE; /* The claim was the read-modify-write. */
        int pushed = ring_publish_all(ring, first.ticket, claimed, fn, args);
        if (count == 1)
            ring_look_ahead(ring, &admission->slot->claims, first.ticket);
        if (pushed > 0)
            return pushed;
    }
    return RP_EFULL;
}

static int take_room(struct admission *admission, struct record *record)
{
    if (allowance(admission, 1) == 0)
        return RP_EFULL;
    for (unsigned tried = 0;;) {
        struct ring *ring = usual_ring(admission);
        int result =
            rp_ring_admit(ring, (struct ring_terms){kept_in_ring(admission), admission->is_follow_up});
        if (result == RP_OK)
            break;
        if (after_refusal(admission, result, &tried) != RP_OK)
            return result;
    }
    record->shard = shard_number(admission->lane, admission->slot->shard);
    return RP_OK;
}

ALWAYS_INLINE int push_record(struct admission *admission, struct record *record)
{
    rp_job_fn fn = admission->is_templated ? template_as_fn(record) : NULL;
    void *arg = admission->is_templated ? admission->arg : record;
    if (likely(lane_push_quickly(admission->lane, admission->slot, fn, arg, &admission->news)))
        return RP_OK;
    int pushed = rp_lane_push(admission, fn, &(void *){arg}, 1);
    return pushed > 0 ? RP_OK : pushed;
}

int rp_lane_place(struct admission *admission, struct record *record, bool runnable)
{
    struct lane *lane = admission->lane;
    if (runnable && !admission->start)
        return push_record(admission, record);
    if (admission->start && !timers_have_room(&lane->delays.timers)) {
        if (rp_lane_counted_at_least(lane) >= lane_capacity(lane)) /* A full pool grows no array. */
            return RP_EFULL;
        if (!rp_timers_reserve(&lane->delays.timers))
            return RP_ENOMEM;
    }
    int result = take_room(admission, record);
    if (result == RP_OK && admission->start)
        record->on_timer = true;
    return result;
}

static NEVER_INLINE int admit_timed(struct admission *admission, struct record *record)
{
    struct lane *lane = admission->lane;
    delays_lock(lane);
    admission->has_timers = true;
    int result = admission->key ? rp_keys_admit(admission, record) : rp_lane_place(admission, record, true);
    admission->has_timers = false;
    if (result == RP_OK && admission->start && !admission->key)
        rp_delays_add(lane, record, admission->start);
    if (result == RP_OK && admission->start)
        admission->news |= rp_delays_check(lane, record);
    admission->news |= rp_delays_unlock(lane);
    return result;
}

ALWAYS_INLINE int admit_anyhow(struct admission *admission, struct record *record)
{
    if (admission->start || (admission->key && admission->key->mode == RP_KEY_MERGE_SOONEST))
        return admit_timed(admission, record);
    int result = admission->key ? rp_keys_admit(admission, record) : push_record(admission, record);
    return result == KEYS_NEED_TIMERS ? admit_timed(admission, record) : result;
}

/* The group's lock makes the order of its list the order of acceptance. */
static NEVER_INLINE int admit_in_order(struct admission *admission, struct record *record)
{
    rp_group *group = record->group;
    lock_acquire(&group->lock);
    int result =
        group_is_bound_elsewhere(group, admission->lane) ? RP_EINVAL : admit_anyhow(admission, record);
    if (result == RP_OK)
        group_append_turn(group, &long_of(record)->turn, admission->lane);
    lock_release(&group->lock);
    return result;
}

int rp_lane_admit(struct admission *admission, struct record *record)
{
    struct lane *lane = admission->lane;
    unsigned options = record->options;
    rp_group *group = record->group;
    if (unlikely(options & JOB_PERIODIC) && !(lane_flags(lane) & LANE_HAS_BEATS))
        set_bits(&lane->flags, LANE_HAS_BEATS);
    uint64_t cancels = options & JOB_MORTAL ? reaper_cancels(lane) : 0;
    int64_t deadline = (options & JOB_MORTAL) && !admission->start ? record_deadline(record) : NEVER;
    int result = record->entry && entry_is_retired(record->entry) ? RP_ENOENT : record_status(record);
    if (likely(result == RP_OK)) {
        if (lane->shape.keeps_time && !admission->is_templated)
            record->due = record->waiting_since = rp_sys_now();
        /* For each try, so that a group's wait never includes a submitter that is still blocked. */
        if (group)
            group_enter(group, slot_number(&lane->slots, admission->slot));
        result =
            group && group->ordered ? admit_in_order(admission, record) : admit_anyhow(admission, record);
        if (result != RP_OK && group)
            rp_group_leave(group, 1);
    }
    if (unlikely(result != RP_OK))
        return result != RP_EINVAL && is_refused(admission) ? after_refusal(admission, RP_ECLOSED, NULL)
                                                            : result;
    if ((options & JOB_MORTAL) && !admission->start)
        admission->news |= reaper_note_mortal(lane, cancels, deadline);
    if (admission->start || admission->key)
        admission->news |= rp_reaper_note_waiting(lane, NEVER);
    return RP_OK;
}

bool rp_lane_reclaim(struct admission *admission)
{
    struct lane *lane = admission->lane;
    unsigned freed = 0;
    EACH_SHARD (shard, lane)
        if (!admission->nearby || shard == admission->slot->shard)
            freed += rp_ring_pass_voids(&shard->ring);
    if (freed > 0)
        admission->news |= rp_lane_note_voids(lane, freed);
    return freed > 0;
}

bool rp_lane_is_clogged(const struct admission *admission)
{
    return rp_ring_is_all_dead(usual_ring(admission));
}

struct room_view rp_lane_view(const struct admission *admission, bool nearby)
{
    const struct lane *lane = admission->lane;
    const struct ring *ring = usual_ring(admission);
    struct ring_level level = rp_ring_level(ring);
    bool is_whole = lane->shape.shards == 1 || (nearby && !load_relaxed(&lane->overdrawn));
    return (struct room_view){
        .free = is_whole ? level.free : rp_lane_level(lane).free,
        .capacity = ring_capacity(ring),
        .position = shard_position(lane, admission->slot->shard, level.position),
        .over = lane_flags(lane) & (admission->is_follow_up ? LANE_SEALED : LANE_CLOSED),
    };
}
