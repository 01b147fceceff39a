#include "later.h"

struct later later;

bool is_wanted(const struct request *request)
{
    return !request->is_cancelled && !later.cancelled &&
           !(request->has_timeout && later.hour > request->started_hour);
}

bool must_not_start(const struct request *request)
{
    return request->state <= WAITING && (request->is_cancelled || request->has_lost_a_group || later.stopped);
}

static bool share_a_key(const struct request *one, const struct request *other)
{
    return one != other && one->key && one->key == other->key && other->state != ENDED;
}

bool is_key_taken(const struct request *request)
{
    EACH_REQUEST(other)
    if (share_a_key(request, other) && other->attempts > 0 && !must_not_start(other))
        return true;
    return false;
}

bool may_go_on(const struct request *request)
{
    bool is_due = request->wakes_at <= later.hour || !is_wanted(request) || request->has_failed;
    return request->state == SPENT && !request->is_in_function && is_due && (!later.paused || later.stopped);
}

unsigned count_unfinished(const struct team *team)
{
    unsigned count = 0;
    EACH_REQUEST(request)
    count += request->state != ENDED && (!team || request->team == team);
    return count;
}

void note_runnable(struct request *request)
{
    for (unsigned i = 0; i < GROUPS; i++)
        if (request->needs[i])
            return;
    request->state = WAITING;
    request->runnable_at = later.step;
    request->runnable_hour = later.hour;
}

/* Dead jobs may still count, so this errs towards ripeness. */
void take_stock(void)
{
    size_t lingering = 0;
    bool is_ripe = later.closed || count_unfinished(NULL) >= later.config.capacity;
    EACH_REQUEST(request)
    {
        bool lingers = request->form == LINGERING && request->state == WAITING;
        lingering += lingers;
        is_ripe |= lingers && request->runnable_hour < later.hour;
        request->is_owed_notice |= request->state == SUSPENDED && !request->is_in_function &&
                                   !request->has_had_notice && (request->has_failed || !is_wanted(request));
    }
    EACH_REQUEST(request)
    request->may_be_ripe |= request->state == WAITING && (is_ripe || lingering >= later.max_batch);
}

static void note_cancel(void *arg)
{
    struct request *request = arg;
    REQUIRE(later.may_call && request->is_owed_notice && !rp_ctx_current());
    request->is_owed_notice = false;
    request->has_had_notice = true;
    if (request->state == SUSPENDED && one_in(2))
        spend_handle(request);
}

static void start(struct request *request)
{
    REQUIRE(later.may_call && request->state == WAITING && !must_not_start(request) && !later.paused);
    EACH_REQUEST(other)
    REQUIRE(!share_a_key(request, other) || other->state == DEPENDENT || must_not_start(other) ||
            (other->attempts == 0 && other->runnable_at >= request->runnable_at));
    request->state = RUNNING;
    request->started_hour = later.hour;
    request->has_failed = false;
    later.totals.started += request->attempts == 0;
    later.totals.retries += request->attempts++ > 0;
    later.turns++;
}

static int some_result(void)
{
    return one_in(6) ? JOB_ERROR : 0;
}

static void perhaps_submit(uint64_t tag)
{
    later.tag = tag;
    if (one_in(4))
        submit_request();
    later.tag = 0;
}

/* The body of a job's function, and of each `next`. */
static int act(rp_ctx *ctx, struct request *request)
{
    REQUIRE(rp_ctx_current() == ctx && rp_ctx_tag(ctx) == request->tag);
    EXPECT(rp_ctx_attempt(ctx), request->attempts);
    EXPECT(rp_ctx_status(ctx) == RP_OK, is_wanted(request));
    perhaps_submit(request->tag);
    int result = some_result();
    if (one_in(2))
        return request->result = result;
    REQUIRE((request->handle = rp_ctx_suspend(ctx, note_cancel)) && !rp_ctx_suspend(ctx, NULL));
    request->state = SUSPENDED;
    request->has_had_notice = false;
    request->is_in_function = true;
    if (one_in(4))
        spend_handle(request);
    request->is_in_function = false;
    if ((request->has_failed = result != 0))
        request->result = result;
    take_stock();
    return result;
}

int run_request(rp_ctx *ctx, void *arg)
{
    start(arg);
    return act(ctx, arg);
}

static void take_turn_to_go_on(struct request *request, bool has_next)
{
    REQUIRE(later.may_call && may_go_on(request) && !request->is_owed_notice);
    EXPECT(request->has_next && !request->has_failed, has_next);
    request->state = RUNNING;
    later.turns++;
}

int go_on(rp_ctx *ctx, void *arg)
{
    take_turn_to_go_on(arg, true);
    return act(ctx, arg);
}

static bool has_been_runnable_all_along(const struct request *request)
{
    return !request->key && request->attempts <= (request->state == RUNNING);
}

int run_requests(rp_ctx *ctx, void *const *args, int *results, size_t count)
{
    const struct request *first = args[0], *last = NULL;
    bool is_ripe = first->form == BATCHED;
    REQUIRE(count >= 1 && count <= later.max_batch && rp_ctx_tag(ctx) == 0 && !rp_ctx_suspend(ctx, NULL));
    for (size_t i = 0; i < count; i++) {
        struct request *request = args[i];
        start(request);
        REQUIRE(request->form == first->form && results[i] == 0);
        is_ripe |= request->may_be_ripe;
        if (has_been_runnable_all_along(request)) {
            REQUIRE(!last || last->runnable_at <= request->runnable_at);
            last = request;
        }
    }
    REQUIRE(is_ripe && later.turns <= later.most_turns);
    EACH_REQUEST(left)
    REQUIRE(count == later.max_batch || later.turns == later.most_turns || left->form != first->form ||
            left->state != WAITING || must_not_start(left) || left->key);
    perhaps_submit(0);
    int shared = one_in(8) ? JOB_ERROR + 1 : 0;
    for (size_t i = 0; i < count; i++)
        ((struct request *)args[i])->result = (results[i] = some_result()) ? results[i] : shared;
    return shared;
}

static void note_attempt_over(struct request *request, const rp_outcome *outcome)
{
    if (request->state == SPENT)
        take_turn_to_go_on(request, false);
    REQUIRE(request->state == RUNNING && outcome->tag == request->tag);
    EXPECT(outcome->result, request->result);
}

bool retry_request(void *user, const rp_outcome *attempt)
{
    struct request *request = attempt->arg;
    (void)user;
    note_attempt_over(request, attempt);
    REQUIRE(request->retries && request->attempts == 1 && request->result != 0);
    request->state = WAITING;
    return true;
}

static void finish_team(const struct team *team)
{
    later.step++;
    EACH_REQUEST(request)
    {
        for (unsigned i = 0; request->state == DEPENDENT && i < GROUPS; i++) {
            request->has_lost_a_group |= request->needs[i] == team && team->result != 0;
            request->needs[i] = request->needs[i] == team ? NULL : request->needs[i];
        }
        if (request->state == DEPENDENT)
            note_runnable(request);
    }
    take_stock();
}

void end_request(void *arg, const rp_outcome *outcome)
{
    struct request *request = arg;
    REQUIRE(later.may_call && outcome->tag == request->tag);
    EXPECT(outcome->attempts, request->attempts);
    if (request->state <= WAITING) {
        REQUIRE(must_not_start(request));
        EXPECT(outcome->result, request->attempts ? request->result : RP_ECANCELED);
        EACH_REQUEST(other) /* It waits for its key's running or suspended job. */
        REQUIRE(!share_a_key(request, other) || other->state <= WAITING);
    } else {
        note_attempt_over(request, outcome);
        REQUIRE(!request->retries || request->attempts == 2 || request->result == 0 ||
                request->is_cancelled || later.stopped);
    }
    request->state = ENDED;
    later.totals.completed++;
    later.totals.failed += outcome->result != 0;
    later.totals.discarded += request->attempts == 0;
    if (request->team && request->team->result == 0)
        request->team->result = outcome->result;
    if (request->team && count_unfinished(request->team) == 0)
        finish_team(request->team);
}
