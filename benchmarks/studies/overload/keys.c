/* Whether the cost of a keyed submit stays level as dead jobs or keys pile up. */
#include "pools.h"

static int64_t time_merge_and_cancel(int times)
{
    rp_pool *pool = make_pool((rp_config){.workers = 1, .capacity = (size_t)times});
    occupy_workers(pool, 1, (rp_job){.key = "key"});
    int64_t begin = now_ns();
    for (int i = 0; i < times; i++) {
        rp_token *token;
        check(rp_token_create(&token, NULL, RP_FOREVER));
        /* Every earlier job is dead, so none merges. */
        submit(pool, (rp_job){.fn = do_nothing, .key = "key", .key_mode = RP_KEY_MERGE, .token = token});
        rp_token_cancel(token);
        rp_token_release(token);
    }
    int64_t took = now_ns() - begin;
    abandon_pool(pool);
    return took;
}

CASE(merge_and_cancel)
{
    title("merge and cancel on one key");
    report_ms("2,000 times", time_merge_and_cancel(2000));
    report_ms("20,000 times", time_merge_and_cancel(20000));
}

CASE(million_keys)
{
    enum {
        KEYS = 1000000
    };
    title("the key table grows to a million keys");
    rp_pool *pool = make_pool((rp_config){.workers = 1, .capacity = KEYS});
    occupy_workers(pool, 1, (rp_job){0});
    int64_t begin = now_ns(), before = begin, longest = 0;
    for (int64_t key = 0; key < KEYS; key++) {
        submit(pool, (rp_job){.fn = do_nothing, .key_bytes = &key, .key_len = sizeof key});
        int64_t after = now_ns();
        longest = after - before > longest ? after - before : longest;
        before = after;
    }
    report("mean submit", (double)(before - begin) / KEYS, "ns");
    report_ms("longest submit", longest);
    require(stats_of(pool).queued == KEYS, "every job waits");
    abandon_pool(pool);
}
