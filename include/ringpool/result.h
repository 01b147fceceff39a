/*
 * Results and limits. A call returns RP_OK or one of the negative codes below.
 *
 *     int result = rp_try_submit(pool, job, arg);
 *     if (result != RP_OK)
 *         fprintf(stderr, "submit: %s\n", rp_strerror(result));
 */
#ifndef RINGPOOL_RESULT_H
#define RINGPOOL_RESULT_H

/* The release that these headers belong to. */
#define RP_VERSION_MAJOR 0
#define RP_VERSION_MINOR 3
#define RP_VERSION_PATCH 0

/* Structs grow with each minor release. So the symbol of a function that takes one ends with the release, as
 * in rp_pool_create_0_3, and an object that was compiled for another does not link. */
#define RP_RELEASE_SYMBOL(name) RP_SYMBOL_FOR(name, RP_VERSION_MAJOR, RP_VERSION_MINOR)
#define RP_SYMBOL_FOR(name, major, minor) RP_SYMBOL_OF_NUMBERS(name, major, minor)
#define RP_SYMBOL_OF_NUMBERS(name, major, minor) __asm__(#name "_" #major "_" #minor)

#ifdef __cplusplus
extern "C" {
#endif

/* Below every -errno, so that they never collide with a job's own codes. */
enum {
    RP_OK = 0,
    RP_EFULL = -5001,     /* no room, and the deadline was RP_NO_WAIT */
    RP_ETIMEDOUT = -5002, /* a deadline passed */
    RP_ECANCELED = -5003, /* a token, group or pool was cancelled */
    RP_ECLOSED = -5004,   /* the pool or queue is closed */
    RP_EFINISHED = -5005, /* queue: the end signal was given */
    RP_EALREADY = -5006,  /* merge: a job with this key already waits, so the work will be done */
    RP_EINVAL = -5007,    /* a bad argument or setting */
    RP_ENOMEM = -5008,    /* memory, threads or descriptors ran out */
    RP_EEXIST = -5009,    /* the name is taken */
    RP_ENOENT = -5010,    /* the name is not registered */
    RP_EDEADLK = -5011,   /* the call would wait for its own caller */
    RP_EPANIC = -5012,    /* the job panicked */
    RP_EFORKED = -5013,   /* the pool, token, group or queue belongs to the parent process */
};

/* Anything beyond these limits is refused at once with RP_EINVAL. */
enum {
    RP_MAX_WORKERS = 4096,
    RP_MAX_CAPACITY = 1 << 24, /* of a pool or a queue */
    RP_MAX_NAME_BYTES = 255,   /* of a pool or a registered job */
    RP_MAX_KEY_BYTES = 4096,   /* of a job's key */
    RP_MAX_ITEM_BYTES = 65536, /* of a queue's item */
    RP_MAX_TOKEN_DEPTH = 1024, /* a token with no parent has depth 1; a group counts as a token */
    RP_MAX_ARG_BYTES = 4096,   /* of an argument that the pool copies */
    RP_MAX_CHILDREN = 4096,    /* living child pools of one parent */
    RP_MAX_AFTER = 1024,       /* groups that one job waits for */
    RP_MAX_BATCH = 4096,       /* jobs in one call of a batch function */
};

/* A static description of a result. Never NULL, whatever the number. */
const char *rp_strerror(int result);

/* The library's version, as "major.minor.patch". */
const char *rp_version(void);

#ifdef __cplusplus
}
#endif

#endif
