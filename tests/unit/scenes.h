/* More of the fixture, for tests of scheduling: related pools, and jobs that show order and concurrency. */
#ifndef TESTS_UNIT_SCENES_H
#define TESTS_UNIT_SCENES_H

#include "fixture.h"

/* ---- Kinds of pool ---- */

/* Pools that take their jobs by different paths, and owe the same behaviour. */
enum pool_kind {
    PLAIN_POOL,
    CHILD_POOL,  /* of a parent with as many workers */
    PARENT_POOL, /* of an idle child */
    RATED_POOL,  /* with a rate that is never reached */
    UNORDERED_POOL,
    POOL_KINDS,
    ORDERED_KINDS = UNORDERED_POOL
};

#define OPEN_POOL_AS(kind, ...) open_pool_as(kind, (rp_config){__VA_ARGS__})
void open_pool_as(enum pool_kind kind, rp_config config);

/* A child of `pool`, which destroy_pool destroys after it. */
#define NEW_CHILD(...) new_child((rp_config){__VA_ARGS__})
rp_pool *new_child(rp_config config);

#define SUBMIT_TO(target, ...) rp_submit_job(target, &(rp_job){__VA_ARGS__}, RP_FOREVER)
#define TRY_SUBMIT_TO(target, ...) rp_submit_job(target, &(rp_job){__VA_ARGS__}, RP_NO_WAIT)
rp_stats stats_of(rp_pool *target);

/* Submits this many plain jobs, and expects room for each. */
void submit_copies(rp_pool *target, unsigned count, rp_job_fn fn, void *arg);

/* Submits probe_holds on probes[index], with a key or NULL, and returns once it runs. */
void start_holder(rp_pool *target, unsigned index, const char *key);

/* Opens the gate of every probe. */
void release_probes(void);

/* So slow that a test gets the burst and nothing more. */
#define HOURLY (1.0 / 3600)

/* Expects this many entries into jobs, and no more once every thread sleeps. */
#define EXPECT_RAN_ONLY(count) (tally_await(&ran, count), await_quiet(), EXPECT_EQ(tally_count(&ran), count))

/* ---- Order ---- */

/* Counts as count_job does, and appends the letter AS_NUMBER(arg) to the trace. */
int trace_job(rp_ctx *ctx, void *letter);
#define TRACED(letter) .fn = trace_job, .arg = AS_ARG(letter)

/* Returns the letters in order of start, and begins a new trace. No traced job may be running. */
const char *trace(void);

/* How often the letter is among the first `length` of the text. */
unsigned count_letter(const char *text, size_t length, char letter);

/* ---- Concurrency ---- */

struct gauge {
    atomic_uint now, peak;
};

/* Counts as count_job does, and is in the gauge while it naps. */
int gauge_job(rp_ctx *ctx, void *gauge);

/* ---- Jobs that submit ---- */

/* Sets what probes[index] will submit, with no deadline, in probe_submits or probe_done_and_submit. */
#define FOLLOW_UP(index, target, ...) set_follow_up(index, target, (rp_job){.fn = count_job, __VA_ARGS__})
void set_follow_up(unsigned index, rp_pool *target, rp_job job);

/* Both wait for `go` first. */
int probe_submits(rp_ctx *ctx, void *probe);
void probe_done_and_submit(void *probe, const rp_outcome *outcome);

/* Submits probe_submits on probes[index], with these options, and returns once it runs. */
#define START_SUBMITTER(target, index, ...) \
    (EXPECT_OK(SUBMIT_TO(target, PROBE(probe_submits, index), __VA_ARGS__)), AWAIT_START(index))

/* Lets the probe submit, if it has not, and returns the submit's result. */
int follow_up_result(unsigned index);

/* Lets the probe submit, and expects it to fall asleep in that call. */
#define EXPECT_FOLLOW_UP_BLOCKS(index) EXPECT(follow_up_blocks(index))
bool follow_up_blocks(unsigned index);

#endif
