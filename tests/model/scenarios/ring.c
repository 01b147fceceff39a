/* The ring by itself. These runs are so short that they reach races which a whole pool seldom does. */
#include "ring/ring.h"

#include "explorer/model.h"
#include "ring/extract.h"
#include "ring/put.h"
#include "ring/take.h"

#include <ringpool/result.h>

enum {
    MOST_ITEMS = 32,
    A_ROW = 1, /* these two are flags of a label */
    A_RECORD = 1 << 15,
    EPOCH_LAG = 1 << 20 /* as in ring/put.c */
};

static struct bench {
    struct ring ring;
    struct item {
        struct moment offered;
        bool accepted, taken;
    } items[MOST_ITEMS];
    unsigned item_count;
    unsigned flags; /* that every item has */
    unsigned held;  /* admissions that have no item */
    const struct item *wanted;
    uint64_t first_ticket;
    word veto;
    struct moment closing;
} bench;

static struct ring *const ring = &bench.ring;

static int any_function(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    return 0;
}

static void open_ring(unsigned capacity, unsigned spare_slots)
{
    bench = (struct bench){0};
    ring_knobs.spare_slots = spare_slots;
    struct ring_shape shape = {.capacity = capacity, .most_capacity = capacity, .siblings = 1};
    CHECK(rp_ring_init(ring, &shape) == RP_OK);
}

static bool publish(uint64_t ticket, rp_job_fn fn, void *arg)
{
    const uint64_t row[SIDE_ARRAYS * ROW_WORDS] = {(uintptr_t)arg, [ROW_WORDS - 1] = (uintptr_t)arg};
    return ring_publish(ring, (struct claim){ticket, ring_slot(ring, ticket)},
                        (struct ring_item){label_of(fn, bench.flags), arg},
                        (struct luggage){bench.flags, row, 0});
}

static int ready_run(struct claim_run *run)
{
    return claim_run_is_ready(ring, run) ? RP_OK : rp_ring_begin_run(ring, run);
}

/* Returns RP_OK, a refusal, or RP_ECANCELED if the ticket was abandoned. */
static int put_in_run(rp_job_fn fn, struct claim_run *run)
{
    CHECK(bench.item_count < MOST_ITEMS);
    struct item *item = &bench.items[bench.item_count++];
    item->offered = this_moment();
    struct claim claim;
    int ready = run ? ready_run(run) : NOT_TRIED;
    if (ready == RP_EFULL)
        return RP_EFULL;
    if (ready != RP_OK || !ring_claim_in_run(ring, run, &claim)) {
        int claimed = rp_ring_claim(ring, 1, (struct ring_terms){0}, &claim.ticket);
        if (claimed < 0)
            return claimed;
    }
    item->accepted = publish(claim.ticket, fn, item);
    return item->accepted ? RP_OK : RP_ECANCELED;
}

static int put(rp_job_fn fn, bool tries_quickly)
{
    return put_in_run(fn, tries_quickly ? &(struct claim_run){0} : NULL);
}

static void put_one(void)
{
    CHECK(put(any_function, true) == RP_OK);
}

static struct item *note_taken(void *arg, const uint64_t *row)
{
    struct item *item = arg;
    CHECK(item && !item->taken && has_happened(item->offered));
    CHECK(!bench.flags || (row[0] == (uintptr_t)item && row[ROW_WORDS - 1] == row[0]));
    item->taken = true;
    return item;
}

static struct item *take(const struct veto *veto)
{
    struct ring_item taken;
    uint64_t rows[SIDE_ARRAYS * ROW_WORDS] = {0};
    return ring_take(ring, &(struct head_cache){0}, veto, &taken, rows) ? note_taken(taken.arg, rows) : NULL;
}

static void take_one(void)
{
    CHECK(take(NULL));
}

/* Runs the threads, which end with a NULL. Then each accepted item must come out, and each slot be usable. */
static void race(void (*const *mains)(void))
{
    unsigned count = 0;
    while (mains[count])
        spawn(mains[count++]);
    set_racing(true);
    await_rest();
    set_racing(false);
    while (count > 0)
        join(count--);
    while (!ring_is_empty(ring))
        if (!take(NULL))
            rp_ring_pass_voids(ring);
    for (const struct item *item = bench.items; item < bench.items + bench.item_count; item++)
        CHECK(item->accepted == item->taken);
    CHECK(rp_ring_level(ring).counted == bench.held);
    for (uint64_t i = 0; i <= ring->mask; i++)
        CHECK(!(load_relaxed(&ring->slots[i].gate) & GATE_DEAD));
    CHECK(ring_head_ticket(ring) - load_relaxed(&ring->epoch_base) <= EPOCH_LAG + MOST_ITEMS);
    CHECK(tickets_between(load_relaxed(&ring->head_seen), load_relaxed(&ring->head)) <=
          (uint64_t)2 * MOST_ITEMS);
    rp_ring_destroy(ring);
}

#define RACE(...) race((void (*[])(void)){__VA_ARGS__, NULL})

static void put_then_take(void)
{
    for (unsigned left = 1 + vary(4); left > 0; left--) {
        put_one();
        take_one();
    }
}

static void find_it_occupied(void)
{
    unsigned look = pick(4);
    if (look == 0)
        CHECK(ring_peek(ring));
    else if (look == 1)
        CHECK(ring_length(ring) - 1 < MOST_ITEMS);
    else if (look == 2)
        CHECK(rp_ring_level(ring).counted - 1 < MOST_ITEMS);
    else
        CHECK(rp_ring_counted_at_least(ring) <= 2);
}

SCENARIO(ring, looks_err_only_in_the_direction_that_they_promise, SMALL, WEAK | FENCED)
{
    open_ring(2, 0);
    put_one();
    RACE(put_then_take, find_it_occupied);
}

static void pass_a_held_job(void)
{
    CHECK(rp_ring_admit(ring, (struct ring_terms){0}) == RP_OK);
    ring_give_back(ring, 1);
}

static void pass_held_jobs(void)
{
    for (unsigned left = 1 + vary(4); left > 0; left--)
        pass_a_held_job();
}

static void get_in(void)
{
    if (pick(2) == 0)
        pass_a_held_job();
    else
        CHECK(put(any_function, pick(2)) == RP_OK);
}

SCENARIO(ring, is_never_full_below_its_capacity, SMALL, WEAK)
{
    open_ring(2, 0);
    RACE(pass_held_jobs, get_in);
}

static void put_several(void)
{
    for (unsigned left = 1 + vary(3); left > 0; left--)
        put(any_function, !vary(4));
}

static void take_or_clear(void)
{
    for (unsigned left = 1 + vary(5); left > 0; left--)
        if (vary(2) || !take(NULL))
            rp_ring_clear_head(ring);
}

static void put_and_take_several(void)
{
    for (unsigned left = 1 + vary(4); left > 0; left--) {
        put(any_function, !vary(4));
        if (!take(NULL))
            rp_ring_clear_head(ring);
    }
}

SCENARIO(ring, two_takers_decide_one_ticket, MEDIUM, WEAK | FENCED)
{
    open_ring(2, 0);
    RACE(put_several, take_or_clear, take_or_clear);
}

SCENARIO(ring, abandoned_slots_are_lapped_and_revived, LONG, WEAK | FENCED)
{
    open_ring(2, 0);
    RACE(put_several, put_and_take_several, put_and_take_several, take_or_clear);
}

SCENARIO(ring, takers_find_every_published_item, SMALL, WEAK)
{
    open_ring(4, 0);
    put_one();
    put_one();
    RACE(put_then_take, take_one);
}

static void publish_late(void)
{
    CHECK(!publish(bench.first_ticket, any_function, NULL));
}

static void lap_in_runs(void)
{
    struct claim_run run = {0};
    for (uint64_t left = ring->mask + 2; left > 0; left--) {
        CHECK(put_in_run(any_function, &run) == RP_OK);
        rp_ring_pass_voids(ring);
        take_one();
    }
}

SCENARIO(ring, run_of_claims_skips_a_dead_slot, SMALL, WEAK)
{
    open_ring(8, 0);
    for (unsigned left = pick(8); left > 0; left--) {
        put_one();
        take_one();
    }
    CHECK(rp_ring_claim(ring, 1, (struct ring_terms){0}, &bench.first_ticket) == 1);
    CHECK(rp_ring_clear_head(ring) == 1);
    RACE(lap_in_runs, publish_late);
}

/* With tickets or without, in any mixture, until it is refused. */
static void fill_in_runs(void)
{
    struct claim_run run = {0};
    for (int i = 0; i < 5; i++) {
        if (pick(2) == 0)
            put_in_run(any_function, &run);
        else if (ready_run(&run) == RP_OK && ring_admit_in_run(ring, &run))
            bench.held++;
        CHECK(rp_ring_counted_at_least(ring) <= 4);
    }
}

static void take_if_there(void)
{
    take(NULL);
}

SCENARIO(ring, run_of_claims_counts_jobs_that_need_no_ticket, MEDIUM, WEAK)
{
    open_ring(4, 4);
    RACE(fill_in_runs, take_if_there);
}

static void kill_the_slot_two_laps_on(void)
{
    take_one();
    for (uint64_t left = 2 * ring->mask + 1; left > 0; left--) {
        put_one();
        take_one();
    }
    uint64_t ticket;
    CHECK(rp_ring_claim(ring, 1, (struct ring_terms){0}, &ticket) == 1);
    rp_ring_clear_head(ring);
    dawdle();
    CHECK(!publish(ticket, any_function, NULL));
}

/* As a submitter would that froze just after it published. */
static void look_at_the_gate_late(void)
{
    CHECK(rp_ring_resolve_doubt(ring, bench.first_ticket));
}

SCENARIO(ring, late_owner_knows_a_later_death_from_its_own, SMALL, WEAK | FENCED)
{
    open_ring(2, 0);
    bench.first_ticket = ring_tail_ticket(ring);
    put_one();
    RACE(kill_the_slot_two_laps_on, look_at_the_gate_late);
}

static void veto_then_take(void)
{
    set_bits(&bench.veto, 1);
    take_one();
}

static void take_unless_vetoed(void)
{
    static const word version;
    CHECK(take(&(struct veto){&bench.veto, 1, &version, 0}) != &bench.items[1]);
}

SCENARIO(ring, taker_that_sees_the_head_move_sees_the_veto, SMALL, WEAK)
{
    open_ring(2, 0);
    put_one();
    put_one();
    RACE(veto_then_take, take_unless_vetoed);
}

static void refresh(void)
{
    rp_ring_readmit(ring);
    bench.held++;
}

static void take_then_refresh(void)
{
    take_one();
    refresh();
}

SCENARIO(ring, epoch_base_stays_near_the_head, SMALL, WEAK)
{
    open_ring(2, 0);
    put_one();
    put_one();
    store_relaxed(&ring->epoch_base, load_relaxed(&ring->epoch_base) - EPOCH_LAG + 1);
    RACE(take_then_refresh, refresh);
}

SCENARIO(ring, idle_taker_finds_a_job_after_the_cursor_has_come_round, SMALL, ONE_CPU)
{
    open_ring(2, 0);
    struct head_cache cache = {0};
    struct ring_item taken;
    uint64_t rows[SIDE_ARRAYS * ROW_WORDS] = {0};
    for (int i = 0; i < 3; i++) {
        if (i == 2) { /* as if other takers had passed a whole turn of tickets */
            CHECK(cache.head.trusted);
            fetch_add(&ring->epoch_base, CURSOR_TICKET + 1);
        }
        put_one();
        CHECK(ring_take(ring, &cache, NULL, &taken, rows));
        note_taken(taken.arg, rows);
    }
    rp_ring_destroy(ring);
}

static void put_a_record(void)
{
    put((rp_job_fn)(uintptr_t)label_of(NULL, A_RECORD), true);
}

static enum pick note_seen(void *seen, const struct slot *slot, uint64_t ticket)
{
    (void)slot, (void)ticket;
    *(bool *)seen = true;
    return PICK_LEAVE;
}

static void find_the_record(void)
{
    bool is_seen = false;
    uint64_t end = ring_tail_ticket(ring);
    struct extraction search = {
        .end = end, .flags = A_RECORD, .abandons = true, .pick = note_seen, .arg = &is_seen};
    rp_ring_extract(ring, &search);
    bool was_abandoned = !gate_is_open(load_relaxed(&ring_slot(ring, end - 1)->gate), end - 1);
    CHECK(is_seen || was_abandoned || end == ring_head_ticket(ring));
}

SCENARIO(ring, record_is_not_taken_for_the_last_laps_plain_job, SMALL, WEAK)
{
    open_ring(2, 0);
    for (int i = 0; i < 2; i++) {
        put_one();
        take_one();
    }
    RACE(put_a_record, find_the_record);
}

static void close_ring(void)
{
    bench.closing = this_moment();
    ring_close(ring);
}

static void notice_the_close(void)
{
    unsigned how = pick(3);
    int result = how == 0   ? (ring_is_closed(ring) ? RP_ECLOSED : RP_OK)
                 : how == 1 ? rp_ring_admit(ring, (struct ring_terms){0})
                            : put(any_function, false);
    bench.held += how == 1 && result == RP_OK;
    CHECK(result == RP_OK || (result == RP_ECLOSED && has_happened(bench.closing)));
}

SCENARIO(ring, refusal_comes_after_the_close, SMALL, WEAK)
{
    open_ring(2, 0);
    RACE(close_ring, notice_the_close);
}

SCENARIO(ring, half_skipped_ticket_is_not_work, SMALL, ONE_CPU)
{
    open_ring(1, 1);
    uint64_t abandoned;
    CHECK(rp_ring_claim(ring, 1, (struct ring_terms){0}, &abandoned) == 1 && rp_ring_clear_head(ring) == 1);
    put_one();
    take_one();
    set_racing(true);
    unsigned skipper = spawn_freezable(put_one);
    await_rest();
    set_racing(false);
    CHECK(!ring_peek(ring) || !ring_is_empty(ring));
    thaw(skipper);
    join(skipper);
    rp_ring_destroy(ring);
}

/* As a worker does: once it has had the head to itself, it does not load that again. Items come in order. */
static void take_several_with_a_cache(void)
{
    struct head_cache cache = {0};
    const struct item *last = NULL;
    for (int i = 0; i < 4; i++) {
        struct ring_item taken;
        uint64_t rows[SIDE_ARRAYS * ROW_WORDS] = {0};
        if (!ring_take(ring, &cache, NULL, &taken, rows))
            continue;
        CHECK(!last || (const struct item *)taken.arg > last);
        last = note_taken(taken.arg, rows);
    }
}

static void put_while_there_is_room(void)
{
    struct claim_run run = {0};
    for (int i = 0; i < 3; i++)
        put_in_run(any_function, &run);
}

SCENARIO(ring, rows_stay_with_their_job_when_its_slot_is_reused, MEDIUM, WEAK | FENCED)
{
    open_ring(2, 0);
    bench.flags = A_ROW;
    put_one();
    put_one();
    RACE(put_while_there_is_room, take_several_with_a_cache, take_several_with_a_cache);
}

static enum pick pick_the_wanted(void *unused, const struct slot *slot, uint64_t ticket)
{
    (void)unused, (void)ticket;
    uint64_t rows[SIDE_ARRAYS * ROW_WORDS] = {0};
    void *item = (void *)(uintptr_t)load_relaxed(&slot->arg);
    if (item != bench.wanted)
        return PICK_LEAVE;
    ring_read_rows(ring, slot, A_ROW, rows);
    note_taken(item, rows);
    return PICK_EXTRACT;
}

static void extract_the_wanted(void)
{
    struct extraction extraction = {
        .end = ring_tail_ticket(ring), .flags = A_ROW, .abandons = true, .pick = pick_the_wanted};
    rp_ring_extract(ring, &extraction);
    SOMETIMES(extraction.extracted == 1);
    if (extraction.extracted)
        ring_give_back(ring, 1);
}

SCENARIO(ring, extraction_races_a_cached_head_and_a_submitter, MEDIUM, WEAK | FENCED)
{
    open_ring(4, 0);
    bench.flags = A_ROW;
    for (int i = 0; i < 4; i++)
        put_one();
    bench.wanted = &bench.items[1 + pick(3)];
    RACE(extract_the_wanted, take_several_with_a_cache, put_while_there_is_room);
}

/* The late ticket is the first, the second or the third of five. */
SCENARIO(ring, extraction_moves_jobs_over_an_abandoned_ticket, MEDIUM, WEAK | FENCED)
{
    open_ring(8, 0);
    bench.flags = A_ROW;
    for (unsigned i = 0, late = pick(3); i < 4; i++) {
        if (i == late) {
            CHECK(rp_ring_claim(ring, 1, (struct ring_terms){0}, &bench.first_ticket) == 1);
            rp_ring_decide(ring, bench.first_ticket);
        }
        put_one();
    }
    bench.wanted = &bench.items[2 + pick(2)];
    RACE(extract_the_wanted, take_or_clear, publish_late);
}

static void publish_the_first(void)
{
    bench.items[0].accepted = publish(bench.first_ticket, any_function, &bench.items[0]);
}

static void doubt_the_first(void)
{
    rp_ring_decide(ring, bench.first_ticket);
}

static void extract_the_wanted_for_sure(void)
{
    extract_the_wanted();
    CHECK(bench.wanted->taken);
}

/* A worker that waits for a job must find it, or it would be told of a deadlock that is not there. */
SCENARIO(ring, extraction_gets_past_a_ticket_that_another_thread_is_deciding, SMALL, WEAK | FENCED)
{
    open_ring(2, 0);
    bench.flags = A_ROW;
    bench.items[bench.item_count++].offered = this_moment();
    CHECK(rp_ring_claim(ring, 1, (struct ring_terms){0}, &bench.first_ticket) == 1);
    put_one();
    bench.wanted = &bench.items[1];
    RACE(extract_the_wanted_for_sure, doubt_the_first, publish_the_first);
}

static void pass_a_held_job_anyhow(void)
{
    rp_ring_readmit(ring);
    ring_give_back(ring, 1);
}

SCENARIO(ring, room_that_is_given_back_under_a_locked_head_stays_so, SMALL, WEAK)
{
    open_ring(2, 0);
    bench.flags = A_ROW;
    put_one();
    put_one();
    bench.wanted = &bench.items[1];
    RACE(extract_the_wanted, pass_a_held_job_anyhow);
}

/* Exactly 2^26 jobs with no ticket bring the tail back to where the submitter left it. The last of them fill
 * the ring. */
SCENARIO(ring, idle_submitter_is_not_fooled_by_a_wrap_of_the_count, SMALL, ONE_CPU)
{
    enum {
        CAPACITY = 16
    };
    struct claim_run run = {0};
    open_ring(CAPACITY, CAPACITY);
    while (!run.tail.trusted || run.next == run.end) {
        CHECK(put_in_run(any_function, &run) == RP_OK);
        take_one();
    }
    uint64_t passed = cursor_count(UINT64_MAX) + 1 - CAPACITY;
    fetch_add(&ring->tail, passed * CURSOR_COUNT_ONE);
    ring_give_back(ring, passed);
    for (int i = 0; i < CAPACITY; i++)
        CHECK(rp_ring_admit(ring, (struct ring_terms){0}) == RP_OK);
    CHECK(load_relaxed(&ring->tail) == run.tail.cursor);
    CHECK(put_in_run(any_function, &run) == RP_EFULL);
    rp_ring_destroy(ring);
}

SCENARIO(ring, job_is_published_whole_under_a_sanitizer, SMALL, WEAK)
{
    open_ring(2, 0);
    ring->unusual = true;
    bench.flags = A_ROW;
    RACE(put_several, take_several_with_a_cache);
}

static void take_and_see_it_noted(void)
{
    take_then_refresh();
    bench.first_ticket = load_relaxed(&ring->head_seen);
}

static void refresh_and_find_it_no_older(void)
{
    refresh();
    CHECK(!bench.first_ticket || ring->head_seen.bits == bench.first_ticket);
}

SCENARIO(ring, submitters_copy_of_the_head_never_goes_back, SMALL, WEAK)
{
    open_ring(2, 0);
    put_one();
    RACE(take_and_see_it_noted, refresh_and_find_it_no_older);
}

static void take_then_abandon_the_next_lap(void)
{
    uint64_t ticket;
    take_one();
    CHECK(rp_ring_claim(ring, 1, (struct ring_terms){0}, &ticket) == 1);
    rp_ring_decide(ring, ticket);
    CHECK(!publish(ticket, any_function, NULL));
}

static void take_then_reuse_the_slot(void)
{
    take_one();
    put_one();
}

SCENARIO(ring, taker_with_an_old_head_is_not_put_off_by_the_next_lap, SMALL, WEAK)
{
    open_ring(2, 0);
    put_one();
    put_one();
    RACE(pick(2) ? take_then_abandon_the_next_lap : take_then_reuse_the_slot, take_one);
}

static void take_then_shrink(void)
{
    take_one();
    ring_set_capacity(ring, 1);
}

static void get_in_and_out(void)
{
    CHECK(rp_ring_admit(ring, (struct ring_terms){0}) == RP_OK);
    ring_give_back(ring, 1);
}

SCENARIO(ring, lower_capacity_is_not_set_against_an_older_head, SMALL, WEAK)
{
    open_ring(2, 0);
    if (pick(2)) { /* The head that submitters last saw then leaves no room. */
        put_one();
        take_one();
    }
    put_one();
    RACE(take_then_shrink, pick(2) ? get_in_and_out : put_one);
}

static void shrink_then_put(void)
{
    ring_set_capacity(ring, 1);
    put_one();
}

static void find_no_room_beside_a_job(void)
{
    struct ring_level level = rp_ring_level(ring);
    CHECK(level.counted == 0 || level.free == 0);
}

SCENARIO(ring, level_does_not_set_a_job_against_an_older_capacity, SMALL, WEAK)
{
    open_ring(2, 0);
    RACE(shrink_then_put, find_no_room_beside_a_job);
}

/* As if enough jobs had gone through to use three quarters of a cursor's tickets. */
static void leap_ahead(void)
{
    for (int i = 0; i < 2; i++) {
        exchange(&ring->tail, cursor_advance(load_relaxed(&ring->tail), CURSOR_CLOSED / 8 * 3));
        exchange(&ring->head, cursor_advance(load_relaxed(&ring->head), CURSOR_CLOSED / 8 * 3));
        refresh();
    }
}

static void find_no_earlier_ticket(void)
{
    uint64_t ticket = pick(2) ? ring_head_ticket(ring) : ring_tail_ticket(ring);
    CHECK((int64_t)(ticket - bench.first_ticket) >= 0);
}

SCENARIO(ring, whole_ticket_never_goes_back, SMALL, WEAK)
{
    open_ring(2, 0);
    bench.first_ticket = ring_head_ticket(ring);
    RACE(leap_ahead, find_no_earlier_ticket);
}

SCENARIO(ring, taker_with_an_old_head_doubts_no_ticket_of_the_future, SMALL, WEAK)
{
    open_ring(2, 0);
    put_one();
    set_racing(true);
    unsigned leaper = spawn(leap_ahead);
    dawdle();
    rp_ring_clear_head(ring);
    join(leaper);
    for (uint64_t i = 0; i <= ring->mask; i++)
        CHECK(load_relaxed(&ring->slots[i].gate) >> GATE_SHIFT < ring_tail_ticket(ring));
    rp_ring_destroy(ring);
}
