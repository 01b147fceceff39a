/* Seeds that a client cannot guess. */
#ifndef RP_SYS_SEED_H
#define RP_SYS_SEED_H

#include <stdint.h>

struct seed {
    uint64_t half[2];
};

struct seed rp_sys_random_seed(void);

#endif
