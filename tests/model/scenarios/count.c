/* The count of a token's or a name's jobs by itself, while its stripes are opened and folded. */
#include "sync/count.h"

#include "explorer/model.h"

static struct job_count count;
static unsigned zeros;

static void leave(unsigned thread)
{
    zeros += count_leave(&count, thread, 1) != COUNT_HAS_JOBS;
}

static void open_stripes_and_pass_a_job(void)
{
    CHECK(!count_enter(&count, 1));
    rp_count_open(&count);
    leave(1);
}

static void pass_a_job_between_stripes(void)
{
    CHECK(!count_enter(&count, 2));
    leave(3);
}

SCENARIO(count, job_stays_counted_while_stripes_are_opened_and_folded, LONG, WEAK)
{
    count = (struct job_count){0};
    zeros = 0;
    count_enter(&count, 0);
    set_racing(true);
    unsigned first = spawn(open_stripes_and_pass_a_job), second = spawn(pass_a_job_between_stripes);
    CHECK(!rp_count_watch(&count));
    CHECK(count_jobs(&count) - 1 < 3);
    join(first);
    join(second);
    set_racing(false);
    CHECK(zeros == 0);
    CHECK(count_leave(&count, 0, 1) == COUNT_IS_ZERO_AND_WATCHED && count_jobs(&count) == 0);
    rp_count_destroy(&count);
}

static void leave_last(void)
{
    leave(1);
}

SCENARIO(count, zero_is_seen_once_by_the_last_job_or_the_fold, SMALL, WEAK)
{
    count = (struct job_count){0};
    zeros = 0;
    count_enter(&count, 0);
    rp_count_open(&count);
    set_racing(true);
    unsigned last = spawn(leave_last);
    bool by_fold = rp_count_watch(&count);
    join(last);
    set_racing(false);
    CHECK(zeros + by_fold == 1 && count_jobs(&count) == 0);
    SOMETIMES(by_fold);
    rp_count_destroy(&count);
}

static void open_stripes(void)
{
    rp_count_open(&count);
}

SCENARIO(count, stripes_are_filled_in_before_another_thread_uses_them, SMALL, WEAK)
{
    count = (struct job_count){0};
    count_enter(&count, 0);
    set_racing(true);
    unsigned opener = spawn(open_stripes);
    CHECK(!count_enter(&count, 2));
    join(opener);
    CHECK(!rp_count_watch(&count) && count_jobs(&count) == 2);
    rp_count_destroy(&count);
}
