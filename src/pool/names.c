#include "pool/names.h"

#include "family/ctx.h"
#include "family/members.h"
#include "lane/keys.h"
#include "lane/life.h"
#include "pool/pool.h"

static bool definition_is_valid(const rp_definition *definition)
{
    if (!definition || !definition->batch)
        return definition && definition->fn && !definition->max_batch && !definition->linger_ns;
    return !definition->fn && definition->max_batch <= RP_MAX_BATCH && definition->linger_ns >= 0;
}

int rp_register(rp_pool *pool, const char *name, const rp_definition *definition)
{
    int result = name_is_valid(name) && definition_is_valid(definition) ? pool_check(pool) : RP_EINVAL;
    if (result != RP_OK)
        return result;
    struct lane_thread *thread = pool_enter(pool);
    result = rp_registry_add(lane_registry(&pool->member.lane), name, definition);
    lane_leave(thread);
    return result;
}

struct named {
    const struct member *member;
    const char *name;
};

static bool has_name(rp_ctx *ctx, void *arg)
{
    const struct named *named = arg;
    EACH_JOB_OF (record, ctx)
        if (ctx->member == named->member && record_entry(record) &&
            strcmp(record->entry->name, named->name) == 0)
            return true;
    return false;
}

struct retired {
    struct member *member;
    struct job_set jobs;
};

/* Such a job cannot end before the context's does, even if it is discarded. */
static bool has_one_behind(rp_ctx *ctx, void *arg)
{
    struct retired *retired = arg;
    struct lane *lane = &retired->member->lane;
    EACH_JOB_OF (record, ctx)
        if (ctx->member == retired->member && (record->options & JOB_KEYED) &&
            lane_shape(lane)->key_limit == 1 && rp_keys_count_behind(lane, record->key, &retired->jobs) > 0)
            return true;
    return false;
}

int rp_unregister(rp_pool *pool, const char *name, rp_deadline deadline)
{
    int result = name_is_valid(name) ? pool_check(pool) : RP_EINVAL;
    if (result != RP_OK)
        return result;
    struct lane *lane = &pool->member.lane;
    if (rp_ctx_any(ctx_innermost(), has_name, &(struct named){&pool->member, name}))
        return RP_EDEADLK;
    struct lane_thread *thread = pool_enter(pool);
    struct entry *entry = rp_registry_retire(lane_registry(lane), name);
    if (entry)
        rp_family_notify(&pool->member, rp_lane_note_retired(lane, entry));
    bool is_stuck =
        entry && time_of(deadline) == NEVER &&
        rp_ctx_any(ctx_innermost(), has_one_behind, &(struct retired){&pool->member, {.entry = entry}});
    result =
        entry ? rp_registry_remove(lane_registry(lane), entry, is_stuck ? RP_NO_WAIT.ns : time_of(deadline))
              : RP_ENOENT;
    if (is_stuck && result == RP_ETIMEDOUT)
        result = RP_EDEADLK;
    lane_leave(thread);
    return result;
}
