/* Jobs, parts and callbacks that submit at random into a full family. Any that would hang must be refused. */
#include "scenes.h"

SUITE(tangle);

enum {
    ROUNDS = 12,
    SUBMITS = 150, /* in each round */
    MEMBERS = 3
};

static rp_pool *family[MEMBERS];
static rp_group *ordered[MEMBERS];
static struct tally draws, tries, accepted, ended;

/* The numbers are the same in each run, but which thread draws each is not. */
static unsigned draw(unsigned below)
{
    uint64_t mixed = tally_add(&draws) * UINT64_C(0x9e3779b97f4a7c15);
    return (unsigned)((mixed ^ mixed >> 31) * UINT64_C(0xbf58476d1ce4e5b9) >> 33) % below;
}

static void submit_at_random(void);

static int submit_in_a_part(rp_ctx *ctx, void *unused)
{
    (void)ctx, (void)unused;
    submit_at_random();
    return 0;
}

static int submit_in_a_job(rp_ctx *ctx, void *unused)
{
    if (draw(4) == 0)
        rp_join(ctx, submit_in_a_part, unused, submit_in_a_part, unused);
    if (draw(8) == 0)
        rp_pool_run(pool, 1, RP_NO_WAIT);
    submit_at_random();
    return draw(8) ? 0 : JOB_ERROR;
}

static void submit_in_a_callback(void *unused, const rp_outcome *outcome)
{
    (void)unused;
    if (outcome->end == RP_END_DISCARDED || draw(2))
        submit_at_random();
    tally_add(&ended);
}

static void submit_at_random(void)
{
    if (tally_add(&tries) > SUBMITS)
        return;
    unsigned member = draw(MEMBERS), kind = draw(5);
    rp_job job = {.fn = submit_in_a_job,
                  .done = submit_in_a_callback,
                  .key = kind == 0   ? "a"
                         : kind == 1 ? "b"
                                     : NULL,
                  .group = kind == 2 ? ordered[member] : NULL,
                  .not_before = draw(8) ? RP_FOREVER : rp_in_ns(50000),
                  .idempotent = true,
                  .retry = RETRY(.max_attempts = 2, .delay_ns = draw(2) * INT64_C(50000))};
    if (draw(8) == 0)
        EXPECT_OK(rp_token_create(&job.token, NULL, RP_FOREVER));
    int result = rp_submit_job(family[member], &job, RP_FOREVER);
    result == RP_OK ? (void)tally_add(&accepted) : EXPECT_EQ(result, RP_EDEADLK);
    rp_token_cancel(job.token);
    rp_token_release(job.token);
}

static rp_config draw_config(unsigned workers)
{
    unsigned counting = draw(4);
    return (rp_config){.workers = workers,
                       .capacity = 1 + draw(4),
                       .capacity_counts_running = counting == 0,
                       .unordered = counting == 1,
                       .key_limit = draw(3),
                       .key_capacity = draw(3)};
}

static void tangle_a_family(void)
{
    rp_config config = draw_config(1 + draw(4));
    config.max_workers = draw(3) ? 0 : config.workers + 1;
    open_pool(config);
    bool has_children = draw(3);
    for (unsigned i = 0; i < MEMBERS; i++) {
        family[i] = i > 0 && has_children ? new_child(draw_config(draw(3))) : pool;
        EXPECT_OK(rp_group_create(&ordered[i], NULL, RP_ORDERED));
    }
    tries = accepted = ended = (struct tally){0};
    while (tally_count(&tries) < SUBMITS)
        submit_at_random();
    drain();
    EXPECT_EQ(tally_count(&ended), tally_count(&accepted));
    for (unsigned i = 0; i < MEMBERS; i++)
        rp_group_release(ordered[i]);
}

Test(tangle, every_job_that_is_accepted_ends)
{
    for (unsigned round = 0; round < ROUNDS; round++)
        tangle_a_family();
}
