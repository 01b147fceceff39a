#include "lane/search.h"

#include "lane/bound.h"
#include "lane/due.h"
#include "lane/linger.h"
#include "lane/ready.h"

/* A walk through one shard, which merges its late queue with its ring by their order. */
struct walk {
    struct search *search;
    struct shard *shard;
    struct link *next_late;
    struct extraction extraction;
};

static enum pick ask(struct search *search, const struct record *job)
{
    enum pick pick = search->has_stopped ? PICK_STOP : search->pick(search, job);
    search->has_stopped = pick == PICK_STOP;
    return pick;
}

/* Returns whether the job stays. */
static bool visit_queued(struct walk *walk, struct record *record)
{
    if (ask(walk->search, record) != PICK_EXTRACT)
        return true;
    rp_ready_remove(walk->shard, record);
    circle_append(&walk->search->found, &record->link);
    return false;
}

/* The ring's older jobs will move up by the number that are extracted after them. So that late jobs keep
 * their places among those, each loses the number so far here, and gains the total at the end. */
static void visit_late_until(struct walk *walk, const uint64_t *ticket)
{
    while (walk->next_late != &walk->shard->late && !walk->search->has_stopped) {
        struct record *record = record_linked_by(walk->next_late);
        if (ticket && (int32_t)(record->order - (uint32_t)*ticket) > 0)
            return;
        walk->next_late = walk->next_late->next;
        if (visit_queued(walk, record) && ticket)
            record->order -= (uint32_t)walk->extraction.extracted;
    }
}

/* A job that travels as a value gets a record to be looked at in, which it keeps if it is picked. */
static struct record *read_job(struct search *search, const struct ring *ring, const struct slot *slot)
{
    uint64_t label = load_relaxed(&slot->label);
    void *arg = (void *)(uintptr_t)load_relaxed(&slot->arg);
    unsigned options = label_flags(label);
    if (options & JOB_NEEDS_RECORD)
        return arg;
    struct record *record = cache_take(&search->lane->cache, search->thread->magazines,
                                       record_size_for(options), RECORD_SECOND_LINE);
    if (record) {
        ring_read_rows(ring, slot, options, record_rows(record));
        record_fill(record, label_fn(label), arg, options | JOB_NEEDS_RECORD);
        store_relaxed(&record->state, STATE_QUEUED);
    }
    return record;
}

static enum pick visit_slot(void *arg, const struct slot *slot, uint64_t ticket)
{
    struct walk *walk = arg;
    struct search *search = walk->search;
    visit_late_until(walk, &ticket);
    struct record *record = read_job(search, &walk->shard->ring, slot);
    if (!record) {
        search->is_incomplete = true;
        return PICK_STOP;
    }
    enum pick pick = ask(search, record);
    if (pick == PICK_EXTRACT) {
        record->shard = shard_number(search->lane, walk->shard);
        record->order = (uint32_t)ticket;
        circle_append(&search->found, &record->link);
    } else if (!(label_flags(load_relaxed(&slot->label)) & JOB_NEEDS_RECORD)) {
        search->events |= lane_give_record(search->lane, search->thread, record);
    }
    return pick;
}

static void visit_lingering(struct search *search, struct entry *entry)
{
    LIST_EACH (link, &entry->lingering) {
        if (ask(search, record_linked_by(link)) == PICK_EXTRACT) {
            rp_linger_remove(search->lane, record_linked_by(link));
            circle_append(&search->found, link);
        }
    }
}

void rp_search_shard(struct search *search, struct shard *shard, bool to_reap)
{
    lock_acquire(&shard->lock);
    struct walk walk = {search,
                        shard,
                        shard->late.next,
                        {.end = to_reap ? shard->reap_before : ring_tail_ticket(&shard->ring),
                         .flags = search->options | JOB_NEEDS_RECORD,
                         .abandons = search->is_thorough,
                         .pick = visit_slot,
                         .arg = &walk}};
    LIST_EACH (link, &shard->resumed) {
        if (!(search->sees & SEES_RESUMED) || search->has_stopped)
            break;
        visit_queued(&walk, record_linked_by(link));
    }
    if (!(search->sees & SEES_STARTING)) {
        lock_release(&shard->lock);
        return;
    }
    if (!search->has_stopped)
        rp_ring_extract(&shard->ring, &walk.extraction);
    for (struct link *link = shard->late.next; link != walk.next_late; link = link->next)
        record_linked_by(link)->order += (uint32_t)walk.extraction.extracted;
    visit_late_until(&walk, NULL);
    if ((search->sees & SEES_LINGERING) && shard == search->lane->shards)
        LIST_EACH (link, &search->lane->linger.names)
            visit_lingering(search, entry_linked_by(link));
    if (walk.extraction.extracted) /* Jobs that a reaping has yet to see may have moved up as far as that. */
        shard->reap_before = walk.extraction.end;
    lock_release(&shard->lock);
    search->is_incomplete |= walk.extraction.met_submitter;
    if (walk.extraction.voids)
        search->events |= rp_lane_note_voids(search->lane, walk.extraction.voids);
}

struct hunt {
    struct search search;
    const struct wanted *wanted;
    size_t count;
    bool takes;
};

static enum pick pick_wanted(struct search *search, const struct record *job)
{
    struct hunt *hunt = container_of(search, struct hunt, search);
    const struct wanted *wanted = hunt->wanted;
    if (hunt->count == wanted->most)
        return PICK_STOP;
    if ((wanted->batch && record_entry(job) != wanted->batch) ||
        (!record_is(job, STATE_RESUMES) && lane_job_status(search->lane, job) != RP_OK) ||
        (wanted->set && !job_set_has(wanted->set, job)))
        return PICK_LEAVE;
    hunt->count++;
    return hunt->takes ? PICK_EXTRACT : PICK_LEAVE;
}

size_t rp_search_for(struct lane *lane, struct lane_thread *thread, const struct wanted *wanted,
                     struct link **taken, unsigned *events)
{
    bool is_batch = wanted->batch;
    struct hunt hunt = {{lane, thread, pick_wanted, is_batch ? JOB_BATCHED : JOB_HAS_LINKS,
                         .is_thorough = !is_batch, .sees = wanted->sees},
                        wanted,
                        0,
                        taken != NULL};
    unsigned first = thread->home ? thread->home - 1U : 0;
    for (unsigned i = 0; i < lane->shape.shards && hunt.count < wanted->most; i++)
        rp_search_shard(&hunt.search, &lane->shards[(first + i) % lane->shape.shards], false);
    if (taken)
        *taken = hunt.search.found;
    *events |= hunt.search.events;
    return hunt.count;
}
