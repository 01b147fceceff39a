/* Components that read several words in turn, where a stale value beside a fresh one would mislead them. */
#include "scenarios/library.h"

static struct lane lane;
static word records;

static void ignore_events(struct lane *from, unsigned events)
{
    (void)from, (void)events;
}

static void open_lane(struct lane_shape shape)
{
    memset(&lane, 0, sizeof lane);
    shape.shards = MAX(shape.shards, 1);
    shape.family_records = &records;
    shape.notify = ignore_events;
    CHECK(rp_lane_init(&lane, &shape) == RP_OK);
}

static void race_in_lane(void (*first)(void), void (*second)(void))
{
    run_together(first, second);
    rp_lane_destroy(&lane);
}

/* A job that waits outside the ring. */
static void admit(void)
{
    CHECK(rp_ring_admit(&lane.shards->ring, (struct ring_terms){0}) == RP_OK);
}

static void start_a_job(void)
{
    admit();
    lane_add_holder(&lane);
}

static void end_a_job_and_start_another(void)
{
    lane_remove_holder(&lane);
    lane_give_back(&lane, 0);
    start_a_job();
}

static void find_one_waiting(void)
{
    CHECK(rp_lane_waiting(&lane) > 0);
}

/* A cancel that found nothing waiting would ask for no reaping. */
SCENARIO(stale, waiting_job_is_not_hidden_by_those_that_run, SMALL, ONE_CPU | WEAK)
{
    open_lane((struct lane_shape){.capacity = 3, .counts_running = true});
    admit();
    start_a_job();
    race_in_lane(pick(2) ? end_a_job_and_start_another : start_a_job, find_one_waiting);
}

static void retry_in_the_full_shard(void)
{
    struct lane_thread *thread = lane_enter(&lane);
    rp_lane_readmit(&lane, thread, lane.shards);
    lane_leave(thread);
}

static void try_the_other_shard(void)
{
    struct admission admission = {.lane = &lane, .thread = lane_enter(&lane)};
    int result = rp_lane_take_room(&admission, &(struct record){0});
    CHECK(result == RP_OK || result == RP_EFULL);
    lane_leave(admission.thread);
}

SCENARIO(stale, overdraft_is_not_forgotten_while_it_stands, SMALL, WEAK)
{
    open_lane((struct lane_shape){.capacity = 2, .shards = 2});
    admit();
    run_together(retry_in_the_full_shard, try_the_other_shard);
    CHECK(load_relaxed(&lane.overdrawn));
    rp_lane_destroy(&lane);
}

/* The count of admissions comes round to what `finished` was, while a job is always unfinished. */
static void pass_a_wrap_of_jobs(void)
{
    uint64_t half = UINT64_C(1) << (POSITION_BITS - 1);
    fetch_add(&lane.shards->ring.tail, half * CURSOR_COUNT_ONE);
    fetch_add(&lane.finished, half);
    fetch_add(&lane.shards->ring.tail, (half - 1) * CURSOR_COUNT_ONE);
}

static void find_it_busy(void)
{
    CHECK(!rp_lane_is_idle_at(&lane, lane_finished(&lane)));
}

SCENARIO(stale, wrap_of_the_count_does_not_make_a_lane_idle, SMALL, WEAK)
{
    open_lane((struct lane_shape){.capacity = 2});
    admit();
    race_in_lane(pass_a_wrap_of_jobs, find_it_busy);
}

static void submit_and_end_the_work(void)
{
    admit();
    lane_add_outstanding(&lane, -1);
}

static void fail_to_end_it(void)
{
    CHECK(!rp_lane_end(&lane));
}

SCENARIO(stale, lane_does_not_end_before_the_last_job_of_its_outstanding_work, SMALL, WEAK)
{
    open_lane((struct lane_shape){.capacity = 2});
    lane_add_outstanding(&lane, 1);
    race_in_lane(submit_and_end_the_work, fail_to_end_it);
}

/* As a reaping does that has met a submit in progress. */
static void hand_the_reaping_back(void)
{
    lower_time(&lane.reaper.due, 1);
    exchange(&lane.reaper.scan_at, NEVER);
}

static void suspect_a_dead_job(void)
{
    CHECK(rp_lane_suspects_dead(&lane));
}

SCENARIO(stale, reaping_that_is_handed_back_stays_owed, SMALL, WEAK)
{
    open_lane((struct lane_shape){.capacity = 2});
    lower_time(&lane.reaper.scan_at, 1);
    race_in_lane(hand_the_reaping_back, suspect_a_dead_job);
}

static struct record dead_job;

static void pass_the_key_to_the_dead_job(void)
{
    rp_dead_push(&lane, &dead_job);
}

static void find_the_dead_job(void)
{
    CHECK(lane_has_deferred(&lane) || lane_has_cancelled(&lane));
}

SCENARIO(stale, discarded_job_is_seen_on_its_way_to_the_dead_queue, SMALL, WEAK)
{
    open_lane((struct lane_shape){.capacity = 2});
    admit();
    dead_job = (struct record){0};
    rp_dead_defer(&lane, &dead_job);
    race_in_lane(pass_the_key_to_the_dead_job, find_the_dead_job);
}

/* Tokens and their listeners */

static rp_token *token;
static bool was_found_live;

static void cancel(void)
{
    rp_token_cancel(token);
}

static void find_the_cancel_that_was_counted(void)
{
    CHECK(due_cancels(&lane) == 0 || token_status(token) == RP_ECANCELED);
}

/* A submit asks for another scan only if the count changes after this look. */
SCENARIO(stale, cancel_that_the_lane_has_counted_shows_in_the_token, SMALL, WEAK)
{
    open_lane((struct lane_shape){.capacity = 2});
    CHECK(rp_token_create(&token, NULL, RP_FOREVER) == RP_OK && token_subscribe(token, lane.listener));
    race_in_lane(cancel, find_the_cancel_that_was_counted);
    rp_token_release(token);
}

static void subscribe_and_look(void)
{
    CHECK(token_subscribe(token, lane.listener));
    was_found_live |= token_status(token) == RP_OK;
}

static void cancel_then_subscribe(void)
{
    cancel();
    subscribe_and_look();
}

static void ignore_cancel(void *arg)
{
    (void)arg;
}

SCENARIO(stale, submitter_that_finds_its_lane_subscribed_misses_no_cancel, SMALL, WEAK)
{
    open_lane((struct lane_shape){.capacity = 2});
    struct listener *other = rp_listener_create(ignore_cancel, NULL);
    CHECK(rp_token_create(&token, NULL, RP_FOREVER) == RP_OK);
    CHECK(pick(2) || token_subscribe(token, other));
    was_found_live = false;
    run_together(cancel_then_subscribe, subscribe_and_look);
    CHECK(!was_found_live || due_cancels(&lane) > 0);
    rp_token_release(token);
    rp_listener_destroy(other);
    rp_lane_destroy(&lane);
}

/* Groups */

static rp_group *group;

static void depend_on_the_group(void)
{
    group_expect_dependents(group);
    CHECK(group_unfinished(group) == 1);
}

SCENARIO(stale, group_that_expects_dependents_has_an_exact_count, SMALL, WEAK)
{
    CHECK(rp_group_create(&group, NULL, 0) == RP_OK);
    group_enter(group, 0);
    rp_count_open(&group->token.jobs);
    run_together(depend_on_the_group, depend_on_the_group);
    token_leave(&group->token, 0, 1);
    rp_group_release(group);
}

/* Names */

static char newest_name[2];

static void add_a_name(void)
{
    CHECK(rp_registry_add(&lane.registry, newest_name, &(rp_definition){0}) == RP_OK);
}

static void use_the_name(void)
{
    struct entry *entry = rp_registry_enter(&lane.registry, newest_name, 0);
    SOMETIMES(entry);
    if (entry)
        registry_leave(&lane.registry, entry, 0, 1);
}

/* It is the first name, or it fits in the table, or it needs a larger one. */
SCENARIO(stale, name_is_whole_as_soon_as_it_can_be_found, SMALL, WEAK)
{
    static const unsigned earlier[] = {0, 1, 8};
    open_lane((struct lane_shape){.capacity = 2});
    newest_name[0] = 'a';
    for (unsigned left = earlier[pick(3)]; left > 0; left--, newest_name[0]++)
        add_a_name();
    race_in_lane(add_a_name, use_the_name);
}

/* Blocked submitters */

static struct room_view see_no_room(void *arg, bool nearby)
{
    (void)arg, (void)nearby;
    return (struct room_view){.capacity = 2};
}

static void starve(void)
{
    struct room_waiter waiter = {&lane.room, &(struct backoff){0}, see_no_room, .since = 1,
                                 .has_napped = true};
    rp_room_sleep(&waiter, rp_sys_now());
}

static void come_later(void)
{
    SOMETIMES(rp_room_kept_from(&(struct room_waiter){.room = &lane.room, .look = see_no_room}));
}

SCENARIO(stale, time_of_an_earlier_keeping_does_not_end_this_one, SMALL, WEAK)
{
    open_lane((struct lane_shape){.capacity = 2});
    store_relaxed(&lane.room.kept_until, 1);
    run_together(starve, come_later);
    CHECK(room_is_kept(&lane.room));
    rp_lane_destroy(&lane);
}

/* Families */

static rp_pool *parent, *child;

static void create_a_child(void)
{
    CHECK(rp_pool_create(&child, &(rp_config){.parent = parent, .capacity = 1}) == RP_OK);
}

static void find_the_family_idle(void)
{
    CHECK(rp_pool_wait(parent, RP_FOREVER) == RP_OK);
}

SCENARIO(stale, child_that_reuses_a_number_is_whole_when_it_is_visited, MEDIUM, WEAK)
{
    CHECK(rp_pool_create(&parent, &(rp_config){.workers = 1, .capacity = 1}) == RP_OK);
    create_a_child();
    rp_pool_destroy(child);
    await_rest();
    run_together(create_a_child, find_the_family_idle);
    rp_pool_destroy(child);
    rp_pool_destroy(parent);
}
