/* The explorer's command line, and its reports. */
#include "explorer/machine.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    ANY_PREEMPTIONS = INT8_MAX,
    MOST_WEAKENED = 512,
    MOST_WITNESSES = 8,    /* in one scenario */
    THOROUGH_RANDOM = 1000 /* schedules, in which SOMETIMES must hold */
};

static const char usage[] =
    "Usage: ringpool-model [OPTION...]\n"
    "Runs the library's sources under many schedules, and stops at the first that fails.\n"
    "\n"
    "  --scenario PREFIX   only scenarios whose names begin so\n"
    "  --machine NAME,...  only these of one-cpu, spinning, weak, fenced and sandboxed\n"
    "  --preemptions N     every schedule with up to N, or fewer in larger scenarios (default 1)\n"
    "  --most N            cut that search short after N schedules of a scenario on a machine\n"
    "  --random N          random schedules for each scenario on each machine (default 1000)\n"
    "  --only-random       no systematic search\n"
    "  --seed N            the first of their seeds (default 1)\n"
    "  --replay SCHEDULE   run one schedule, as a failure prints it, and show its steps\n"
    "  --orderings         list the acquires and releases, and those that each scenario reaches\n"
    "  --weaken ORDERING   make one of them relaxed, named as that list names it; may be repeated\n";

static const char *const machine_names[] = {"one-cpu", "spinning", "weak", "fenced", "sandboxed"};

static struct options {
    const char *scenario, *replay;
    uint32_t machines;
    uint64_t preemptions, most, random, seed;
    bool only_random, lists_orderings;
    const char *weakened[MOST_WEAKENED];
    size_t weakened_count;
} options = {
    .scenario = "", .machines = ANY_MACHINE, .preemptions = 1, .most = UINT64_MAX, .random = 1000, .seed = 1};

static struct scenario *scenarios, **last_scenario = &scenarios;
static uint64_t total_systematic, total_random;

void scenario_register(struct scenario *scenario)
{
    *last_scenario = scenario;
    last_scenario = &scenario->next;
}

void fail(const char *format, ...)
{
    char reason[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    fflush(stdout);
    fprintf(stderr, "FAILED %s: %s\nReplay: %s --scenario %s --machine %s --replay ", run.scenario->name,
            reason, program_invocation_name, run.scenario->name, machine_names[LOWEST(run.machine)]);
    run.strategy->print_schedule(stderr);
    for (size_t i = 0; i < options.weakened_count; i++)
        fprintf(stderr, " --weaken '%s'", options.weakened[i]);
    fputc('\n', stderr);
    _exit(EXIT_FAILURE);
}

static struct witness {
    const char *condition;
    bool held;
} witnesses[MOST_WITNESSES];
static size_t witness_count;

void witness(bool holds, const char *condition)
{
    size_t i = 0;
    while (i < witness_count && witnesses[i].condition != condition)
        i++;
    if (i == witness_count) {
        CHECK(witness_count < MOST_WITNESSES);
        witnesses[witness_count++] = (struct witness){condition, false};
    }
    witnesses[i].held |= holds;
}

/* A search that was cut short need not have found them. */
static void check_witnesses(void)
{
    bool thorough = run.scenario->size == TINY || options.random >= THOROUGH_RANDOM;
    for (; witness_count > 0; witness_count--) {
        if (witnesses[witness_count - 1].held || !thorough || options.weakened_count > 0)
            continue;
        fprintf(stderr, "FAILED %s: no schedule had %s\n", run.scenario->name,
                witnesses[witness_count - 1].condition);
        exit(EXIT_FAILURE);
    }
}

/* The signal comes from the library's own code, so stdio is not in use. */
static void on_fault(int signal, siginfo_t *info, void *context)
{
    (void)context;
    if (signal == SIGABRT) /* It has no address, and what lies in that field would differ in a replay. */
        fail("thread %u aborted", run.thread);
    fail("thread %u got signal %d at address %p", run.thread, signal, info->si_addr);
}

static _Noreturn void refuse(const char *what, const char *text)
{
    fprintf(stderr, "ringpool-model: %s: '%s'\n", what, text);
    exit(2);
}

static uint64_t number(const char *text, uint64_t most)
{
    char *end;
    uint64_t value = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || value > most)
        refuse("not a number, or too large", text);
    return value;
}

static uint32_t machines_named(char *list)
{
    uint32_t machines = 0;
    for (const char *name; (name = strsep(&list, ","));) {
        uint32_t named = 0;
        for (uint32_t left = ANY_MACHINE; left; left &= left - 1)
            if (strcmp(name, machine_names[LOWEST(left)]) == 0)
                named = BIT(LOWEST(left));
        if (!named)
            refuse("no such machine", name);
        machines |= named;
    }
    return machines;
}

static void parse(int argc, char **argv)
{
    static const struct option known[] = {{"scenario", required_argument, NULL, 's'},
                                          {"machine", required_argument, NULL, 'm'},
                                          {"preemptions", required_argument, NULL, 'p'},
                                          {"most", required_argument, NULL, 'M'},
                                          {"random", required_argument, NULL, 'n'},
                                          {"seed", required_argument, NULL, 'e'},
                                          {"replay", required_argument, NULL, 'r'},
                                          {"only-random", no_argument, NULL, 'R'},
                                          {"orderings", no_argument, NULL, 'o'},
                                          {"weaken", required_argument, NULL, 'w'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        if (option == 's') {
            options.scenario = optarg;
        } else if (option == 'm') {
            options.machines = machines_named(optarg);
        } else if (option == 'r') {
            options.replay = optarg;
        } else if (option == 'R') {
            options.only_random = true;
        } else if (option == 'o') {
            options.lists_orderings = true;
        } else if (option == 'w') {
            if (options.weakened_count == MOST_WEAKENED || !sites_weaken(optarg))
                refuse("no such ordering, or too many", optarg);
            options.weakened[options.weakened_count++] = optarg;
        } else if (option == 'p') {
            options.preemptions = number(optarg, ANY_PREEMPTIONS);
        } else if (option == 'M') {
            options.most = number(optarg, INT64_MAX);
        } else if (option == 'n') {
            options.random = number(optarg, INT64_MAX);
        } else if (option == 'e') {
            options.seed = number(optarg, INT64_MAX);
        } else {
            fputs(usage, option == 'h' ? stdout : stderr);
            exit(option == 'h' ? 0 : 2);
        }
    }
    if (optind < argc)
        refuse("unexpected argument", argv[optind]);
}

static _Noreturn void replay(const char *schedule)
{
    run.tracing = true;
    if (!search_replay(schedule))
        search_randomly(number(schedule, UINT64_MAX), 1);
    puts("This schedule passed.");
    exit(0);
}

static struct search search_systematically(void)
{
    static const int fewer[] = {[SMALL] = 0, [MEDIUM] = 1, [LONG] = 1, [VAST] = 2};
    enum size size = run.scenario->size;
    heap_forget_contention();
    if (size == TINY)
        return search_all(ANY_PREEMPTIONS, UINT64_MAX);
    return search_all(MAX((int)options.preemptions - fewer[size], 0), options.most);
}

static void explore(void)
{
    enum size size = run.scenario->size;
    uint64_t random = size == TINY ? 0 : options.random;
    heap_forget_contention();
    search_randomly(options.seed, random);
    struct search search =
        size == RANDOM_ONLY || options.only_random ? (struct search){0} : search_systematically();
    total_random += random;
    total_systematic += search.schedules;
    printf("%-72s %-9s %8" PRIu64 " random %9" PRIu64 " systematic", run.scenario->name,
           machine_names[LOWEST(run.machine)], random, search.schedules);
    if (search.schedules > 0 && size != TINY)
        printf(search.preemptions < 0 ? " (cut short)" : " (all with preemptions: %d)", search.preemptions);
    putchar('\n');
    if (options.lists_orderings)
        sites_print_reached();
    fflush(stdout);
    check_witnesses();
}

int main(int argc, char **argv)
{
    parse(argc, argv);
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGBUS, &action, NULL);
    sigaction(SIGABRT, &action, NULL);
    if (options.lists_orderings)
        sites_print_all();

    for (run.scenario = scenarios; run.scenario; run.scenario = run.scenario->next) {
        if (strncmp(run.scenario->name, options.scenario, strlen(options.scenario)) != 0)
            continue;
        for (uint32_t left = run.scenario->machines & options.machines; left; left &= left - 1) {
            run.machine = (enum machine)BIT(LOWEST(left));
            if (options.replay)
                replay(options.replay);
            explore();
        }
    }
    if (total_systematic + total_random == 0)
        refuse("nothing to run with these options; the scenario was", options.scenario);
    printf("%" PRIu64 " schedules passed: %" PRIu64 " systematic and %" PRIu64 " random\n",
           total_systematic + total_random, total_systematic, total_random);
    return 0;
}
