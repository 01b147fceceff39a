/* What a contender gives cases.c. */
#ifndef STUDY_WAITS_H
#define STUDY_WAITS_H

#ifdef __cplusplus
extern "C" {
#endif

enum {
    WORKERS = 2
};

/* Each submits one job that calls work(arg), and returns once that has returned. */
void wait_by_group(void *arg);
void wait_by_future(void *arg);

void work(void *arg);

#ifdef __cplusplus
}
#endif

#endif
