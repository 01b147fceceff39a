/* One thread that waits for room, against threads that take any room at once and never wait. */
#include "overload.h"
#include "pools.h"

#define MEASURE_NS (100 * MS)
#define LONGEST_NS (1000 * MS) /* the rivals then give up, so that the run ends even if they always win */

enum {
    RIVALS = 2
};

static int (*shared_offer)(rp_deadline deadline);
static _Atomic int64_t stop_at;

static void *keep_trying(void *unused)
{
    while (now_ns() < stop_at) {
        int result = shared_offer(RP_NO_WAIT);
        check(result == RP_EFULL ? RP_OK : result);
    }
    return unused;
}

void measure_overtaking(int (*offer)(rp_deadline deadline))
{
    title("a blocked submitter against %d that only try", RIVALS);
    shared_offer = offer;
    int64_t start = now_ns();
    stop_at = start + LONGEST_NS;
    struct team rivals = start_team(RIVALS, keep_trying, NULL);
    _Atomic int64_t longest = 0;
    for (int64_t begin; (begin = now_ns()) < start + MEASURE_NS;) {
        check(offer(RP_FOREVER));
        raise_to(&longest, now_ns() - begin);
    }
    stop_at = 0;
    join_team(rivals);
    report_ms("longest wait", longest);
}
