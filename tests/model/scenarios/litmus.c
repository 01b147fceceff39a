/*
 * The machine itself, held against the standard litmus tests. Every schedule of each is run, and the outcome
 * must show on weak memory exactly if the test says so. It must never show where stores are seen at once.
 *
 * A thread is a string of operations, each a letter and a word from x to z. The outcome lists what the loads
 * returned, thread by thread; after a slash come the words' last values, if they matter.
 *
 *   r, a   a relaxed or acquiring load          w, l   a relaxed or releasing store of the digit that follows
 *   u      a read-modify-write that adds 1      c      a compare-and-swap that fails
 *   m      membarrier                           f      a futex wake
 *   R, W   a plain read or write, which the thread makes only if its last load, if any, returned more than 0
 */
#include "explorer/model.h"
#include "sys/futex.h"

#include <string.h>

enum {
    MOST_PROGRAMS = 4,
    WORDS = 3,
    OUTCOME_BYTES = 16
};

enum verdict {
    FORBIDDEN,
    ALLOWED,
    BEYOND_THE_MODEL /* C11 allows it, and the machine cannot produce it */
};

static const char race[] = "race"; /* as an outcome */

static struct test {
    const char *const *programs;
    word words[WORDS];
    char loaded[MOST_PROGRAMS][OUTCOME_BYTES];
} test;

static void run_program(void)
{
    char *loaded = test.loaded[this_thread() - 1];
    size_t loads = 0;
    for (const char *at = test.programs[this_thread() - 1]; *at; at += strcspn(at, " "), at += *at == ' ') {
        word *target = &test.words[at[1] >= 'x' ? at[1] - 'x' : 0];
        if (*at == 'r' || *at == 'a')
            loaded[loads++] = (char)('0' + (*at == 'r' ? load_relaxed(target) : load_acquire(target)));
        else if (*at == 'w')
            store_relaxed(target, (uint64_t)(at[2] - '0'));
        else if (*at == 'l')
            store_release(target, (uint64_t)(at[2] - '0'));
        else if (*at == 'u')
            fetch_add(target, 1);
        else if (*at == 'c')
            compare_swap(target, UINT64_MAX, 0);
        else if (*at == 'm')
            rp_sys_membarrier();
        else if (*at == 'f')
            rp_sys_futex_wake(target, 1);
        else if (loads == 0 || loaded[loads - 1] != '0')
            touch_plainly(target, sizeof *target, *at == 'W');
    }
}

static void litmus(enum verdict verdict, const char *outcome, const char *const programs[MOST_PROGRAMS])
{
    test = (struct test){.programs = programs};
    unsigned count = 0, races = 0;
    count_races(&races);
    for (; count < MOST_PROGRAMS && programs[count]; count++)
        spawn(run_program);
    set_racing(true);
    await_rest();
    set_racing(false);
    char seen[OUTCOME_BYTES] = "", *end = seen;
    for (unsigned i = 0; i < count; i++) {
        join(i + 1);
        end = stpcpy(end, test.loaded[i]);
    }
    *end++ = '/';
    for (unsigned i = 0; i < WORDS; i++)
        *end++ = (char)('0' + load_relaxed(&test.words[i]));

    bool shows = outcome == race ? races > 0 : strncmp(seen, outcome, strlen(outcome)) == 0;
    if (verdict == ALLOWED && memory_is_weak())
        SOMETIMES(shows);
    else
        CHECK(!shows);
}

#define LITMUS(name, verdict, outcome, ...)                                   \
    SCENARIO(litmus, name, TINY, ONE_CPU | WEAK)                              \
    {                                                                         \
        litmus(verdict, outcome, (const char *[MOST_PROGRAMS]){__VA_ARGS__}); \
    }

/* Message passing */
LITMUS(mp_relaxed, ALLOWED, "10", "wx1 wy1", "ry rx")
LITMUS(mp_release_only, ALLOWED, "10", "wx1 ly1", "ry rx")
LITMUS(mp_acquire_only, ALLOWED, "10", "wx1 wy1", "ay rx")
LITMUS(mp_release_acquire, FORBIDDEN, "10", "wx1 ly1", "ay rx")
LITMUS(mp_fence_acquire, FORBIDDEN, "10", "wx1 uz wy1", "ay rx")
LITMUS(mp_release_fence, FORBIDDEN, "10", "wx1 ly1", "ry uz rx")
LITMUS(mp_fence_relaxed, ALLOWED, "10", "wx1 uz wy1", "ry rx")
LITMUS(mp_membarrier, FORBIDDEN, "10", "wx1 wy1", "ry m rx")

/* Store buffering */
LITMUS(sb_release_acquire, ALLOWED, "00", "lx1 ay", "ly1 ax")
LITMUS(sb_one_fence, ALLOWED, "00", "ux ay", "ly1 ax")
LITMUS(sb_two_fences, FORBIDDEN, "00", "ux ry", "uy rx")
LITMUS(sb_failed_swaps, FORBIDDEN, "00", "wx1 cz ry", "wy1 cz rx")
LITMUS(sb_futex, FORBIDDEN, "00", "wx1 fz ry", "uy rx")
LITMUS(sb_membarrier, FORBIDDEN, "00", "wx1 ry", "wy1 m rx")

/* Coherence */
LITMUS(corr, FORBIDDEN, "10", "wx1", "rx rx")
LITMUS(corr_middle_store, ALLOWED, "11", "wx1 wx2 wy1", "ry rx")
LITMUS(corr_two_readers, FORBIDDEN, "1221", "wx1", "wx2", "rx rx", "rx rx")
LITMUS(cowr, FORBIDDEN, "2/1", "wx1 rx", "wx2")
LITMUS(corw, FORBIDDEN, "2/2", "rx wx1", "wx2")

/* Write-to-read causality */
LITMUS(wrc_relaxed, ALLOWED, "110", "wx1", "ax wy1", "ay rx")
LITMUS(wrc_release_acquire, FORBIDDEN, "110", "wx1", "rx ly1", "ay rx")
LITMUS(isa2_release_acquire, FORBIDDEN, "110", "wx1 ly1", "ay lz1", "az rx")
LITMUS(isa2_relaxed_link, ALLOWED, "110", "wx1 ly1", "ry lz1", "az rx")

/* Independent reads of independent writes. C11 allows the first, though neither x86 nor Arm shows it. */
LITMUS(iriw_release_acquire, ALLOWED, "1010", "lx1", "ly1", "ax ay", "ay ax")
LITMUS(iriw_fences, FORBIDDEN, "1010", "wx1", "wy1", "rx cz ry", "ry cz rx")

/* Release sequences. As in C++20, and unlike C11, a later store by the releasing thread ends one. */
LITMUS(sequence_goes_through_a_change, FORBIDDEN, "20", "wx1 ly1", "uy", "ay rx")
LITMUS(sequence_ends_at_anothers_store, ALLOWED, "120", "wx1 ly1", "ry wy2", "ay rx")
LITMUS(sequence_ends_at_its_own_store, ALLOWED, "20", "wx1 ly1 wy2", "ay rx")

/* Load buffering, and stores that land in another order than they ran. */
LITMUS(lb_relaxed, BEYOND_THE_MODEL, "11", "rx wy1", "ry wx1")
LITMUS(two_plus_two_writes, BEYOND_THE_MODEL, "/11", "wx1 wy2", "wy1 wx2")
LITMUS(s_relaxed, BEYOND_THE_MODEL, "1/2", "wx2 wy1", "ry wx1")

/* Plain memory */
LITMUS(plain_release_acquire, FORBIDDEN, race, "Wx ly1", "ay Rx")
LITMUS(plain_write_after_the_release, ALLOWED, race, "ly1 Wx", "ay Rx")
LITMUS(plain_release_only, ALLOWED, race, "Wx ly1", "ry Rx")
LITMUS(plain_acquire_only, ALLOWED, race, "Rx wy1", "ay Wx")
LITMUS(plain_fences_and_a_store, FORBIDDEN, race, "Wx cz wy1", "ry cz Wx")
LITMUS(plain_fences_alone, ALLOWED, race, "Wx uy", "uz Rx")
LITMUS(plain_reads, FORBIDDEN, race, "Rx", "Rx")
LITMUS(plain_against_atomic, ALLOWED, race, "Wx", "rx")
