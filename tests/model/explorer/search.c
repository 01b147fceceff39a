/*
 * The systematic search: every schedule with at most a few preemptions, after Musuvathi and Qadeer's CHESS.
 * An injected timeout, a spurious wake and a load that is fresher than it must be each count as one: the
 * usual load on weak memory is the stalest, as other machines have only fresh ones.
 *
 * A schedule is the list of its detours: the questions that did not get the usual answer. Each run notes the
 * detours that it could still afford after its last one, and each of those is then run in turn.
 *
 * Nothing is gained by preempting just before a word that no other thread contends for. Which words those are
 * is learnt on the way, so the search is repeated until a whole pass has found no new one.
 */
#include "explorer/machine.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MOST_DETOURS = 256,
    MOST_FORKS = 1 << 20
};

static struct detour {
    uint32_t question; /* its number in the run */
    unsigned answer;
} detours[MOST_DETOURS];
static size_t detour_count, detours_taken;

/* A stack: those of the runs that led to this one, then its own. */
static struct fork {
    uint32_t question, options;
    int cost;
} forks[MOST_FORKS];
static size_t fork_count;

static uint32_t questions;
static int budget;

static int cost_of(enum question question)
{
    const int out_of_reach = budget + 1;
    switch (question) {
    case ASK_INTERRUPT:
        return 1;
    case ASK_STORE:
        return run.racing ? 1 : out_of_reach;
    case ASK_SUCCESSOR:
    case ASK_WOKEN:
        return run.racing ? run.scenario->size >= LONG : out_of_reach;
    case ASK_INTERRUPT_IDLY:
    case ASK_FREEZE_IDLY:
    case ASK_VARY:
        return out_of_reach;
    default:
        return 0;
    }
}

static unsigned answer(enum question question, uint32_t options)
{
    questions++;
    uint32_t unusual = options & (options - 1);
    if (detours_taken < detour_count) {
        const struct detour *detour = &detours[detours_taken];
        if (detour->question != questions)
            return LOWEST(options);
        if (!(unusual & BIT(detour->answer)))
            fail("the schedule does not fit this build and scenario");
        detours_taken++;
        return detour->answer;
    }
    if (unusual && cost_of(question) <= budget) {
        CHECK(fork_count < MOST_FORKS);
        forks[fork_count++] = (struct fork){questions, unusual, cost_of(question)};
    }
    return LOWEST(options);
}

static void print_schedule(FILE *to)
{
    fputs("usual", to);
    for (size_t i = 0; i < detour_count; i++)
        fprintf(to, ",%" PRIu32 ":%u", detours[i].question, detours[i].answer);
}

static void follow_detours(int budget_left)
{
    static const struct strategy strategy = {answer, print_schedule};
    budget = budget_left;
    questions = 0;
    detours_taken = 0;
    run_once(&strategy);
    if (detours_taken < detour_count)
        fail("the run ended before its schedule did");
}

/* Returns false if it ran out of schedules. */
static bool explore(int budget_left, uint64_t *schedules_left)
{
    if (*schedules_left == 0)
        return false;
    --*schedules_left;
    size_t first = fork_count;
    follow_detours(budget_left);
    CHECK(detour_count < MOST_DETOURS);
    struct detour *detour = &detours[detour_count++];
    bool is_whole = true;
    for (size_t i = first, end = fork_count; i < end; i++) {
        for (uint32_t left = forks[i].options; left && is_whole; left &= left - 1) {
            *detour = (struct detour){forks[i].question, LOWEST(left)};
            is_whole = explore(budget_left - forks[i].cost, schedules_left);
        }
    }
    detour_count--;
    fork_count = first;
    return is_whole;
}

struct search search_all(int preemptions, uint64_t most_schedules)
{
    uint64_t left = most_schedules;
    /* The cheap bounds first: they find the simplest failure, and most of the contended words. */
    int bound = run.scenario->size == TINY ? preemptions : 0;
    while (bound <= preemptions) {
        size_t known = heap_contended_words();
        if (!explore(bound, &left))
            break;
        bound += heap_contended_words() == known;
    }
    return (struct search){most_schedules - left, bound - 1};
}

bool search_replay(const char *text)
{
    int length = 0;
    sscanf(text, "usual%n", &length);
    if (length == 0)
        return false;
    for (text += length; *text; text += length) {
        struct detour *detour = &detours[detour_count++];
        if (detour_count == MOST_DETOURS ||
            sscanf(text, ",%9" SCNu32 ":%2u%n", &detour->question, &detour->answer, &length) != 2 ||
            detour->answer >= 32)
            return false;
    }
    follow_detours(0);
    return true;
}
