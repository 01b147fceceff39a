/* Bodies of threads and jobs that several scenarios use. */
#include "scenarios/oracle.h"

void try_one(void)
{
    int result = try_submit(NULL);
    CHECK(result == RP_OK || result == RP_EFULL);
}

void submit_one(void)
{
    CHECK(submit(NULL) == RP_OK);
}

void submit_two(void)
{
    submit_one();
    submit_one();
}

void submit_unless_closed(void)
{
    int result = submit(NULL);
    CHECK(result == RP_OK || result == RP_ECLOSED);
}

int sleep_until_cancelled(rp_ctx *ctx, void *arg)
{
    (void)arg;
    return rp_ctx_sleep(ctx, RP_FOREVER);
}

int wait_for_the_other_takers(rp_ctx *ctx, void *arg)
{
    (void)ctx;
    (void)arg;
    tally_await(&oracle.started, oracle.takers);
    return 0;
}

int wait_at_gate(rp_ctx *ctx, void *arg)
{
    (void)ctx;
    (void)arg;
    tally_await(&oracle.gate, 1);
    return 0;
}

void open_gate(void)
{
    tally_add(&oracle.gate);
}

int take_a_step(rp_ctx *ctx, void *arg)
{
    (void)ctx;
    (void)arg;
    dawdle();
    return 0;
}

int fail_once(rp_ctx *ctx, void *arg)
{
    (void)arg;
    return rp_ctx_attempt(ctx) == 1 ? rp_ctx_fail(ctx, JOB_ERROR, "the first attempt") : 0;
}

static bool always(void *user, const rp_outcome *attempt)
{
    (void)user;
    (void)attempt;
    return true;
}

const rp_retry at_once = {.max_attempts = 2, .should_retry = always};
const rp_retry after_a_while = {.max_attempts = 2, .delay_ns = NS_PER_MS, .should_retry = always};
