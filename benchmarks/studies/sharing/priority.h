/* What a contender gives urgent.c: one set of workers, with two priorities. */
#ifndef STUDY_PRIORITY_H
#define STUDY_PRIORITY_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An unbounded pool ignores `capacity`. */
void priority_start(unsigned workers, size_t capacity);

/* Each has a worker call the function below that has its priority. `sample` is never NULL. */
void priority_submit_bulk(void);
void priority_submit_urgent(void *sample);

/* Called once every job has run. */
void priority_stop(void);

/* urgent.c defines these. */
void run_bulk(void);
void run_urgent(void *sample);

#ifdef __cplusplus
}
#endif

#endif
