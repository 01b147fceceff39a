#include <ringpool/result.h>

const char *rp_strerror(int result)
{
    switch (result) {
    case RP_OK:
        return "success";
    case RP_EFULL:
        return "no room";
    case RP_ETIMEDOUT:
        return "timed out";
    case RP_ECANCELED:
        return "cancelled";
    case RP_ECLOSED:
        return "closed";
    case RP_EFINISHED:
        return "the queue is finished";
    case RP_EALREADY:
        return "a job with this key already waits";
    case RP_EINVAL:
        return "invalid argument";
    case RP_ENOMEM:
        return "out of memory, threads or descriptors";
    case RP_EEXIST:
        return "the name is already registered";
    case RP_ENOENT:
        return "the name is not registered";
    case RP_EDEADLK:
        return "the call would wait for its own caller";
    case RP_EPANIC:
        return "the job panicked";
    case RP_EFORKED:
        return "inherited from the parent process";
    default:
        return "not a ringpool result";
    }
}

const char *rp_version(void)
{
    return RINGPOOL_VERSION;
}
