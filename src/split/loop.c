/*
 * A loop is one shared part. Each thread that runs it claims one range at a time from the loop's spans, so a
 * worker can join in or leave between any two.
 *
 * With no grain, a thread sizes its ranges by the clock: long enough to be cheap, and short enough to stay
 * responsive. They begin at one index. They shrink again towards the end of a span, as in Polychronopoulos
 * and Kuck's guided self-scheduling, which leaves something to steal for a thread that finishes first.
 */
#include "split/loop.h"

#include "split/parts.h"
#include "split/spans.h"

#include <limits.h>

enum {
    RANGE_NS = 100000, /* a range aims to take this long, which bounds how late a job or a cancel is seen */
    THIEF_NS = 150,    /* and at least this for each thread, or their steals would keep each other waiting */
    HEAD_START_NS = 1500, /* the cache misses of a helper's coming and going, which the owner does not have */
    FEW_INDEXES = 16,     /* a shorter range says little about the indexes that follow */
    /* How many times longer than its last a thread's range may be, in case those indexes were unusually
     * cheap. */
    GROWTH_AFTER_FEW = 4,
    GROWTH = 16,
    GROWTH_IF_BRIEF = 32, /* where the loop is forecast to be too short to keep anything waiting */
    MOST_SPAN_PARTS = 4,  /* a range is this part of what its span has left, or one for each thread if less */
    /* A quiet loop with a grain reads the clock after this many ranges, since that can take longer than they
     * do. */
    RANGES_PER_LOOK = 4
};

/* All but the part and the spans is fixed before the offer. */
struct loop {
    alignas(CACHE_LINE) struct part part;
    struct loop_request request;
    unsigned threads; /* that might take part */
    int owner;        /* its worker index */
    bool is_brief;
    struct spans spans;
};

/* One thread's stay in a loop. */
struct visit {
    struct claimer claimer;
    struct helper *helper; /* if it is here for want of a job */
    bool is_quiet;         /* it is the owner, and has woken nobody */
    int64_t began_at, looked_at;
    uint64_t units; /* that it has run */
};

/* How many units a thread would like to claim next, at least and at most. */
struct pace {
    uint64_t least, most;
};

static struct pace pace_after(const struct loop *loop, size_t length, int64_t took_ns)
{
    double per_ns = (double)length / (double)MAX(took_ns, 1);
    double growth = loop->is_brief ? GROWTH_IF_BRIEF : length < FEW_INDEXES ? GROWTH_AFTER_FEW : GROWTH;
    double most = MIN(MIN(per_ns * RANGE_NS, (double)length * growth), (double)(SIZE_MAX / 2));
    uint64_t least = (uint64_t)MIN(per_ns * MAX(WORTH_A_THREAD_NS, THIEF_NS * loop->threads), most);
    if (length < FEW_INDEXES) /* That is too little to go on, to keep many indexes from other threads. */
        least = MIN(least, loop->request.count / loop->threads / 2);
    return (struct pace){MAX(least, 1), MAX((uint64_t)most, 1)};
}

static uint64_t length_to_claim(const struct loop *loop, struct pace pace, const struct span *home,
                                uint64_t left)
{
    if (left / 2 < pace.least)
        return MIN(left, pace.most);
    uint64_t length = MIN(MAX(left / MIN(loop->threads, MOST_SPAN_PARTS), pace.least), pace.most);
    bool is_long = length / 2 >= ALIGNED_UNITS && length < left;
    return is_long ? length - (span_next(home) + length) % ALIGNED_UNITS : length;
}

/* Returns false once every unit has been claimed. */
ALWAYS_INLINE bool claim(struct loop *loop, struct claimer *claimer, struct pace pace, bool has_grain)
{
    uint64_t left = claimer->home ? span_left(claimer->home) : 0;
    if (left && spans_claim(claimer, has_grain ? 1 : length_to_claim(loop, pace, claimer->home, left)))
        return true;
    return rp_spans_steal(&loop->spans, claimer, claimer->home ? pace.least : pace.most);
}

/* Returns the time since the thread last looked. If a quiet loop has outlasted its forecast, it wakes
 * workers. */
static int64_t look_at_clock(rp_ctx *ctx, struct visit *visit)
{
    int64_t now = rp_sys_now(), took_ns = now - visit->looked_at;
    visit->looked_at = now;
    if (visit->is_quiet && now - visit->began_at > WORTH_A_WAKE_NS) {
        visit->is_quiet = false;
        rp_parts_end_quiet(ctx);
    }
    return took_ns;
}

ALWAYS_INLINE int run_ranges(rp_ctx *ctx, struct loop *loop, struct visit *visit, bool has_grain)
{
    const struct loop_request request = loop->request;
    struct claimer *claimer = &visit->claimer;
    struct pace pace = {1, 1};
    while (!part_has_failed(&loop->part)) {
        if (!claim(loop, claimer, pace, has_grain)) {
            if (ctx->origin == &loop->part)
                rp_parts_retire(ctx);
            break;
        }
        size_t begin = has_grain ? claimer->begin * request.grain : claimer->begin;
        size_t length = has_grain ? MIN(request.grain, request.count - begin) : claimer->end - begin;
        int result = rp_ctx_status(ctx);
        if (result != RP_OK || (result = request.fn(ctx, request.arg, begin, begin + length)) != 0)
            return result;
        if (ctx->message)
            rp_ctx_set_message(ctx, NULL);
        if (visit->helper && visit->helper->is_needed(visit->helper)) {
            rp_spans_leave(claimer);
            break;
        }
        visit->units += has_grain ? 1 : length;
        if (!has_grain)
            pace = pace_after(loop, length, look_at_clock(ctx, visit));
        else if (visit->is_quiet && (visit->units < RANGES_PER_LOOK || visit->units % RANGES_PER_LOOK == 0))
            look_at_clock(ctx, visit);
    }
    return RP_OK;
}

static int visit_loop(rp_ctx *ctx, struct loop *loop, struct visit *visit)
{
    return loop->request.grain ? run_ranges(ctx, loop, visit, true) : run_ranges(ctx, loop, visit, false);
}

/* The shared part's function, which every thread but the owner runs. */
static int help(rp_ctx *ctx, void *arg)
{
    struct loop *loop = arg;
    int places_on = ctx->worker - loop->owner + (ctx->worker < loop->owner ? (int)loop->threads : 0);
    struct visit visit = {.claimer = rp_spans_enter(&loop->spans, (unsigned)places_on),
                          .helper = ctx->helper,
                          .looked_at = rp_sys_now()};
    return visit_loop(ctx, loop, &visit);
}

/* The units that the owner can run while the others join in and leave. It is a power of two, so that spans
 * stay where they were while the forecast wavers. */
static uint64_t head_start(uint64_t units, struct forecast forecast)
{
    uint64_t extra =
        forecast.work_ns == NEVER ? 0 : units / (uint64_t)MAX(forecast.work_ns / HEAD_START_NS, 2);
    return extra ? UINT64_C(1) << (63 - __builtin_clzll(extra)) : 0;
}

static uint64_t tags_for(struct forecast forecast)
{
    bool is_large = forecast.work_ns != NEVER && is_worth_sharing(forecast.work_ns);
    return SLOT_SHARED | (forecast.repays_wake ? 0 : SLOT_QUIET) | (is_large ? SLOT_LARGE : 0);
}

/* Withdraws the loop's offer, and notes how long one thread would have taken over it all. */
static void end_sharing(rp_ctx *ctx, const struct loop *loop, const struct visit *visit, uint64_t units)
{
    int64_t now = loop->request.grain ? rp_sys_now() : visit->looked_at;
    double unit_ns = visit->units ? (double)(now - visit->began_at) / (double)visit->units : 0;
    rp_parts_withdraw(ctx);
    if (visit->units < units) /* Other threads' units may have been dearer. */
        now = rp_sys_now();
    double work_ns = MAX(unit_ns * (double)units, (double)(now - visit->began_at));
    if (!part_has_failed(&loop->part))
        rp_history_note(&ctx->deque->history, loop->request.fn, loop->request.count, work_ns, now);
}

static int run_as_owner(rp_ctx *ctx, const struct loop_request *request, uint64_t units, bool is_shared)
{
    const struct sched *sched = ctx->sched;
    int64_t now = rp_sys_now();
    struct forecast forecast = {0};
    int64_t burst_gap_ns = sched->idle_mode == RP_IDLE_LOW_LATENCY ? SPIN_BELOW_NS : BURST_GAP_NS;
    if (is_shared)
        forecast = rp_history_forecast(&ctx->deque->history, request->fn, request->count, now, burst_gap_ns);
    uint64_t threads = workers_serving(sched) + load_relaxed(&sched->callers) + (ctx->worker == NO_WORKER);
    /* A thread that is alone pays for each span, so a short loop has few. */
    uint64_t spans =
        MIN(MIN(threads, units), (uint64_t)MIN(forecast.work_ns / WORTH_A_THREAD_NS, MOST_SPANS));
    spans = MAX(spans, 1);
    struct span *memory =
        __builtin_alloca_with_align(spans * sizeof *memory, alignof(struct span) * CHAR_BIT);
    struct loop loop = {.part = {.fn = help, .arg = &loop},
                        .request = *request,
                        .threads = (unsigned)MAX(threads, 1),
                        .owner = ctx->worker,
                        .is_brief = is_shared && forecast.work_ns <= RANGE_NS,
                        .spans = {.all = memory, .count = (unsigned)spans, .spin_rate = sched->spin_rate}};
    struct visit visit = {.claimer =
                              rp_spans_fill(&loop.spans, units, spans > 1 ? head_start(units, forecast) : 0),
                          .is_quiet = is_shared && !forecast.repays_wake};
    if (is_shared)
        rp_parts_offer(ctx, &loop.part, tags_for(forecast));
    /* A wake's own time must not make the loop seem to need one. */
    visit.began_at = visit.looked_at = forecast.repays_wake ? rp_sys_now() : now;
    int result = visit_loop(ctx, &loop, &visit);
    if (result != 0)
        rp_parts_fail(&loop.part, ctx, result);
    if (is_shared)
        end_sharing(ctx, &loop, &visit, units);
    return rp_parts_collect(ctx, &loop.part);
}

int rp_loop_run(rp_ctx *ctx, void *arg)
{
    const struct loop_request *request = arg;
    if (request->count == 0)
        return RP_OK;
    uint64_t units = (request->count - 1) / MAX(request->grain, 1) + 1;
    struct stash earlier;
    ctx_stash_message(ctx, &earlier);
    bool opened = units > 1 && rp_parts_open(ctx);
    int result = run_as_owner(ctx, request, units, units > 1 && parts_can_offer(ctx));
    if (opened)
        rp_parts_close(ctx);
    rp_ctx_unstash_message(ctx, &earlier, result == 0);
    return result;
}
