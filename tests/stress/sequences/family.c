#include "family.h"

#include "splits.h"

struct family family;

int enter_worker(void *user, unsigned index, void **local)
{
    (void)user;
    REQUIRE(index < MOST_WORKERS);
    EXPECT(family.present[index]++, 0);
    *local = &family.present[index];
    return 0;
}

void leave_worker(void *user, unsigned index, void *local)
{
    (void)user;
    REQUIRE(local == &family.present[index]);
    EXPECT(--family.present[index], 0);
}

static bool *exclusive_key_of(const struct task *task)
{
    return task->key && task->member->config.key_limit <= 1 ? &task->member->is_held[task->key - 'a'] : NULL;
}

int run_task(rp_ctx *ctx, void *arg)
{
    struct task *task = arg;
    require_no_split_below();
    REQUIRE(rp_ctx_pool(ctx) == task->member->pool && !gate_is_open(&task->started));
    bool *is_held = exclusive_key_of(task);
    REQUIRE(!is_held || !*is_held);
    if (is_held)
        *is_held = true;
    task->worker = rp_ctx_worker(ctx);
    REQUIRE(task->worker < 0 || rp_ctx_local(ctx) == &family.present[task->worker]);
    gate_open(&task->started);
    tally_add(&family.starts);
    gate_wait(&task->released);
    if (task->split_seed)
        check_split(ctx, task->split_seed, SPLIT_MAY_FAIL);
    int status = rp_ctx_status(ctx);
    gate_open(&task->returned);
    return status;
}

void end_task(void *arg, const rp_outcome *outcome)
{
    struct task *task = arg;
    EXPECT(outcome->end == RP_END_DISCARDED, !gate_is_open(&task->started));
    EXPECT(tally_count(&task->reports), outcome->result != 0);
    if (task->ordered)
        EXPECT(task->member->ordered_ends++, task->place);
    bool *is_held = exclusive_key_of(task);
    if (is_held) {
        EXPECT(*is_held, gate_is_open(&task->started));
        *is_held = false;
    }
    task->seen_result = outcome->result;
    EXPECT(tally_add(&task->endings), 1);
}

void report_task(void *user, const rp_outcome *outcome)
{
    struct task *task = outcome->arg;
    REQUIRE(user == task->member);
    EXPECT(outcome->result, RP_ECANCELED);
    EXPECT(tally_add(&task->reports), 1);
    if (task->plain)
        end_task(task, outcome);
}

bool covers(const struct member *target, const struct member *member)
{
    return target == member || target == PARENT;
}

unsigned count_tasks(const struct member *member, unsigned state)
{
    unsigned count = 0;
    EACH_TASK (task)
        count += task->member == member && task->state == state;
    return count;
}

static bool has_room_beside(const struct member *member, size_t finished)
{
    const rp_config *config = &member->config;
    size_t counted = count_tasks(member, QUEUED) + finished;
    if (config->handoff || config->capacity_counts_running)
        counted += count_tasks(member, AT_GATE);
    return counted < (config->handoff ? config->workers : config->capacity);
}

bool has_room(const struct member *member)
{
    /* The limit moves with the clock, but is never below one job. */
    size_t counted = count_tasks(member, QUEUED) + count_tasks(member, FINISHED) +
                     (member->config.capacity_counts_running ? count_tasks(member, AT_GATE) : 0);
    return has_room_beside(member, count_tasks(member, FINISHED)) &&
           (!member->config.target_wait_ns || counted == 0);
}

bool may_have_room(const struct member *member)
{
    return has_room_beside(member, member->config.handoff || member->config.capacity_counts_running
                                       ? count_tasks(member, FINISHED)
                                       : 0);
}

bool key_has_room(const struct member *member, char key)
{
    size_t counted = 0;
    EACH_TASK (task)
        counted += task->member == member && task->key == key && task->state == QUEUED;
    return !key || !member->config.key_capacity || counted < member->config.key_capacity;
}

static void await_ending(struct task *task)
{
    if (!task->plain || task->result != 0) {
        tally_await(&task->endings, 1);
        EXPECT(task->seen_result, task->result);
    }
    task->state = OVER;
    rp_stats *totals = &task->member->totals;
    totals->completed++;
    totals->failed += task->result != 0;
    totals->discarded += !task->ran;
}

static bool share_a_key(const struct task *one, const struct task *other)
{
    return one->key && one->key == other->key && one->member == other->member;
}

bool is_behind_running_job(const struct task *task)
{
    EACH_TASK (holder)
        if (holder->state == AT_GATE && share_a_key(holder, task))
            return exclusive_key_of(task) && task->state == QUEUED;
    return false;
}

static void await_endings_behind(const struct task *holder)
{
    bool found = false;
    EACH_TASK (task) {
        if (task->state == BEHIND_KEY && share_a_key(holder, task)) {
            await_ending(task);
            found = true;
        }
    }
    EACH_TASK (task)
        task->is_held_up = found && share_a_key(holder, task);
}

static bool withholds_endings(const struct member *member)
{
    return (member->paused || PARENT->paused) && !member->discarding;
}

/* While its pool is paused, a job that has run ends only in the wake of one that the pause waits for. */
static void await_turns(const struct member *member, bool obeys_pause)
{
    EACH_TASK (next) {
        if (!next->ordered || next->member != member || next->state == OVER)
            continue;
        if (next->state != FINISHED ||
            (next->is_withheld |= obeys_pause && next->ran && withholds_endings(member)))
            break;
        await_ending(next);
    }
}

void finish_task(struct task *task, int result)
{
    task->result = result;
    if (is_behind_running_job(task)) {
        task->state = BEHIND_KEY;
        return;
    }
    if (task->state == AT_GATE)
        family.at_gate[task->worker] = NULL;
    task->state = FINISHED;
    if (!task->ordered)
        await_ending(task);
    if (task->ran)
        await_endings_behind(task);
    await_turns(task->member, !task->ran);
}

static unsigned worker_limit(void)
{
    return MAX(PARENT->config.workers, PARENT->config.max_workers);
}

static bool has_free_worker(void)
{
    for (unsigned i = 0; i < worker_limit(); i++)
        if (!family.at_gate[i])
            return true;
    return false;
}

static bool is_runnable(const struct task *task)
{
    const struct member *member = task->member;
    const rp_config *config = &member->config;
    unsigned ahead = 0;
    for (const struct task *earlier = family.tasks; earlier < task; earlier++)
        ahead += share_a_key(earlier, task) && earlier->state != OVER;
    return task->state == QUEUED && !member->paused && !PARENT->paused && ahead < MAX(config->key_limit, 1) &&
           (config->rate == 0 || config->burst > 0) &&
           (member == PARENT || !config->workers || count_tasks(member, AT_GATE) < config->workers);
}

static struct task *first_runnable(void)
{
    EACH_TASK (task)
        if (is_runnable(task))
            return task;
    return NULL;
}

static struct task *await_start(void)
{
    tally_await(&family.starts, ++family.starts_seen);
    EACH_TASK (task)
        if (!task->ran && gate_is_open(&task->started))
            return task;
    die("a job that was not accepted has started");
}

static void note_start(struct task *task)
{
    REQUIRE(is_runnable(task));
    REQUIRE(task->worker >= 0 && task->worker < (int)worker_limit() && !family.at_gate[task->worker]);
    family.at_gate[task->worker] = task;
    task->state = AT_GATE;
    task->ran = true;
    task->member->totals.started++;
    task->member->config.burst -= task->member->config.rate > 0;
}

/* A key's jobs are taken in order. So when workers choose together, the next may not start yet for one of
 * them. */
static bool was_behind_any(const struct task *task, struct task *const *starters, unsigned count)
{
    while (count > 0)
        if (share_a_key(task, starters[--count]))
            return true;
    return false;
}

/* Several workers can start in any order, so this waits until all have. */
static void check_choice(const struct task *chosen, struct task *const *starters, unsigned count)
{
    const struct member *member = chosen->member;
    EACH_TASK (left) {
        if (left->state != QUEUED)
            continue;
        bool in_order = left->member == member && left->plain && chosen->plain && !member->config.unordered;
        REQUIRE(left > chosen || !(in_order || share_a_key(left, chosen)));
        REQUIRE(left->member->config.priority <= member->config.priority || !is_runnable(left) ||
                left->is_held_up || was_behind_any(left, starters, count));
    }
}

static bool has_settled(const struct member *member, rp_stats *stats)
{
    rp_pool_stats(member->pool, stats);
    /* A job that has given up its room shows as queued only as far as the bound allows. */
    size_t counted = count_tasks(member, QUEUED) + count_tasks(member, FINISHED);
    bool counts_running = member->config.handoff || member->config.capacity_counts_running;
    size_t active = count_tasks(member, AT_GATE), running = counts_running ? active : 0;
    size_t most = MAX(counted + running, stats->capacity) - running;
    return stats->completed == member->totals.completed && stats->active == active &&
           stats->queued == MIN(counted + count_tasks(member, BEHIND_KEY), most);
}

static void check_listing(const struct member *member)
{
    rp_running listed[MOST_WORKERS];
    size_t count = rp_pool_running(member->pool, listed, MOST_WORKERS);
    EXPECT(count, count_tasks(member, AT_GATE));
    for (size_t i = 0; i < count; i++) {
        const struct task *task = listed[i].arg;
        REQUIRE(listed[i].fn == run_task && task->member == member && task->state == AT_GATE);
        EXPECT(listed[i].worker, task->worker);
        REQUIRE(i == 0 || (listed[i].ran_ns <= listed[i - 1].ran_ns && listed[i - 1].arg != task));
    }
}

static void check_member(const struct member *member)
{
    rp_stats stats;
    AWAIT(has_settled(member, &stats));
    expect_counters(&stats, &member->totals);
    EXPECT(stats.workers, member->config.workers);
    REQUIRE(stats.paused == member->paused || PARENT->paused);
    REQUIRE(member == PARENT || stats.threads == 0);
    REQUIRE(stats.limit <= stats.capacity &&
            stats.limit >= (member->config.target_wait_ns ? 1 : stats.capacity));
    check_listing(member);

    bool idle = true, group_idle = true;
    EACH_TASK (task) {
        idle &= task->state == OVER || !covers(member, task->member);
        group_idle &= task->state == OVER || !task->ordered || task->member != member;
    }
    EXPECT(rp_pool_wait(member->pool, idle ? PATIENTLY : RP_NO_WAIT), idle ? RP_OK : RP_ETIMEDOUT);
    if (one_in(8)) {
        int fd = rp_group_fd(member->ordered);
        REQUIRE(group_idle ? becomes_readable(fd) : !is_readable(fd));
    }
    if (one_in(8) && (member->closed || has_room(member)))
        REQUIRE(becomes_readable(rp_pool_room_fd(member->pool)));
}

static bool has_threads_as_modelled(void)
{
    const rp_config *config = &PARENT->config;
    unsigned present = 0, busy = 0, expected = 0;
    for (unsigned i = 0; i < MOST_WORKERS; i++) {
        present += family.present[i];
        busy += family.at_gate[i] != NULL;
        expected += i < config->workers || family.at_gate[i];
    }
    rp_stats stats;
    rp_pool_stats(PARENT->pool, &stats);
    if (!config->max_workers)
        return stats.threads == expected && present == expected;
    /* The contract does not say which workers count as added, but those that idle leave. */
    unsigned most = config->idle_ns ? config->workers + busy : config->max_workers;
    return stats.threads == present && present >= config->workers && present <= most;
}

/* Such an ending needs a worker, which may have gone to another job first. */
static void await_withheld(void)
{
    EACH_TASK (task) {
        bool may_end = has_free_worker() && !withholds_endings(task->member);
        if (task->is_withheld && (may_end || tally_count(&task->endings) > 0)) {
            task->is_withheld = false;
            await_turns(task->member, false);
        }
    }
}

void come_to_rest(void)
{
    struct task *chosen[MOST_WORKERS];
    unsigned count = 0;
    while (has_free_worker() && first_runnable())
        note_start(chosen[count++] = await_start());
    for (unsigned i = 0; i < count; i++)
        check_choice(chosen[i], chosen, count);
    await_withheld();
    EACH_TASK (task)
        task->is_held_up = false;
    EACH_MEMBER (member)
        check_member(member);
    if (!PARENT->closed)
        AWAIT(has_threads_as_modelled());
    EXPECT(tally_count(&family.starts), family.starts_seen);
}
