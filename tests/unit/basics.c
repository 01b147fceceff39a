/* Results, the version and deadlines. */
#include "fixture.h"

#include <limits.h>

SUITE(basics);

Test(basics, results_keep_their_numbers_and_each_has_its_own_text)
{
    static const int results[] = {RP_EFULL,    RP_ETIMEDOUT, RP_ECANCELED, RP_ECLOSED, RP_EFINISHED,
                                  RP_EALREADY, RP_EINVAL,    RP_ENOMEM,    RP_EEXIST,  RP_ENOENT,
                                  RP_EDEADLK,  RP_EPANIC,    RP_EFORKED};
    for (int i = 0; i < (int)COUNT_OF(results); i++) {
        const char *text = rp_strerror(results[i]);
        EXPECT_EQ(results[i], -5001 - i);
        EXPECT(strcmp(text, rp_strerror(RP_OK)) != 0);
        EXPECT(strcmp(text, rp_strerror(INT_MAX)) != 0);
        for (int j = 0; j < i; j++)
            EXPECT(strcmp(text, rp_strerror(results[j])) != 0);
    }
}

Test(basics, any_number_has_a_text)
{
    static const int numbers[] = {INT_MIN, RP_EFORKED - 1, RP_EFULL + 1, -1, RP_OK, 1, INT_MAX};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        EXPECT_GE(strlen(rp_strerror(numbers[i])), 1);
}

Test(basics, version_is_the_projects)
{
    EXPECT_STR(rp_version(), PROJECT_VERSION);
}

Test(basics, deadlines_count_from_now_on_the_monotonic_clock)
{
    int64_t before = now_ns();
    rp_deadline in_ms = rp_in_ms(1500), in_ns = rp_in_ns(1500);
    int64_t after = now_ns();
    EXPECT_IN(in_ms.ns - 1500 * NS_PER_MS, before, after);
    EXPECT_IN(in_ns.ns - 1500, before, after);
}

Test(basics, deadlines_saturate)
{
    rp_deadline huge[] = {rp_in_ms(INT64_MAX), rp_in_ms(INT64_MAX / NS_PER_MS), rp_in_ns(INT64_MAX)};
    for (size_t i = 0; i < COUNT_OF(huge); i++) {
        EXPECT_GE(huge[i].ns, INT64_MAX / 2);
        EXPECT_EQ(rp_remaining_ms(huge[i]), INT_MAX);
    }
}

Test(basics, no_time_from_now_is_past_and_neither_forever_nor_no_wait)
{
    static const int64_t spans[] = {0, -1, -FAR_NS, INT64_MIN};
    for (size_t i = 0; i < 2 * COUNT_OF(spans); i++) {
        rp_deadline deadline = (i % 2 ? rp_in_ms : rp_in_ns)(spans[i / 2]);
        EXPECT(deadline.ns != RP_FOREVER.ns && deadline.ns != RP_NO_WAIT.ns);
        EXPECT_GE(now_ns(), deadline.ns);
        EXPECT_EQ(rp_remaining_ms(deadline), 0);
    }
}

Test(basics, remaining_time_suits_poll)
{
    EXPECT_EQ(rp_remaining_ms(RP_FOREVER), -1);
    EXPECT_EQ(rp_remaining_ms(RP_NO_WAIT), 0);
    EXPECT_EQ(rp_remaining_ms((rp_deadline){INT64_MIN}), 0);
    int64_t before = now_ns();
    rp_deadline deadline = {before + FAR_NS + NS_PER_MS / 2};
    int64_t remaining_ns = rp_remaining_ms(deadline) * NS_PER_MS;
    EXPECT_IN(remaining_ns, deadline.ns - now_ns(), FAR_NS + NS_PER_MS);
}
