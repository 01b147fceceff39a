/* Short uses of the library that between them touch every feature, and that hold whatever is refused. */
#ifndef TESTS_STRESS_FAULTS_SCENARIOS_H
#define TESTS_STRESS_FAULTS_SCENARIOS_H

#include "harness.h"
#include "inject.h"

#include "support/gate.h"

struct scenario {
    const char *name;
    void (*play)(void);
};

/* Those of jobs.c, workers.c, inside.c and later.c. The last of each list has no name. */
extern const struct scenario job_scenarios[], worker_scenarios[], inside_scenarios[], later_scenarios[];

/* Plays one, destroys its pools, and dies unless each accepted job ended once and no other was touched. */
void play_scenario(const struct scenario *scenario);

/* The rest is for scenarios to use. */

enum {
    MANY = 40 /* outgrows the first slab of records and the first tables of keys and names */
};

/* Whether the call worked. It may give RP_ENOMEM only after a refusal, and must then work when repeated. */
#define WORKS(call) \
    (worked(call, fault_has_struck, __FILE__, __LINE__) || worked(call, fault_persists, __FILE__, __LINE__))
bool worked(int result, bool (*is_excused)(void), const char *file, int line);

struct job {
    bool accepted;
    unsigned attempts, endings;
    rp_pending *handle;
};

/* Where jobs go: the pool that was opened last, unless the scenario sets it. */
extern rp_pool *pool;

bool open_pool(rp_config config);

/* Leaves the destroying of the pool that was opened last to the scenario. */
void disown_pool(void);

struct job *new_job(void);

/* Fills in `arg`, and `done` unless it is set. Returns the job if it was accepted, else NULL. */
struct job *submit(rp_job options);

/* These must work whatever is refused, and must not even ask. The pool must have room and nothing to do. */
void submit_plain_jobs(void);

int succeed(rp_ctx *ctx, void *arg);
int fail_twice(rp_ctx *ctx, void *arg);
void done(void *arg, const rp_outcome *outcome);
bool always(void *user, const rp_outcome *attempt);

/* A job that occupies its worker until `holding` opens, which it does at the latest when the scenario ends.
 */
int hold_worker(rp_ctx *ctx, void *arg);
extern struct holding {
    struct tally arrived;
    struct gate gate;
} holding;

/* For worker_init and worker_exit, which must pair up. */
int open_hook(void *user, unsigned index, void **local);
void close_hook(void *user, unsigned index, void *local);

#endif
