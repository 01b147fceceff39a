#include "lane/bound.h"

enum {
    NEARBY_SHARDS = 3 /* if these are all full the rest probably are, and each look costs a worker a miss */
};

static void turn_to(const struct lane *lane, struct lane_thread *thread, struct shard *shard)
{
    if (shard != thread->shard)
        thread->claims = (struct claim_run){0};
    thread->shard = shard;
    uint64_t turn = MAX(shard->ring.longest_run, SHARD_RUN);
    thread->turn_at = lane->shape.shards == 1 ? UINT64_MAX : load_relaxed(&thread->counters.submitted) + turn;
}

static struct ring *usual_ring(const struct admission *admission)
{
    const struct lane *lane = admission->lane;
    struct lane_thread *thread = admission->thread;
    if (unlikely(load_relaxed(&thread->counters.submitted) >= thread->turn_at))
        turn_to(lane, thread,
                &lane->shards[thread->home ? thread->home - 1U : thread_random(thread) % lane->shape.shards]);
    return &thread->shard->ring;
}

static bool is_refused(const struct admission *admission)
{
    return admission->is_follow_up ? lane_flags(admission->lane) & admission_refused_by(admission)
                                   : lane_is_closing(admission->lane);
}

static void finish_closing(struct lane *lane)
{
    for (unsigned i = 0; lane->shape.shards > 1 && i < lane->shape.shards; i++)
        ring_close(&lane->shards[i].ring);
}

bool rp_lane_refuses(const struct admission *admission)
{
    if (!is_refused(admission))
        return false;
    finish_closing(admission->lane);
    return true;
}

/* Decides what follows a ring's refusal: returns true if another shard is to be tried. */
static bool try_next_shard(const struct admission *admission, int result, unsigned *tried)
{
    struct lane *lane = admission->lane;
    unsigned shards = lane->shape.shards;
    if (result == RP_ECLOSED)
        finish_closing(lane);
    if (result == RP_ECLOSED || ++*tried >= (admission->nearby ? MIN(shards, NEARBY_SHARDS) : shards))
        return false;
    turn_to(lane, admission->thread,
            &lane->shards[(shard_number(lane, admission->thread->shard) + 1U) % shards]);
    return true;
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
    uint64_t overdrafts = load_acquire(&lane->overdrawn); /* Pairs with note_overdraft(). */
    if (lane->shape.shards == 1 || likely(!overdrafts && !admission->kept) || is_refused(admission))
        return count;
    if (overdrafts && !has_overdrawn_shard(lane))
        compare_swap(&lane->overdrawn, overdrafts, 0);
    struct ring_level level = rp_lane_level(lane);
    uint64_t capacity = lane_capacity(lane);
    uint64_t free = admission->passes_limit ? capacity - MIN(level.counted, capacity) : level.free;
    return MIN(count, free - MIN(admission->kept, free));
}

static uint64_t bound_of(const struct admission *admission, const struct shard *shard)
{
    return admission->passes_limit ? shard_share(admission->lane, shard, lane_capacity(admission->lane))
                                   : ring_capacity(&shard->ring);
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
        int64_t excess = (int64_t)(rp_ring_level(&shard->ring).counted - bound_of(admission, shard));
        debt += excess > 0 || shard < admission->thread->shard ? excess : 0;
    }
    return (unsigned)MAX(debt, 0);
}

static struct ring_terms terms_of(const struct admission *admission)
{
    return (struct ring_terms){kept_in_ring(admission), admission->is_continuation, admission->is_follow_up,
                               admission->passes_limit ? bound_of(admission, admission->thread->shard) : 0};
}

/* A continuation may use a lone ring's spare slots, which saves it two turns of a lock that all workers want.
 * The count is then at the capacity, so no other submitter needs them. It tries the capacity first, since
 * that renews the submitters' view of the head. */
static int claim(const struct admission *admission, struct ring *ring, size_t count, uint64_t *first)
{
    struct ring_terms terms = terms_of(admission);
    int claimed = rp_ring_claim(ring, count, terms, first);
    if (claimed != RP_EFULL || !admission->is_continuation || admission->lane->shape.shards > 1)
        return claimed;
    terms.capacity = ring->mask + 1;
    return rp_ring_claim(ring, count, terms, first);
}

int rp_lane_push(struct admission *admission, uint64_t label, void *const *args, size_t count,
                 struct luggage luggage)
{
    count = allowance(admission, count);
    /* Each repeat tries another shard, or follows the abandoning of this call's ticket. */
    for (unsigned tried = 0; count > 0;) {
        struct ring *ring = usual_ring(admission);
        uint64_t first;
        int claimed = claim(admission, ring, count, &first);
        if (claimed < 0) {
            if (!try_next_shard(admission, claimed, &tried))
                return claimed;
            continue;
        }
        admission->events |= EVENT_RUNNABLE; /* The claim was the read-modify-write. */
        int pushed = luggage.flags ? ring_publish_all(ring, first, claimed, label, args, luggage)
                                   : ring_publish_all(ring, first, claimed, label, args, (struct luggage){0});
        if (pushed > 0)
            return pushed;
    }
    return RP_EFULL;
}

static void note_overdraft(struct lane *lane, const struct ring *ring)
{
    if (lane->shape.shards > 1 && rp_ring_level(ring).counted > ring_capacity(ring))
        exchange(&lane->overdrawn, fetch_add(&lane->overdrafts, 1) + 1);
}

/* Tries each shard in turn. */
static NEVER_INLINE int find_room(struct admission *admission)
{
    if (admission->is_continuation &&
        rp_lane_counted_at_least(admission->lane) >= (size_t)2 * RP_MAX_CAPACITY)
        return RP_ENOMEM;
    if (!admission->is_continuation && allowance(admission, 1) == 0)
        return RP_EFULL;
    int result;
    for (unsigned tried = 0;;) {
        struct ring *ring = usual_ring(admission);
        result = rp_ring_admit(ring, terms_of(admission));
        if (result == RP_OK || !try_next_shard(admission, result, &tried))
            break;
    }
    if (admission->is_continuation)
        note_overdraft(admission->lane, &admission->thread->shard->ring);
    return result;
}

int rp_lane_take_room(struct admission *admission, struct record *record)
{
    struct lane_thread *thread = admission->thread;
    bool is_in = lane_ready_run(admission->lane, thread) == RP_OK &&
                 ring_admit_in_run(thread_ring(thread), &thread->claims);
    int result = is_in ? RP_OK : find_room(admission);
    record->shard = shard_number(admission->lane, thread->shard);
    return result;
}

void rp_lane_readmit(struct lane *lane, struct lane_thread *thread, struct shard *shard)
{
    rp_ring_readmit(&shard->ring);
    note_overdraft(lane, &shard->ring);
    /* Only after the new admission, so that the lane never looks idle in between. */
    counter_add(&thread->counters.readmitted, 1);
}

unsigned rp_lane_note_voids(struct lane *lane, unsigned freed)
{
    /* Skipped tickets free no count, but they do free slots. This leaves the waiters' requests alone, because
     * a submitter frozen between clearing one and waking would strand them. */
    if (room_has_waiters(&lane->room))
        rp_room_wake_oldest(&lane->room);
    if (freed == 0)
        return 0;
    rp_room_raise_fd(&lane->room);
    fetch_add(&lane->finished, freed);
    return EVENT_FINISHED;
}

bool rp_lane_reclaim(struct admission *admission)
{
    struct lane *lane = admission->lane;
    unsigned freed = 0;
    EACH_SHARD (shard, lane)
        if (!admission->nearby || shard == admission->thread->shard)
            freed += rp_ring_pass_voids(&shard->ring);
    if (freed > 0)
        admission->events |= rp_lane_note_voids(lane, freed);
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
        .position = shard_position(lane, admission->thread->shard, level.position),
        .over = lane_flags(lane) & admission_refused_by(admission),
    };
}

struct ring_level rp_lane_level(const struct lane *lane)
{
    struct ring_level sum = {0};
    EACH_SHARD (shard, lane) {
        struct ring_level level = rp_ring_level(&shard->ring);
        sum.counted += level.counted;
        sum.free += level.free;
    }
    uint64_t limit = lane_limit(lane);
    sum.free = MIN(sum.free, limit - MIN(sum.counted, limit));
    return sum;
}

uint64_t rp_lane_counted_at_least(const struct lane *lane)
{
    uint64_t counted = 0;
    EACH_SHARD (shard, lane)
        counted += rp_ring_counted_at_least(&shard->ring);
    return counted;
}

uint64_t rp_lane_waiting(const struct lane *lane)
{
    /* The acquire pairs with lane_add_holder(), so each holder's admission is seen. */
    uint64_t before = load_acquire(&lane->holders), counted = rp_lane_level(lane).counted;
    /* Only those that held their room throughout are surely in that count. The level has acquired the head,
     * so any holder whose room it saw freed is seen to have left. */
    uint32_t holders = (uint32_t)before,
             left = (uint32_t)((load_relaxed(&lane->holders) >> 32) - (before >> 32));
    return counted - MIN(counted, holders - MIN(holders, left));
}

void rp_lane_set_capacity(struct lane *lane, size_t capacity)
{
    ring_set_capacity(&lane->shards[0].ring, capacity);
    rp_room_raise_fd(&lane->room);
    rp_room_wake_all(&lane->room);
}

static bool has_room_for_waiters(const struct lane *lane)
{
    return room_has_waiters(&lane->room) && rp_lane_level(lane).free > 0;
}

bool rp_lane_wake_submitter(struct lane *lane)
{
    return has_room_for_waiters(lane) && rp_room_wake_oldest(&lane->room);
}

void rp_lane_set_limit(struct lane *lane, uint64_t limit)
{
    uint64_t before = lane_limit(lane);
    limit = MAX(limit, lane->shape.shards);
    if (limit == before)
        return;
    EACH_SHARD (shard, lane) {
        ring_set_capacity(&shard->ring, shard_share(lane, shard, limit));
        note_overdraft(lane, &shard->ring);
    }
    exchange(&lane->withheld, lane_capacity(lane) - limit);
    if (limit > before && rp_lane_level(lane).free > 0) {
        rp_room_raise_fd(&lane->room);
        rp_lane_wake_submitter(lane);
    }
}

void rp_lane_note_leaving(struct lane *lane)
{
    if (room_wanted(&lane->room) && !lane_peek(lane))
        rp_lane_wake_submitter(lane);
}

void rp_lane_note_polled(struct lane *lane)
{
    if (has_room_for_waiters(lane) && !lane_peek(lane))
        rp_room_nudge(&lane->room);
}
