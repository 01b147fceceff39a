/* Registered names. */
#ifndef RP_POOL_NAMES_H
#define RP_POOL_NAMES_H

#include <ringpool/result.h>

#include <stdbool.h>
#include <string.h>

static inline bool name_is_valid(const char *name)
{
    return name && *name && strnlen(name, RP_MAX_NAME_BYTES + 1) <= RP_MAX_NAME_BYTES;
}

#endif
