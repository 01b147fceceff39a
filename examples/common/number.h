/* The value of the option that getopt has just read. A bad one ends the program with status 2. */
#ifndef EXAMPLES_NUMBER_H
#define EXAMPLES_NUMBER_H

#include <err.h>
#include <getopt.h>
#include <stdlib.h>

static inline long whole_number(const char *option, long min, long max)
{
    char *end;
    long value = strtol(optarg, &end, 10);
    if (*end || end == optarg || value < min || value > max)
        errx(2, "%s must be a whole number from %ld to %ld, not '%s'", option, min, max, optarg);
    return value;
}

static inline double decimal_number(const char *option, double min, double max)
{
    char *end;
    double value = strtod(optarg, &end);
    if (*end || end == optarg || !(value >= min && value <= max))
        errx(2, "%s must be a number from %g to %g, not '%s'", option, min, max, optarg);
    return value;
}

#endif
