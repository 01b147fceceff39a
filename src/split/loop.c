/*
 * A loop is one shared part. Every thread that runs it claims ranges from one cursor, so a worker can join in
 * or leave between any two. Ranges shrink towards the end, as in Polychronopoulos and Kuck's guided
 * self-scheduling, and each thread also sizes its own by the clock: long enough to be cheap, and short enough
 * to stay responsive.
 */
#include "split/loop.h"

#include "split/parts.h"

enum {
    RANGE_NS = 100000, /* a range aims to take this long, which bounds how late a job or a cancel is seen */
    CLAIM_NS =
        150, /* with no grain, a range lasts at least this for each thread, as they claim one at a time */
    MOST_GROWTH = 16, /* from one range to the next, in case the first indexes were unusually cheap */
    FIRST_PARTS = 16, /* with no grain, a thread's first range is this part of its even share */
    SHARE_PARTS = 2   /* and no range is more than this part of its even share of what remains */
};

struct loop {
    struct part part;
    struct loop_request request;
    size_t threads;
    alignas(CACHE_LINE) word next;
};

/* How long a thread would like its next range to be, at most and at least. */
struct stride {
    size_t most, least;
};

static bool claim(struct loop *loop, struct stride stride, size_t *begin, size_t *end)
{
    size_t count = loop->request.count, length;
    prefetch_for_write((uintptr_t)&loop->next);
    do { /* A swap fails only because another thread's went in. */
        *begin = load_relaxed(&loop->next);
        if (*begin >= count)
            return false;
        size_t share = (count - *begin) / (loop->threads * SHARE_PARTS);
        length = MIN(MAX(MIN(share, stride.most), stride.least), count - *begin);
        if (count <
            SIZE_MAX / MOST_THREADS / 2) { /* Adding never fails, and this cursor has room to overshoot. */
            *begin = fetch_add(&loop->next, length);
            break;
        }
    } while (!compare_swap(&loop->next, *begin, *begin + length));
    if (*begin >= count)
        return false;
    *end = *begin + MIN(length, count - *begin);
    if (*end == count)
        store_relaxed(&loop->part.exhausted, 1);
    return true;
}

static struct stride next_stride(const struct loop *loop, size_t length, int64_t took_ns)
{
    double per_ns = (double)length / (double)MAX(took_ns, 1);
    double ceiling = MIN((double)length * MOST_GROWTH, (double)(SIZE_MAX / 2));
    size_t least = (size_t)MIN(per_ns * CLAIM_NS * (double)loop->threads, ceiling);
    if (length <
        MOST_GROWTH) /* A few indexes say too little about the rest to keep them from other threads. */
        least = MIN(least, loop->request.count / (loop->threads * SHARE_PARTS));
    return (struct stride){(size_t)MIN(per_ns * RANGE_NS, ceiling),
                           MAX(loop->request.grain ? loop->request.grain : least, 1)};
}

static int run_ranges(rp_ctx *ctx, void *arg)
{
    struct loop *loop = arg;
    const struct loop_request *request = &loop->request;
    struct stride stride = {request->grain ? 0 : request->count / (loop->threads * FIRST_PARTS),
                            MAX(request->grain, 1)};
    struct helper *helper = ctx->origin == &loop->part ? ctx->helper : NULL;
    int64_t started_at = rp_sys_now();
    while (!part_is_spent(&loop->part)) {
        size_t begin, end;
        int result = rp_ctx_status(ctx);
        if (result != RP_OK)
            return load_relaxed(&loop->next) >= request->count ? RP_OK : result;
        if (!claim(loop, stride, &begin, &end)) {
            /* The last claimer may be preempted before it says so, and thieves would keep coming back. */
            store_relaxed(&loop->part.exhausted, 1);
            break;
        }
        if ((result = request->fn(ctx, request->arg, begin, end)) != 0)
            return result;
        if (ctx->message)
            rp_ctx_set_message(ctx, NULL);
        if (end == request->count || (helper && helper->is_needed(helper)))
            break;
        int64_t now = rp_sys_now();
        stride = next_stride(loop, end - begin, now - started_at);
        started_at = now;
    }
    return RP_OK;
}

int rp_loop_run(rp_ctx *ctx, void *request)
{
    const struct sched *sched = ctx->sched;
    struct loop loop = {.part = {.fn = run_ranges, .arg = &loop}, .request = *(struct loop_request *)request};
    loop.threads = workers_serving(sched) + load_relaxed(&sched->callers) + (ctx->worker == NO_WORKER);
    loop.threads = MAX(loop.threads, 1);
    struct stash earlier;
    ctx_stash_message(ctx, &earlier);
    bool splits = loop.request.count > MAX(loop.request.grain, 1);
    bool opened = splits && rp_parts_open(ctx);
    bool is_offered = splits && rp_parts_offer(ctx, &loop.part, SLOT_SHARED);
    int result = run_ranges(ctx, &loop);
    if (result != 0)
        rp_parts_fail(&loop.part, ctx, result);
    if (is_offered)
        rp_parts_withdraw(ctx);
    result = rp_parts_collect(ctx, &loop.part);
    if (opened)
        rp_parts_close(ctx);
    rp_ctx_unstash_message(ctx, &earlier, result == 0);
    return result;
}
