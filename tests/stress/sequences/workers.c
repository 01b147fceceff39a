/* Random operations on a pool with workers and its children. family.c judges them. */
#include "family.h"

#include "splits.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#define BRIEF_TARGET_NS (50 * NS_PER_US) /* shorter than most steps, so the limit often moves */
#define TRICKLE 1e-5 /* attempts a second: in the life of a sequence, a rate allows its burst and no more */

static struct member *some_member(void)
{
    return &family.members[below(family.member_count)];
}

static void open_member(rp_config config)
{
    struct member *member = &family.members[family.member_count];
    config.report = report_task;
    config.user = member;
    config.capacity = config.handoff ? 0 : 1 + below(6);
    config.capacity_counts_running = !config.handoff && one_in(4);
    config.unordered = !config.handoff && !config.capacity_counts_running && one_in(3);
    if (!config.parent)
        config.idle = below(config.handoff ? RP_IDLE_LOW_CPU : RP_IDLE_LOW_CPU + 1);
    config.timing = one_in(4);
    config.target_wait_ns = !config.handoff && one_in(5) ? BRIEF_TARGET_NS : 0;
    config.key_limit = below(3);
    config.key_capacity = one_in(3) ? 1 + below(2) : 0;
    if (one_in(8)) {
        config.rate = TRICKLE;
        config.burst = 1 + below(6);
    }
    *member = (struct member){.config = config};
    int expected = config.parent && PARENT->closed ? RP_ECLOSED : RP_OK;
    EXPECT(rp_pool_create(&member->pool, &config), expected);
    if (expected != RP_OK)
        return;
    EXPECT(rp_group_create(&member->ordered, NULL, RP_ORDERED), RP_OK);
    family.member_count++;
}

static void open_child(void)
{
    if (family.member_count == MOST_POOLS || PARENT->config.handoff)
        return;
    rp_config config = {.parent = PARENT->pool, .workers = below(3)};
    config.priority = (int)below(3) - 1;
    config.weight = below(4);
    open_member(config);
}

static int offer(struct task *task)
{
    struct member *member = task->member;
    rp_job job = {.fn = run_task, .arg = task, .done = end_task};
    char key[2] = {0};
    switch (below(6)) {
    case 0:
    case 1:
        task->plain = true;
        return rp_try_submit(member->pool, run_task, task);
    case 2:
        task->ordered = true;
        task->place = member->ordered_count;
        job.group = member->ordered;
        break;
    case 3:
    case 4:
        task->key = key[0] = (char)('a' + below(KEYS));
        job.key = key;
        break;
    default:
        break;
    }
    if (one_in(4))
        EXPECT(rp_token_create(&task->token, NULL, RP_FOREVER), RP_OK);
    job.token = task->token;
    return rp_submit_job(member->pool, &job, RP_NO_WAIT);
}

/* For a pool that is open and full. Returns its descriptor for room. */
static int clear_room_fd(struct member *member)
{
    int fd = rp_pool_room_fd(member->pool);
    EXPECT(rp_try_submit(member->pool, run_task, NULL), RP_EFULL);
    member->totals.rejected++;
    REQUIRE(!is_readable(fd));
    return fd;
}

static void submit(void)
{
    REQUIRE(family.task_count < MOST_TASKS);
    struct member *member = some_member();
    struct task *task = &family.tasks[family.task_count];
    *task = (struct task){.member = member, .split_seed = one_in(4) ? below(UINT_MAX) : 0};
    int result = offer(task);
    bool fits = result == RP_OK ? may_have_room(member) : has_room(member);
    int if_open = fits && key_has_room(member, task->key) ? RP_OK : RP_EFULL;
    EXPECT(result, member->closed ? RP_ECLOSED : if_open);
    member->totals.rejected += result == RP_EFULL;
    if (result == RP_EFULL && !may_have_room(member) && key_has_room(member, task->key) && one_in(4))
        clear_room_fd(member);
    if (result != RP_OK) {
        rp_token_release(task->token);
        return;
    }
    family.task_count++;
    member->totals.submitted++;
    member->ordered_count += task->ordered;
}

static void release(void)
{
    unsigned first = below(MOST_WORKERS);
    for (unsigned i = 0; i < MOST_WORKERS; i++) {
        struct task *task = family.at_gate[(first + i) % MOST_WORKERS];
        if (task) {
            gate_open(&task->released);
            gate_wait(&task->returned);
            finish_task(task, task->cancelled || task->member->cancelled ? RP_ECANCELED : 0);
            return;
        }
    }
}

static unsigned count_behind_running_jobs(const struct member *member)
{
    unsigned count = 0;
    EACH_TASK (task)
        count += task->member == member && is_behind_running_job(task);
    return count;
}

/* Only a capacity of dead jobs give up their room early, and nothing shows which. So no more are made. */
static bool could_hide_dead_jobs(void)
{
    EACH_MEMBER (member)
        if (count_tasks(member, BEHIND_KEY) + count_behind_running_jobs(member) > member->config.capacity)
            return true;
    return false;
}

/* Only its room shows when such a job has been discarded, so it is cancelled only if that ends a shortage. */
static void cancel_behind_running_job(struct task *task)
{
    struct member *member = task->member;
    if (member->closed || may_have_room(member) || count_tasks(member, FINISHED) > 0 ||
        member->config.target_wait_ns)
        return;
    task->state = BEHIND_KEY;
    task->cancelled = has_room(member);
    task->state = QUEUED;
    if (!task->cancelled)
        return;
    int fd = clear_room_fd(member);
    rp_token_cancel(task->token);
    REQUIRE(becomes_readable(fd));
    finish_task(task, RP_ECANCELED);
}

/* A waiting job must leave though every worker may be stuck. */
static void cancel_one(void)
{
    if (could_hide_dead_jobs())
        return;
    EACH_TASK (task) {
        if (task->token && !task->cancelled && task->state < FINISHED && one_in(2)) {
            if (is_behind_running_job(task)) {
                cancel_behind_running_job(task);
                return;
            }
            task->cancelled = true;
            rp_token_cancel(task->token);
            if (task->state == QUEUED)
                finish_task(task, RP_ECANCELED);
            return;
        }
    }
}

/* A discarded job of an ordered group would not show itself, so pools that hold one are left alone. */
static void discard(void)
{
    struct member *member = some_member();
    bool only_plain = !member->config.unordered;
    EACH_TASK (task) {
        if (task->member == member && task->state != OVER && task->ordered)
            return;
        only_plain &= task->member != member || task->state != QUEUED || task->plain;
    }
    if (could_hide_dead_jobs())
        return;
    /* Nor would one behind a running job, so then they all go. */
    unsigned most = count_behind_running_jobs(member) ? MOST_TASKS : below(3);
    unsigned left = MIN(most, count_tasks(member, QUEUED));
    EXPECT(rp_pool_discard(member->pool, most), left);
    EACH_TASK (task) {
        if (task->member != member || task->state != QUEUED)
            continue;
        bool dropped = tally_count(&task->endings) > 0 || is_behind_running_job(task);
        REQUIRE(dropped || left == 0 || !only_plain);
        if (dropped)
            finish_task(task, RP_ECANCELED);
        left -= dropped;
    }
    EXPECT(left, 0);
}

static void resize(void)
{
    struct member *member = some_member();
    unsigned most = member->config.max_workers ? member->config.max_workers : MOST_WORKERS;
    unsigned workers = member == PARENT ? 1 + below(most) : below(4);
    EXPECT(rp_pool_resize(member->pool, workers), member->closed ? RP_ECLOSED : RP_OK);
    if (!member->closed)
        member->config.workers = workers;
}

static bool is_busy(const struct member *target)
{
    EACH_TASK (task)
        if (task->state == AT_GATE && covers(target, task->member))
            return true;
    return false;
}

static void pause_or_resume(void)
{
    struct member *member = some_member();
    if (member->paused || one_in(2)) {
        rp_pool_resume(member->pool);
        member->paused = false;
        return;
    }
    bool busy = is_busy(member);
    int if_allowed = busy ? RP_ETIMEDOUT : RP_OK;
    EXPECT(rp_pool_pause(member->pool, busy ? RP_NO_WAIT : PATIENTLY),
           member->shut_down ? RP_ECLOSED : if_allowed);
    member->paused = !member->shut_down;
}

static void lift_rate(struct member *member)
{
    EXPECT(rp_pool_set_rate(member->pool, 0, 0), RP_OK);
    member->config.rate = 0;
}

/* Setting the rate again adds no burst. */
static void change_rate(void)
{
    struct member *member = some_member();
    if (member->config.rate > 0 && member->config.burst == 0 && one_in(2))
        EXPECT(rp_pool_set_rate(member->pool, TRICKLE, 1 + below(6)), RP_OK);
    else
        lift_rate(member);
}

static void run_a_loop(void)
{
    struct member *member = some_member();
    int result = check_loop(member->pool, below(UINT_MAX));
    REQUIRE(result == RP_OK || (result == RP_ECLOSED && member->closed));
}

enum stop {
    CLOSE,
    CANCEL,
    STOP,
    SHUT_DOWN,
    STOPS
};

/* Whether a shutdown would let a job start, which would then race with its deadline. */
static bool would_let_in(const struct member *target)
{
    EACH_TASK (task)
        if (task->state == QUEUED && covers(target, task->member) && (task->member->paused || PARENT->paused))
            return true;
    return false;
}

static void stop_somehow(void)
{
    struct member *target = some_member();
    enum stop how = could_hide_dead_jobs() ? CLOSE : below(would_let_in(target) ? SHUT_DOWN : STOPS);
    bool waits = is_busy(target);
    EACH_TASK (task)
        waits |= how == SHUT_DOWN && task->state != OVER && covers(target, task->member);
    if (how == CLOSE)
        rp_pool_close(target->pool);
    else if (how == CANCEL)
        rp_pool_cancel(target->pool);
    else
        EXPECT((how == STOP ? rp_pool_stop : rp_pool_shutdown)(target->pool, waits ? RP_NO_WAIT : PATIENTLY),
               waits ? RP_ETIMEDOUT : RP_OK);
    EACH_MEMBER (member) {
        if (!covers(target, member))
            continue;
        member->closed = true;
        member->discarding |= how != CLOSE;
        member->cancelled |= how == CANCEL || how == SHUT_DOWN;
        member->shut_down |= how == SHUT_DOWN;
        member->paused &= !member->shut_down;
    }
    EACH_TASK (task)
        if (how != CLOSE && task->state == QUEUED && covers(target, task->member))
            finish_task(task, RP_ECANCELED);
}

/* Destroys the pools in any order, with their jobs and pauses as they are. */
static void drain(void)
{
    EACH_TASK (task)
        gate_open(&task->released);
    EACH_MEMBER (member)
        lift_rate(member);
    unsigned first = below(family.member_count);
    for (unsigned i = 0; i < family.member_count; i++) {
        struct member *member = &family.members[(first + i) % family.member_count];
        rp_pool_destroy(member->pool);
        rp_group_release(member->ordered);
        EACH_TASK (task) {
            if (!covers(member, task->member))
                continue;
            REQUIRE(gate_is_open(&task->returned) || task->state >= FINISHED);
            REQUIRE(task->plain || tally_count(&task->endings) == 1);
        }
    }
    EACH_TASK (task)
        rp_token_release(task->token);
    for (unsigned i = 0; i < MOST_WORKERS; i++)
        EXPECT(family.present[i], 0);
}

static void describe(void)
{
    EACH_MEMBER (member) {
        const rp_config *config = &member->config;
        fprintf(stderr,
                "pool %td: workers %u of %u, capacity %zu, priority %d, key limit %u, rate %g with %u left,"
                " unordered %d, idle %d, hand-off %d, paused %d, closed %d\n",
                member - PARENT, config->workers, config->max_workers, config->capacity, config->priority,
                config->key_limit, config->rate, config->burst, config->unordered, (int)config->idle,
                config->handoff, member->paused, member->closed);
    }
    EACH_TASK (task)
        if (task->state != OVER)
            fprintf(stderr,
                    "job %td of pool %td: %s, plain %d, ordered %d, key %c, cancelled %d, started %d\n",
                    task - family.tasks, task->member - PARENT,
                    (const char *[]){"queued", "running", "awaiting its turn", "discarded"}[task->state],
                    task->plain, task->ordered, task->key ? task->key : '-', task->cancelled,
                    gate_is_open(&task->started));
}

void play_workers(unsigned operations)
{
    /* Listed as often as they should be drawn. */
    static void (*const choices[])(void) = {
        submit,  submit,          submit,      submit,     submit,     submit,  submit,
        submit,  release,         release,     release,    release,    release, resize,
        discard, pause_or_resume, change_rate, cancel_one, run_a_loop,
    };
    memset(&family, 0, sizeof family);
    on_failure(describe);
    rp_config config = {.worker_init = enter_worker, .worker_exit = leave_worker};
    config.workers = 1 + below(one_in(2) ? 2 : MOST_WORKERS);
    config.handoff = one_in(6);
    if (!config.handoff && one_in(5)) {
        config.max_workers = config.workers + below(MOST_WORKERS + 1 - config.workers);
        config.idle_ns = one_in(2) ? NS_PER_MS : 0;
    }
    open_member(config);
    bool has_children = one_in(2);
    for (unsigned i = 0; i < operations; i++) {
        if (has_children && one_in(1 + i))
            open_child();
        else if (one_in(PARENT->closed ? 4 : operations))
            stop_somehow();
        else
            choices[below(COUNT_OF(choices))]();
        come_to_rest();
    }
    drain();
    on_failure(NULL);
}
