/* Stands between the library and what it acquires, to refuse requests and to notice leaks. */
#ifndef TESTS_STRESS_INJECT_H
#define TESTS_STRESS_INJECT_H

#include <stdbool.h>
#include <stdint.h>

enum resource {
    MEMORY, /* heap blocks and mappings */
    THREADS,
    DESCRIPTORS,
    RESOURCES
};

struct fault {
    enum resource resource;
    uint64_t nth;    /* the request to refuse, from 1; 0 for none */
    bool persistent; /* and all after it */
};

/* Call these two only while the library has no thread. The second dies if anything was not given back. */
void fault_begin(struct fault planned);
void fault_end(void);

/* Refuses no more, if it has begun to. */
void fault_lift(void);

/* Waits for the threads that the library has detached so far. */
void join_detached(void);

/* Refuses about one request in this many, of every resource, until the next call; 0 = none. */
void refuse_at_random(unsigned odds);
uint64_t refusals_at_random(void);

/* Whether some thread has been started and not joined. */
bool has_other_threads(void);

/* Since fault_begin(). */
uint64_t requests_for(enum resource resource);
bool fault_has_struck(void);
bool has_lacked(enum resource resource);

/* Whether a request may still be refused, though one has been already. */
bool fault_persists(void);

#endif
