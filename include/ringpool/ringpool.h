/*
 * ringpool: a bounded worker pool for Linux services. This is the only header to include.
 *
 * Rules that hold everywhere:
 * - A zero field means "the default", and a NULL config means all defaults. Structs grow only at the end.
 * - What a config or a job points to is copied, except tokens and groups, which are referenced.
 * - A duration or rate that is negative, infinite or not a number is RP_EINVAL, as are conflicting settings.
 * - Any thread may make any call, with no registration, unless the call says otherwise.
 * - Descriptors that the library returns are borrowed: poll them level-triggered, never read or close them.
 *   They are close-on-exec and made on first use.
 * - Callbacks run with no library lock held and may submit. They run on a thread of the pool, or inside
 *   rp_pool_run, _discard, _stop, _cancel, _shutdown or _destroy; never inside a submit, a close, or the
 *   cancelling of a token or group.
 * - After fork, the child's calls on an inherited pool, token, group or queue give RP_EFORKED, or do nothing
 *   where they return no result. Destroying one returns at once, and new ones work.
 */
#ifndef RINGPOOL_RINGPOOL_H
#define RINGPOOL_RINGPOOL_H

#include <ringpool/ctx.h>
#include <ringpool/deadline.h>
#include <ringpool/forkjoin.h>
#include <ringpool/group.h>
#include <ringpool/job.h>
#include <ringpool/latch.h>
#include <ringpool/log.h>
#include <ringpool/pending.h>
#include <ringpool/pool.h>
#include <ringpool/queue.h>
#include <ringpool/result.h>
#include <ringpool/stats.h>
#include <ringpool/submit.h>
#include <ringpool/token.h>
#include <ringpool/work.h>

#endif
