/* Running one scenario on every kind of pool, and placing the parts of a split on chosen threads. */
#ifndef TESTS_UNIT_KINDS_H
#define TESTS_UNIT_KINDS_H

#include "fixture.h"

/* Each kind has KIND_WORKERS workers, if it has any, and the default capacity. */
enum {
    KIND_WORKERS = 3
};

enum kind {
    KIND_PLAIN,
    KIND_UNORDERED,
    KIND_CHILD,
    KIND_GROWING,
    KIND_RATED,
    KIND_HANDOFF,
    KIND_DRIVEN,
    KIND_PAUSED,
    KIND_COUNT
};

/* `for (EACH_KIND)` runs its body with `pool` open as each kind in turn. --verbose shows which one failed. */
#define KINDS_BEFORE(end) \
    enum kind kind = 0;   \
    open_kind(kind, end); \
    kind++
#define EACH_KIND KINDS_BEFORE(KIND_COUNT)
#define EACH_KIND_WITH_WORKERS KINDS_BEFORE(KIND_DRIVEN)
#define EACH_BUFFERED_KIND KINDS_BEFORE(KIND_HANDOFF)
bool open_kind(enum kind kind, enum kind end);

/* Opens `pool` as a child of a new pool with this many workers, and returns that parent. */
#define OPEN_CHILD_OF(parent_workers, ...) open_child_of(parent_workers, (rp_config){__VA_ARGS__})
rp_pool *open_child_of(unsigned parent_workers, rp_config config);

/* As SUITE, and it also destroys that parent. */
#define KINDS_SUITE(name) TestSuite(name, .init = fixture_init, .fini = kinds_fini)
void kinds_fini(void);

/* Runs one job to its end and returns its outcome. A paused pool is paused again as soon as the job runs. */
#define RUN_JOB(...) run_job((rp_job){__VA_ARGS__})
const rp_outcome *run_job(rp_job job);

/* Returns once every other worker sleeps: idle, or held at a gate. */
void await_quiet_workers(void);

/* An rp_join in which `here` runs on this thread while `there` runs on another. It needs an idle worker. */
int join_apart(rp_ctx *ctx, rp_job_fn here, rp_job_fn there, void *arg);

/* Runs `fn` in a forked child, which has a watchdog, and expects that to exit with 0. */
void expect_in_fork(void (*fn)(void));

/* Jobs and parts. */
int do_nothing(rp_ctx *ctx, void *arg);
int give_result(rp_ctx *ctx, void *result); /* returns AS_NUMBER(result) */
int panic_with(rp_ctx *ctx, void *message);
int poll_for_status(rp_ctx *ctx,
                    void *arg); /* as count_job, then returns the status when rp_ctx_fd shows it */

#endif
