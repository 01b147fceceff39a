/*
 * Everything at once, on random schedules. Each run draws a pool, and a few calls from a random subset of all
 * that there are. Runs are short, since a later call would often make up for a wake that was lost.
 */
#include "scenarios/oracle.h"
#include "sys/thread.h"

enum {
    ENOUGH_BEATS = 12 /* attempts of any job, after which periodic ones fail */
};

static struct props {
    rp_token *token;
    rp_group *group;
    uint32_t calls; /* a bit for each that this run may make */
    bool has_child;
} props;

static bool one_in(unsigned count)
{
    return vary(count) == 1;
}

static struct oracle *any_pool(void)
{
    return props.has_child && vary(2) ? &children[0] : &oracle;
}

static void submit_any_job(rp_deadline deadline, bool is_nested);

static int step_through(rp_ctx *ctx, void *arg, size_t begin, size_t end)
{
    (void)begin, (void)end;
    return take_a_step(ctx, arg);
}

static int do_anything(rp_ctx *ctx, void *arg)
{
    switch (vary(8)) {
    case 0:
        return rp_join(ctx, take_a_step, arg, one_in(2) ? do_anything : take_a_step, arg);
    case 1:
        return rp_parallel_for(rp_ctx_pool(ctx), 3, 1, step_through, arg);
    case 2:
        submit_any_job(RP_FOREVER, true);
        return 0;
    case 3:
        rp_ctx_note(ctx, "a note");
        return rp_ctx_sleep(ctx, rp_in_ms(1 + vary(12)));
    default:
        return vary(2) ? fail_once(ctx, arg) : 0;
    }
}

static int beat(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    return oracle.started.count >= ENOUGH_BEATS || vary(2) ? JOB_ERROR : 0;
}

static void submit_any_job(rp_deadline deadline, bool is_nested)
{
    static const rp_retry *const retries[] = {NULL, NULL, &at_once, &after_a_while};
    rp_job job = {.fn = is_nested ? fail_once : do_anything, .retry = retries[vary(4)]};
    struct oracle *to = any_pool();
    job.name = to == &oracle && one_in(4) ? "name" : NULL;
    job.token = one_in(3) ? props.token : NULL;
    job.not_before = one_in(4) ? rp_in_ms(1 + vary(3)) : RP_FOREVER;
    job.expires = one_in(6) ? rp_in_ms(1 + vary(12)) : RP_FOREVER;
    job.start_by = one_in(6) ? rp_in_ms(1 + vary(12)) : RP_FOREVER;
    job.timeout_ns = one_in(8) ? NS_PER_MS : 0;
    job.group = one_in(3) ? props.group : NULL;
    unsigned kind = vary(6);
    if (kind < 2) {
        job.key = kind ? "one" : "two";
        job.key_mode = (rp_key_mode)vary(3);
    } else if (kind == 2 && to == &oracle) {
        job.group = oracle.ordered_group;
    } else if (kind == 3) {
        job.fn = beat;
        job.every_ns = NS_PER_MS;
    }
    submit_job_to(to, job, deadline);
}

static void offer_a_job(void)
{
    submit_any_job(vary(3) ? RP_FOREVER : vary(2) ? RP_NO_WAIT : rp_in_ms(1 + vary(20)), false);
}

static void offer_a_plain_job(void)
{
    submit_to(any_pool(), vary(2) ? do_anything : NULL);
}

static void offer_a_batch(void)
{
    submit_batch(2, vary(2) ? RP_FOREVER : RP_NO_WAIT);
}

static void cancel_some(void)
{
    if (vary(2))
        rp_token_cancel(props.token);
    else
        rp_group_cancel(vary(2) ? props.group : oracle.ordered_group);
}

static void discard_one(void)
{
    discard_from(any_pool(), 1);
}

static void wait_for_some(void)
{
    CHECK((vary(2) ? rp_pool_wait(any_pool()->pool, RP_FOREVER) : rp_group_wait(props.group, RP_FOREVER)) ==
          RP_OK);
}

static void pause_briefly(void)
{
    rp_pool *pool = any_pool()->pool;
    rp_pool_pause(pool, vary(2) ? RP_FOREVER : RP_NO_WAIT);
    rp_pool_resume(pool);
}

static void set_a_rate(void)
{
    CHECK(rp_pool_set_rate(any_pool()->pool, vary(2) * 1000.0, vary(3)) == RP_OK);
}

static void resize(void)
{
    struct oracle *books = any_pool();
    books->limit = 0;
    rp_pool_resize(books->pool, 1 + vary(2));
}

static void help(void)
{
    rp_pool_run(oracle.pool, 1 + (int)vary(2), vary(2) ? RP_NO_WAIT : rp_in_ms(1));
}

static void call_a_loop(void)
{
    rp_parallel_for(any_pool()->pool, 3, 1, step_through, NULL);
}

static void look_inside(void)
{
    rp_pool *pool = any_pool()->pool;
    rp_running running[2];
    rp_stats stats;
    size_t count = rp_pool_running(pool, running, 2);
    for (size_t i = 0; i < MIN(count, 2); i++)
        CHECK(running[i].fn && running[i].attempt > 0 && running[i].name[0] % 'n' == 0 &&
              running[i].note[0] % 'a' == 0);
    rp_pool_stats(pool, &stats);
    CHECK(stats.completed <= stats.submitted && stats.completed == stats.succeeded + stats.failed);
}

static void unregister(void)
{
    rp_unregister(oracle.pool, "name", vary(2) ? RP_FOREVER : RP_NO_WAIT);
}

static void make_a_passing_child(void)
{
    rp_pool *pool;
    if (rp_pool_create(&pool, &(rp_config){.parent = oracle.pool, .capacity = 1}) != RP_OK)
        return;
    if (vary(2))
        rp_submit(pool, take_a_step, NULL);
    rp_pool_destroy(pool);
}

static void end_a_pool(void)
{
    rp_pool *pool = any_pool()->pool;
    unsigned how = vary(4);
    if (how < 2)
        (how ? rp_pool_close : rp_pool_cancel)(pool);
    else
        (how == 2 ? rp_pool_shutdown : rp_pool_stop)(pool, vary(3) ? RP_FOREVER : rp_in_ms(1));
}

static void let_time_pass(void)
{
    rp_sys_nap((1 + vary(12)) * NS_PER_MS);
}

static void make_some_calls(void)
{
    static void (*const calls[])(void) = {
        offer_a_job,   offer_a_plain_job,    offer_a_batch, cancel_some,  discard_one, wait_for_some,
        pause_briefly, set_a_rate,           resize,        help,         call_a_loop, look_inside,
        unregister,    make_a_passing_child, end_a_pool,    let_time_pass};
    for (unsigned left = 1 + vary(4); left > 0; left--) {
        unsigned call = vary(sizeof calls / sizeof calls[0]);
        calls[props.calls & 1U << call ? call : one_in(3)]();
    }
}

static void note_stuck(void *user, const rp_running *job)
{
    (void)user;
    CHECK(job->fn && job->ran_ns >= NS_PER_MS);
}

static rp_config any_config(void)
{
    rp_config config = {.capacity = 1 + vary(3), .stuck = note_stuck};
    config.key_limit = 1 + one_in(4);
    config.key_capacity = one_in(4);
    config.timing = one_in(8);
    config.stuck_ns = one_in(8) ? 5 * NS_PER_MS : 0;
    config.target_wait_ns = one_in(5) ? 4 * NS_PER_MS : 0;
    config.unordered = one_in(3);
    config.capacity_counts_running = !config.unordered && one_in(4);
    return config;
}

SCENARIO(mixed, any_calls_on_any_pool, RANDOM_ONLY, ANY_MACHINE)
{
    ring_knobs.spare_slots = 8;
    props = (struct props){0};
    for (unsigned call = 0; call < 32; call++)
        props.calls |= (uint32_t)vary(2) << call;
    rp_config config = any_config();
    config.workers = 1 + vary(2);
    config.max_workers = one_in(5) ? 2 : 0;
    open_pool(config);
    oracle.takers = MOST_THREADS;
    register_name("name");
    CHECK(rp_token_create(&props.token, NULL, one_in(4) ? rp_in_ms(3) : RP_FOREVER) == RP_OK);
    CHECK(rp_group_create(&props.group, NULL, vary(2) * RP_CANCEL_ON_FAILURE) == RP_OK);
    CHECK(rp_group_create(&oracle.ordered_group, NULL, RP_ORDERED) == RP_OK);
    if ((props.has_child = one_in(2))) {
        config = any_config();
        config.workers = vary(3);
        config.priority = (int)vary(3) - 1;
        CHECK(open_child(&children[0], config) == RP_OK);
    }
    unsigned first = spawn(make_some_calls), second = spawn(make_some_calls);
    if (vary(2))
        make_some_calls();
    join(first);
    join(second);
    finish();
    rp_group_release(oracle.ordered_group);
    rp_group_release(props.group);
    rp_token_release(props.token);
}
