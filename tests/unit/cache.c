/* The record cache and its slabs, with the trims made by hand. */
#include "job/cache.h"

#include "fixture.h"

SUITE(cache);

enum {
    BURST = 60000
};

static word family_records;
static struct record_cache cache;

struct user {
    struct magazine *magazines[RECORD_SIZES];
    struct record *held[BURST];
};

static struct user users[2];

/* Each record is marked with the place that holds it, so one that is purged or handed out twice shows. */
static void take(struct user *user, size_t index)
{
    enum record_size size = (enum record_size)(index % RECORD_SIZES);
    struct record *record = user->held[index] = cache_take(&cache, user->magazines, size, 0);
    EXPECT(record && record->size == size && !record->arg);
    record->arg = &user->held[index];
}

/* Returns whether the cache asks for a trim. */
static bool give(struct user *user, size_t index)
{
    EXPECT(user->held[index]->arg == &user->held[index]);
    user->held[index]->arg = NULL;
    return cache_give(&cache, user->magazines, user->held[index]);
}

/* Returns how many steps it took. */
static unsigned trim_until_freed(void)
{
    EXPECT_EQ(rp_cache_trim(&cache), TRIM_AGAIN);
    unsigned steps = 1, result;
    while ((result = rp_cache_trim(&cache)) == TRIM_GOES_ON)
        steps++;
    EXPECT_EQ(result, TRIM_FREED);
    return steps;
}

static void destroy_cache(void)
{
    for (size_t i = 0; i < COUNT_OF(users); i++)
        for (enum record_size size = 0; size < RECORD_SIZES; size++)
            free(users[i].magazines[size]);
    rp_cache_destroy(&cache);
}

Test(cache, a_trim_goes_in_steps_and_keeps_only_the_slabs_of_records_in_use)
{
    enum {
        KEEP_EVERY = 1000
    };
    rp_cache_init(&cache, &family_records);
    for (unsigned round = 0; round < 2; round++) {
        unsigned asked = 0;
        for (size_t i = 0; i < BURST; i++)
            if (round == 0 || i % KEEP_EVERY)
                take(users, i);
        EXPECT_IN(load_relaxed(&family_records), BURST, BURST + RECORD_SIZES * MOST_SLAB_RECORDS);
        for (size_t i = 0; i < BURST; i++)
            if (round == 1 || i % KEEP_EVERY)
                asked += give(users, i);
        EXPECT_EQ(asked, 1);
        EXPECT_GE(trim_until_freed(), 5);
        EXPECT_IN(load_relaxed(&family_records), 1, BURST / 10);
    }
    destroy_cache();
    EXPECT_EQ(load_relaxed(&family_records), 0);
}

Test(cache, a_small_burst_is_worth_a_trim_only_in_a_family_that_has_many_records)
{
    enum {
        SMALL_BURST = 600
    };
    rp_cache_init(&cache, &family_records);
    for (unsigned siblings_have_many = 0; siblings_have_many < 2; siblings_have_many++) {
        unsigned asked = 0;
        fetch_add(&family_records, (uint64_t)siblings_have_many * BURST);
        for (size_t i = 0; i < SMALL_BURST; i++)
            take(users, i);
        for (size_t i = 0; i < SMALL_BURST; i++)
            asked += give(users, i);
        EXPECT_EQ(asked, siblings_have_many);
    }
    trim_until_freed();
    destroy_cache();
}

static struct tally finished;

static void use_or_trim(unsigned index)
{
    if (index == COUNT_OF(users)) {
        while (tally_count(&finished) < COUNT_OF(users))
            rp_cache_trim(&cache);
        return;
    }
    for (unsigned round = 0; round < 4; round++) {
        for (size_t i = 0; i < BURST; i++)
            take(&users[index], i);
        for (size_t i = 0; i < BURST; i++)
            give(&users[index], i * 7 % BURST);
    }
    tally_add(&finished);
}

Test(cache, a_trim_takes_no_record_from_threads_that_race_with_it)
{
    rp_cache_init(&cache, &family_records);
    race(COUNT_OF(users) + 1, use_or_trim);
    destroy_cache();
    EXPECT_EQ(load_relaxed(&family_records), 0);
}
