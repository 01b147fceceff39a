/* What a load may ask of the model. loads/native.c gives the same calls on the real machine. */
#ifndef CORESIM_SIM_H
#define CORESIM_SIM_H

#include <stdint.h>

struct sim_counts {
    uint64_t transfers; /* of a cache line from one core to another */
    uint64_t system_calls;
};

/* Keeps this core busy for that long, without touching memory. */
void sim_work(int64_t ns);

/* How many times longer than on the model a measurement must last to be steady. */
int sim_duration_factor(void);

/* Clears the counts and the profile. */
void sim_start_counting(void);
struct sim_counts sim_read_counts(void);

/* Prints the SIM_PROFILE instructions that waited longest for lines, if that variable is set. */
void sim_print_profile(void);

#endif
