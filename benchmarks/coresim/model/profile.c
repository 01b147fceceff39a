/* The counts, and the profile: line transfers and the time that they took, by instruction. */
#include "model.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    SITES = 65521 /* a prime, and more than the program has instructions that touch memory */
};

uintptr_t sim_site;
struct sim_counts counts;

static struct site {
    uintptr_t address;
    uint64_t transfers;
    int64_t time;
} sites[SITES];

static int sites_to_print;

__attribute__((constructor)) static void configure(void)
{
    sites_to_print = setting("SIM_PROFILE", SITES, 0);
}

void note_transfer(int64_t time)
{
    size_t i = sim_site % SITES;
    while (sites[i].address && sites[i].address != sim_site)
        i = (i + 1) % SITES;
    sites[i] = (struct site){sim_site, sites[i].transfers + 1, sites[i].time + time};
    counts.transfers++;
}

void sim_start_counting(void)
{
    memset(sites, 0, sizeof sites);
    counts = (struct sim_counts){0};
}

struct sim_counts sim_read_counts(void)
{
    return counts;
}

static int longest_first(const void *a, const void *b)
{
    int64_t left = ((const struct site *)a)->time, right = ((const struct site *)b)->time;
    return (left < right) - (left > right);
}

/* Prints the instruction's source line, followed by those into which it was inlined. */
static void print_source(uintptr_t address)
{
    extern char __executable_start;
    char command[200];
    snprintf(command, sizeof command,
             "addr2line -is -e /proc/%d/exe %" PRIxPTR " | cut -d' ' -f1 | paste -sd' '", getpid(),
             address - (uintptr_t)&__executable_start);
    fflush(stdout);
    if (system(command) != 0)
        die("cannot run addr2line");
}

void sim_print_profile(void)
{
    qsort(sites, SITES, sizeof *sites, longest_first);
    for (const struct site *site = sites; site < sites + sites_to_print && site->time; site++) {
        printf("%8lld us %8" PRIu64 " transfers  ", site->time / NS / 1000, site->transfers);
        print_source(site->address);
    }
}
