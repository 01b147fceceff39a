/* The exact bound, for every kind of job and every way to count. */
#include "fixture.h"

SUITE(bound);

enum {
    RACERS = 4,
    WORKERS = 2
};

enum kind {
    PLAIN,
    BATCH,
    RECORD,
    NAMED,
    ONE_KEY,
    OWN_KEY,
    DELAYED,
    MIXED
};

static enum kind racing_kind;
static unsigned tries;
static struct tally tickets, accepted;

static int try_one(enum kind kind, unsigned ticket)
{
    switch (kind) {
    case PLAIN:
        return rp_try_submit(pool, count_job, NULL);
    case BATCH:
        return rp_submit_batch(pool, count_job, (void *[]){NULL}, 1, RP_NO_WAIT, NULL);
    case RECORD:
        return TRY_SUBMIT(.fn = count_job, .expires = FAR);
    case NAMED:
        return TRY_SUBMIT(.name = "named");
    case ONE_KEY:
        return TRY_SUBMIT(.fn = count_job, .key = "shared");
    case OWN_KEY:
        return TRY_SUBMIT(.fn = count_job, .key_bytes = &ticket, .key_len = sizeof ticket,
                          .key_mode = RP_KEY_MERGE);
    default:
        return TRY_SUBMIT(.fn = count_job, .not_before = FAR);
    }
}

static void take_tries(unsigned index)
{
    (void)index;
    for (unsigned ticket; (ticket = tally_add(&tickets)) <= tries;) {
        int result = try_one(racing_kind == MIXED ? (enum kind)(ticket % MIXED) : racing_kind, ticket);
        if (result == RP_OK)
            tally_add(&accepted);
        else
            EXPECT_EQ(result, RP_EFULL);
    }
}

/* With as many tries as there is room none may be refused, and with more none may get in besides. */
static void expect_room(unsigned room, enum kind kind)
{
    racing_kind = kind;
    for (unsigned surplus = 0; surplus <= 50; surplus += 50) {
        uint64_t rejected = stats().rejected;
        tickets = accepted = (struct tally){0};
        tries = room + surplus;
        race(RACERS, take_tries);
        EXPECT_EQ(tally_count(&accepted), room);
        EXPECT_EQ(stats().queued, room);
        EXPECT_EQ(stats().rejected - rejected, surplus);
        EXPECT_EQ(rp_pool_discard(pool, SIZE_MAX), room);
    }
}

static void race_for_room(enum kind kind)
{
    static const unsigned rooms[] = {1, 2, 3, 7, 64, 1000, 1024, 1025};
    for (size_t i = 0; i < 2 * COUNT_OF(rooms); i++) {
        bool counts_running = i % 2;
        unsigned room = rooms[i / 2];
        OPEN_POOL(.workers = WORKERS, .capacity = room + (counts_running ? WORKERS : 0),
                  .capacity_counts_running = counts_running);
        EXPECT_OK(REGISTER("named", .fn = count_job));
        hold_workers(WORKERS);
        expect_room(room, kind);
        drain();
        EXPECT_EQ(tally_count(&ran), 0);
    }
}

Test(bound, is_exact_for_racing_plain_jobs)
{
    race_for_room(PLAIN);
}

Test(bound, is_exact_for_racing_jobs_on_one_key)
{
    race_for_room(ONE_KEY);
}

Test(bound, is_exact_for_racing_delayed_jobs)
{
    race_for_room(DELAYED);
}

Test(bound, is_exact_for_racing_jobs_of_mixed_kinds)
{
    race_for_room(MIXED);
}

Test(bound, is_exact_for_each_kind_on_a_caller_driven_pool)
{
    OPEN_POOL(.caller_driven = true, .capacity = 300);
    EXPECT_OK(REGISTER("named", .fn = count_job));
    for (enum kind kind = PLAIN; kind <= MIXED; kind++)
        expect_room(300, kind);
}

static void submit_batches(unsigned index)
{
    void *args[90] = {0};
    int result;
    do {
        size_t count;
        result =
            rp_submit_batch(pool, count_job, args, COUNT_OF(args) - (size_t)index * 29, RP_NO_WAIT, &count);
        while (count-- > 0)
            tally_add(&accepted);
    } while (result == RP_OK);
    EXPECT_EQ(result, RP_EFULL);
}

Test(bound, is_exact_for_racing_batches)
{
    OPEN_POOL(.workers = WORKERS, .capacity = 777);
    for (unsigned round = 1; round <= 10; round++) {
        hold_workers(WORKERS);
        race(RACERS, submit_batches);
        EXPECT_EQ(tally_count(&accepted), round * 777);
        drain();
        EXPECT_EQ(tally_count(&ran), round * 777);
    }
}

Test(bound, counts_a_job_in_backoff)
{
    OPEN_POOL(.workers = 1, .capacity = 3);
    EXPECT_OK(
        SUBMIT(.fn = fail_job, .idempotent = true, .retry = RETRY(.max_attempts = 2, .delay_ns = FAR_NS)));
    hold_workers(1);
    EXPECT_OK(rp_try_submit(pool, count_job, NULL));
    EXPECT_OK(rp_try_submit(pool, count_job, NULL));
    EXPECT_EQ(rp_try_submit(pool, count_job, NULL), RP_EFULL);
    EXPECT_EQ(stats().queued, 3);
    rp_pool_cancel(pool);
}

Test(bound, a_retry_re_enters_a_full_pool)
{
    OPEN_POOL(.workers = 1, .capacity = 1, .retry = RETRY(.max_attempts = 3));
    EXPECT_OK(SUBMIT(PROBE(probe_holds_and_fails, 0), .idempotent = true));
    AWAIT_START(0);
    EXPECT_OK(TRY_SUBMIT(PROBE(probe_succeeds, 1), .not_before = FAR));
    gate_open(&probes[0].go);
    EXPECT_ENDING(0, RP_END_FAILED, JOB_ERROR, 3);
    EXPECT_EQ(rp_try_submit(pool, count_job, NULL), RP_EFULL);
    EXPECT_EQ(rp_pool_discard(pool, 1), 1);
    EXPECT_OK(rp_try_submit(pool, count_job, NULL));
}

Test(bound, counting_running_jobs_frees_a_slot_only_when_a_job_ends)
{
    OPEN_POOL(.workers = 4, .capacity = 2, .capacity_counts_running = true);
    hold_workers(2);
    EXPECT_EQ(rp_try_submit(pool, count_job, NULL), RP_EFULL);
    EXPECT_TIMES_OUT(SUBMIT_BY(deadline, .fn = count_job));
    struct call *blocked = call_start_blocked(submit_plain, NULL);
    release_workers();
    EXPECT_OK(call_join(blocked));
    tally_await(&ran, 1);
}

static void submit_holder(unsigned index)
{
    int result =
        index % 2 ? rp_try_submit(pool, probe_holds, &probes[index]) : TRY_SUBMIT(PROBE(probe_holds, index));
    if (result == RP_OK)
        tally_add(&accepted);
    else
        EXPECT_EQ(result, RP_EFULL);
}

Test(bound, handoff_accepts_exactly_one_job_per_worker)
{
    for (unsigned workers = 1; workers <= COUNT_OF(probes); workers++) {
        OPEN_POOL(.workers = workers, .handoff = true);
        EXPECT_EQ(stats().capacity, workers);
        accepted = (struct tally){0};
        race(COUNT_OF(probes), submit_holder);
        EXPECT_EQ(tally_count(&accepted), workers);
        tally_await(&ran, workers);
        for (size_t i = 0; i < COUNT_OF(probes); i++)
            gate_open(&probes[i].go);
    }
}

Test(bound, handoff_counts_jobs_that_wait_for_a_key_or_a_delay)
{
    OPEN_POOL(.workers = 3, .handoff = true);
    EXPECT_OK(TRY_SUBMIT(PROBE(probe_sleeps, 0), .key = "k"));
    EXPECT_OK(TRY_SUBMIT(.fn = count_job, .key = "k"));
    EXPECT_OK(TRY_SUBMIT(.fn = count_job, .not_before = FAR));
    EXPECT_EQ(rp_try_submit(pool, count_job, NULL), RP_EFULL);
    struct call *blocked = call_start_blocked(submit_plain, NULL);
    rp_pool_cancel(pool);
    EXPECT_EQ(call_join(blocked), RP_ECLOSED);
}

static void submit_within_bound(unsigned index)
{
    for (unsigned i = 0; i < 100; i++) {
        EXPECT_OK(index % 2 ? submit_plain(NULL) : SUBMIT(.fn = count_job));
        unsigned at_least_accepted = tally_add(&accepted);
        EXPECT_GE(tally_count(&ran) + WORKERS, at_least_accepted);
    }
}

Test(bound, handoff_never_buffers_under_load)
{
    OPEN_POOL(.workers = WORKERS, .handoff = true);
    race(RACERS, submit_within_bound);
    drain();
    EXPECT_EQ(tally_count(&ran), RACERS * 100);
}
