/* Arguments that the pool copies. */
#include "scenes.h"

#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

SUITE(arguments);

static unsigned char original[RP_MAX_ARG_BYTES + 1];

/* It differs from size to size and from byte to byte. */
static unsigned char pattern(size_t size, size_t place)
{
    return (unsigned char)(size * 31 + place * 7);
}

static const size_t sizes[] = {1, 7, 8, 16, 17, 63, 64, 65, 200, 1000, RP_MAX_ARG_BYTES};

/* It overwrites the copy, which shows under AddressSanitizer if that is too short. */
static int check_pattern(rp_ctx *ctx, void *arg)
{
    unsigned char *copy = arg;
    size_t size = sizes[tally_count(&ran) % COUNT_OF(sizes)];
    EXPECT_EQ((uintptr_t)copy % _Alignof(max_align_t), 0);
    for (size_t i = 0; i < size; i++)
        EXPECT_EQ(copy[i], pattern(size, i));
    memset(copy, 0xff, size);
    return count_job(ctx, NULL);
}

static void submit_every_size(rp_job job)
{
    hold_workers(1);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        for (size_t place = 0; place < sizes[i]; place++)
            original[1 + place] = pattern(sizes[i], place);
        job.arg = original + 1;
        job.arg_size = sizes[i];
        EXPECT_OK(submit_job(&job));
    }
    memset(original, 0, sizeof original);
    drain();
    EXPECT_EQ(memchr(original, 0xff, sizeof original), NULL);
}

Test(arguments, are_copied_at_the_submit_whole_and_aligned_beside_any_other_option)
{
    static const char long_key[RP_MAX_KEY_BYTES];
    OPEN_POOL(.workers = 1);
    EXPECT_OK(REGISTER("named", .fn = check_pattern));
    submit_every_size((rp_job){.fn = check_pattern});
    submit_every_size((rp_job){.name = "named", .key = "odd"});
    submit_every_size((rp_job){.fn = check_pattern, .key_bytes = long_key, .key_len = sizeof long_key});
    submit_every_size((rp_job){.fn = check_pattern,
                               .key = "k",
                               .not_before = BRIEFLY,
                               .expires = FAR,
                               .timeout_ns = FAR_NS,
                               .token = new_token(NULL, FAR),
                               .group = new_group(NULL, 0),
                               .idempotent = true,
                               .retry = RETRY(.max_attempts = 2)});
    EXPECT_EQ(tally_count(&ran), 4 * COUNT_OF(sizes));
}

enum {
    MOST_IN_ROWS = 64 /* bytes; no more than these travel beside the ring */
};

static struct tally intact[1 + MOST_IN_ROWS];

/* The first byte is the size. */
static void count_if_intact(void *arg, const rp_outcome *outcome)
{
    const unsigned char *copy = arg;
    (void)outcome;
    EXPECT_IN(copy[0], 1, MOST_IN_ROWS);
    for (size_t i = 1; i < copy[0]; i++)
        EXPECT_EQ(copy[i], pattern(copy[0], i));
    tally_add(&intact[copy[0]]);
}

static void submit_ending_at(unsigned char *end, rp_job job)
{
    for (job.arg_size = 1; job.arg_size <= MOST_IN_ROWS; job.arg_size++) {
        unsigned char *bytes = job.arg = end - job.arg_size;
        for (size_t i = 0; i < job.arg_size; i++)
            bytes[i] = i == 0 ? (unsigned char)job.arg_size : pattern(job.arg_size, i);
        EXPECT_OK(submit_job(&job));
    }
}

/* The cancelled jobs are taken out of the ring, and the others are moved up over their slots. */
Test(arguments, every_small_size_arrives_intact_and_is_not_read_past_its_end)
{
    size_t page = (size_t)getpagesize();
    unsigned char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
    for (unsigned round = 1; round <= 2; round++) {
        rp_token *token = new_token(NULL, RP_FOREVER);
        const rp_job ways[] = {
            {.fn = count_job, .done = count_if_intact},
            {.fn = count_job, .done = count_if_intact, .timeout_ns = FAR_NS},
            {.fn = count_job, .done = count_if_intact, .key = "k"},
            {.fn = count_job, .done = count_if_intact, .token = token},
        };
        OPEN_POOL(.workers = 1, .timing = round == 2);
        hold_workers(1);
        for (size_t i = 0; i < COUNT_OF(ways); i++)
            submit_ending_at(pages + page, ways[i]);
        rp_token_cancel(token);
        tally_await(&reports, MOST_IN_ROWS);
        drain();
        for (size_t size = 1; size <= MOST_IN_ROWS; size++)
            EXPECT_EQ(tally_count(&intact[size]), round * COUNT_OF(ways));
    }
    EXPECT_OK(munmap(pages, 2 * page));
}

/* Everything that is given the argument appends a letter to it. */
struct log {
    void *copy; /* where the first of them found it */
    char letters[16];
};

static char last_log[16];

static void append(void *arg, char letter)
{
    struct log *log = arg;
    EXPECT(!log->copy || log->copy == arg);
    log->copy = arg;
    log->letters[strlen(log->letters)] = letter;
    memcpy(last_log, log->letters, sizeof last_log);
}

static int log_attempt(rp_ctx *ctx, void *arg)
{
    append(arg, 'a');
    if (rp_ctx_attempt(ctx) == 1)
        rp_ctx_panic(ctx, "first");
    return JOB_ERROR;
}

static bool log_question(void *user, const rp_outcome *attempt)
{
    (void)user;
    if (attempt->attempts == 1)
        append(attempt->arg, 'q');
    return true;
}

static void log_event(void *user, const rp_event *event)
{
    (void)user;
    append(event->arg, "SRE"[event->kind]);
}

static void log_report(void *user, const rp_outcome *outcome)
{
    (void)user;
    append(outcome->arg, 'r');
}

static void log_done(void *arg, const rp_outcome *outcome)
{
    EXPECT(outcome->arg == arg);
    append(arg, 'd');
}

static void submit_log(rp_deadline not_before)
{
    struct log log = {0};
    rp_retry retry = {.max_attempts = 2, .delay_ns = 1000, .should_retry = log_question};
    OPEN_POOL(.caller_driven = true, .observer = log_event, .report = log_report, .retry = &retry);
    EXPECT_OK(SUBMIT(.fn = log_attempt, .done = log_done, .arg = &log, .arg_size = sizeof log,
                     .idempotent = true, .not_before = not_before));
}

Test(arguments, every_attempt_callback_outcome_and_event_gets_the_one_copy)
{
    submit_log(RP_FOREVER);
    destroy_pool();
    EXPECT_STR(last_log, "SaqRSaErd");
}

Test(arguments, so_do_the_callbacks_of_a_job_that_is_discarded)
{
    submit_log(FAR);
    EXPECT_EQ(rp_pool_discard(pool, 1), 1);
    EXPECT_STR(last_log, "Erd");
}

static int trace_copy(rp_ctx *ctx, void *letter)
{
    return trace_job(ctx, AS_ARG(*(unsigned char *)letter));
}

Test(arguments, a_merge_leaves_the_first_jobs_copy)
{
    rp_job job = {.fn = trace_copy, .arg = "1", .arg_size = 1, .key = "k", .key_mode = RP_KEY_MERGE};
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(submit_job(&job));
    job.arg = "2";
    EXPECT_EQ(submit_job(&job), RP_EALREADY);
    destroy_pool();
    EXPECT_STR(trace(), "1");
}

static void submit_from_the_copy(void *arg, const rp_outcome *outcome)
{
    char *letter = arg, own = *letter;
    (void)outcome;
    if (own == 'e')
        return;
    ++*letter;
    EXPECT_OK(SUBMIT(.fn = trace_copy, .done = submit_from_the_copy, .arg = letter, .arg_size = 1));
    EXPECT_OK(SUBMIT(.fn = count_job, .arg = "x", .arg_size = 1));
    EXPECT_EQ(*letter, own + 1);
}

Test(arguments, the_copy_outlasts_what_its_last_callback_submits)
{
    OPEN_POOL(.workers = 2);
    EXPECT_OK(SUBMIT(.fn = trace_copy, .done = submit_from_the_copy, .arg = "a", .arg_size = 1));
    drain();
    EXPECT_STR(trace(), "abcde");
}

Test(arguments, a_null_or_oversized_one_is_invalid_even_for_a_closed_pool)
{
    OPEN_POOL(.workers = 1);
    for (unsigned closed = 0; closed < 2; closed++) {
        EXPECT_EQ(SUBMIT(.fn = count_job, .arg_size = 1), RP_EINVAL);
        EXPECT_EQ(SUBMIT(.fn = count_job, .arg = original, .arg_size = RP_MAX_ARG_BYTES + 1), RP_EINVAL);
        EXPECT_EQ(SUBMIT(.fn = count_job, .arg = original, .arg_size = SIZE_MAX), RP_EINVAL);
        rp_pool_close(pool);
    }
    EXPECT_EQ(SUBMIT(.fn = count_job, .arg = original, .arg_size = RP_MAX_ARG_BYTES), RP_ECLOSED);
    EXPECT_EQ(stats().submitted, 0);
}
