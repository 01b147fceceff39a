/* Serial and merging keys. */
#include "fixture.h"

SUITE(keys);

#define MERGE(text) .key = (text), .key_mode = RP_KEY_MERGE

Test(keys, string_and_binary_keys_share_a_namespace_and_are_copied_whole)
{
    static char longest[RP_MAX_KEY_BYTES + 1];
    char key[] = "ab";
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(SUBMIT(.fn = count_job, MERGE(key)));
    key[1] = 'c';
    EXPECT_EQ(SUBMIT(.fn = count_job, .key_bytes = "abc", .key_len = 2, .key_mode = RP_KEY_MERGE),
              RP_EALREADY);
    static const char *const others[] = {"ab\0", "a\0b", "a\0c", "\0\0\0"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        EXPECT_OK(SUBMIT(.fn = count_job, .key_bytes = others[i], .key_len = 3, .key_mode = RP_KEY_MERGE));

    memset(longest, 'k', RP_MAX_KEY_BYTES);
    EXPECT_OK(SUBMIT(.fn = count_job, MERGE(longest)));
    EXPECT_EQ(SUBMIT(.fn = count_job, MERGE(longest)), RP_EALREADY);
    longest[RP_MAX_KEY_BYTES - 1] = 'x';
    EXPECT_OK(SUBMIT(.fn = count_job, MERGE(longest)));
}

static struct tally accepted;

static void merge_many(unsigned index)
{
    (void)index;
    for (unsigned i = 0; i < 250; i++) {
        int result = TRY_SUBMIT(.fn = count_job, MERGE("k"));
        if (result == RP_OK)
            tally_add(&accepted);
        else
            EXPECT_EQ(result, RP_EALREADY);
    }
}

Test(keys, a_thousand_merges_behind_a_running_job_give_two_runs_on_a_full_pool_too)
{
    for (size_t capacity = 1; capacity <= 1024; capacity *= 1024) {
        accepted = (struct tally){0};
        OPEN_POOL(.workers = 2, .capacity = capacity);
        EXPECT_OK(SUBMIT(PROBE(probe_holds, 0), MERGE("k")));
        AWAIT_START(0);
        race(4, merge_many);
        EXPECT_EQ(tally_count(&accepted), 1);
        EXPECT_EQ(tally_count(&ran), 1);
        gate_open(&probes[0].go);
        drain();
        EXPECT_EQ(tally_count(&ran), 2);
        EXPECT_EQ(stats().merged, 999);
        EXPECT_EQ(stats().rejected, 0);
    }
}

Test(keys, a_merge_leaves_the_first_jobs_arg_and_options)
{
    rp_group *group = new_group(NULL, 0);
    OPEN_POOL(.workers = 1);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .key = "k", .not_before = FAR));
    EXPECT_EQ(SUBMIT(PROBE(probe_succeeds, 1), MERGE("k"), .group = group), RP_EALREADY);
    EXPECT_OK(rp_group_wait(group, RP_NO_WAIT));
    EXPECT_TIMES_OUT(rp_pool_shutdown(pool, deadline));
    EXPECT_DISCARDED(0, RP_ECANCELED);
    EXPECT_EQ(tally_count(&probes[1].endings), 0);
}

Test(keys, nothing_merges_into_a_job_that_will_never_run)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), MERGE("first"), .token = token));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), MERGE("second")));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .key = "second", .token = token));
    rp_token_cancel(token);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 3), MERGE("first")));
    EXPECT_EQ(SUBMIT(.fn = count_job, MERGE("first")), RP_EALREADY);
    EXPECT_EQ(SUBMIT(.fn = count_job, MERGE("second")), RP_EALREADY);
    destroy_pool();
    EXPECT_SUCCEEDED(1);
    EXPECT_SUCCEEDED(3);
    EXPECT_EQ(tally_count(&ran), 2);
}

Test(keys, a_job_in_backoff_has_started_and_still_holds_its_key)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.caller_driven = true, .retry = RETRY(.max_attempts = 2, .delay_ns = FAR_NS));
    EXPECT_OK(SUBMIT(PROBE(probe_fails, 0), MERGE("k"), .idempotent = true, .token = token));
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), 1);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), MERGE("k")));
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), RP_ETIMEDOUT);
    rp_token_cancel(token);
    destroy_pool();
    EXPECT_SUCCEEDED(1);
}

/* The slot frees at ever later stages of their wait, and no second one does. */
Test(keys, merges_that_wait_for_room_become_one_job)
{
    rp_job job = {.fn = count_job, MERGE("k")};
    for (int64_t stage_ns = 10000; stage_ns < 4 * NS_PER_MS; stage_ns *= 2) {
        struct call *merges[3];
        int results = 0;
        OPEN_POOL(.caller_driven = true, .capacity = 1);
        EXPECT_OK(submit_plain(NULL));
        for (size_t i = 0; i < COUNT_OF(merges); i++)
            merges[i] = call_start(submit_job, &job);
        sleep_until_ns(now_ns() + stage_ns);
        EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), 1);
        for (size_t i = 0; i < COUNT_OF(merges); i++)
            results += call_join(merges[i]);
        EXPECT_EQ(results, RP_OK + 2 * RP_EALREADY);
    }
}

static atomic_uint requested;
static unsigned refreshed;

static int refresh(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    refreshed = atomic_load(&requested);
    return 0;
}

static void request_refreshes(unsigned index)
{
    (void)index;
    for (unsigned i = 0; i < 50; i++) {
        atomic_fetch_add(&requested, 1);
        int result = SUBMIT(.fn = refresh, MERGE("k"));
        EXPECT(result == RP_OK || result == RP_EALREADY);
    }
}

Test(keys, merging_never_loses_the_last_request)
{
    OPEN_POOL(.workers = 2);
    for (unsigned round = 0; round < 30; round++) {
        race(2, request_refreshes);
        drain();
        EXPECT_EQ(refreshed, atomic_load(&requested));
    }
}

Test(keys, a_stuck_key_holds_one_worker_and_delays_no_other_key)
{
    OPEN_POOL(.workers = 2);
    EXPECT_OK(SUBMIT(PROBE(probe_holds, 0), .key = "stuck"));
    for (unsigned i = 0; i < 10; i++)
        EXPECT_OK(SUBMIT(.fn = in_order_job, .arg = AS_ARG(1001 + i), .key = "stuck"));
    for (unsigned i = 0; i < 1000; i++)
        EXPECT_OK(SUBMIT(.fn = count_job, .key_bytes = &i, .key_len = sizeof i));
    tally_await(&ran, 1001);
    AWAIT(stats().active == 1);
    EXPECT_EQ(stats().queued, 10);
    gate_open(&probes[0].go);
    tally_await(&ran, 1011);
}

Test(keys, submission_order_outranks_delays)
{
    OPEN_POOL(.workers = 2);
    rp_deadline first = BRIEFLY, third = rp_in_ms(4);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .key = "k", .not_before = first));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .key = "k"));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .key = "k", .not_before = third));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 3), .key = "k", .not_before = first));
    drain();
    for (unsigned i = 0; i < 4; i++)
        EXPECT_EQ(probes[i].position, i + 1);
    EXPECT_GE(probes[0].started_ns, first.ns);
    EXPECT_GE(probes[2].started_ns, third.ns);
}

Test(keys, a_cancelled_delayed_job_passes_its_key_on)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.workers = 2);
    for (unsigned i = 0; i < 4; i++)
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, i), .key = "k", .token = i % 2 ? NULL : token,
                         .not_before = i % 2 ? RP_FOREVER : FAR));
    rp_token_cancel(token);
    drain();
    EXPECT_DISCARDED(0, RP_ECANCELED);
    EXPECT_DISCARDED(2, RP_ECANCELED);
    EXPECT_EQ(probes[1].position, 1);
    EXPECT_EQ(probes[3].position, 2);
}

Test(keys, a_cancelled_delayed_job_gives_up_its_slot_behind_a_stuck_key)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.workers = 1, .capacity = 1);
    EXPECT_OK(SUBMIT(PROBE(probe_holds, 0), .key = "k"));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .key = "k", .token = token, .not_before = FAR));
    rp_token_cancel(token);
    EXPECT_OK(SUBMIT_BY(PATIENTLY, PROBE(probe_succeeds, 2), .key = "k"));
    gate_open(&probes[0].go);
    EXPECT_DISCARDED(1, RP_ECANCELED);
    EXPECT_SUCCEEDED(2);
}

enum {
    SUBMITTERS = 4,
    KEYS = 5,
    TURNS = 100
};

/* Only the key guards an account, so ThreadSanitizer checks its hand-over too. */
static struct account {
    const struct entry *holder;
    unsigned next[SUBMITTERS];
} accounts[KEYS];

static struct entry {
    struct account *account;
    unsigned submitter, turn;
} entries[SUBMITTERS][KEYS * TURNS];

static int post(rp_ctx *ctx, void *arg)
{
    const struct entry *entry = arg;
    EXPECT(entry->account->holder == (rp_ctx_attempt(ctx) == 1 ? NULL : entry));
    EXPECT_EQ(entry->account->next[entry->submitter], entry->turn);
    entry->account->holder = entry;
    return rp_ctx_attempt(ctx) <= entry->turn % 3 ? JOB_ERROR : 0;
}

static void posted(void *arg, const rp_outcome *outcome)
{
    const struct entry *entry = arg;
    EXPECT(entry->account->holder == entry && outcome->end == RP_END_SUCCEEDED);
    entry->account->holder = NULL;
    entry->account->next[entry->submitter]++;
}

static void post_entries(unsigned submitter)
{
    for (unsigned i = 0; i < KEYS * TURNS; i++) {
        unsigned key = i % KEYS;
        entries[submitter][i] = (struct entry){&accounts[key], submitter, i / KEYS};
        EXPECT_OK(SUBMIT(.fn = post, .arg = &entries[submitter][i], .done = posted, .idempotent = true,
                         .key_bytes = &key, .key_len = sizeof key,
                         .retry = RETRY(.max_attempts = 3, .delay_ns = i % 16 ? 0 : 1000)));
    }
}

Test(keys, serial_order_holds_across_retries_and_done_callbacks)
{
    OPEN_POOL(.workers = 4, .capacity = 64);
    race(SUBMITTERS, post_entries);
    drain();
    for (unsigned i = 0; i < KEYS * SUBMITTERS; i++)
        EXPECT_EQ(accounts[i % KEYS].next[i / KEYS], TURNS);
}
