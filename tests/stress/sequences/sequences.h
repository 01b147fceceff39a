/* Each of these makes its own objects, plays random operations on them, and checks each against a model. */
#ifndef TESTS_STRESS_SEQUENCES_H
#define TESTS_STRESS_SEQUENCES_H

#include "conditions.h"
#include "harness.h"

enum {
    JOB_OPERATIONS = 300,
    WORKER_OPERATIONS = 60
};

/* Every kind of job, token, group and name, on a caller-driven pool. */
void play_jobs(unsigned operations);

/* Suspending, `after`, continuations, tags and batches, on a caller-driven pool. */
void play_later(unsigned operations);

/* A pool with workers and children, with jobs that end when they are told to. */
void play_workers(unsigned operations);

/* The value queue. */
void play_queue(unsigned operations);

#endif
