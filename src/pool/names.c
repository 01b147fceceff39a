#include "pool/names.h"

#include "pool/ctx.h"

int rp_register(rp_pool *pool, const char *name, const rp_definition *definition)
{
    int result = name_is_valid(name) && definition && definition->fn ? pool_check(pool) : RP_EINVAL;
    if (result != RP_OK)
        return result;
    struct guest *guest = guest_enter(&pool->guests);
    result = rp_registry_add(&pool->registry, name, definition);
    guest_leave(guest);
    return result;
}

static bool is_running_here(const rp_pool *pool, const char *name)
{
    for (const rp_ctx *ctx = ctx_innermost(); ctx; ctx = ctx->outer)
        if (ctx->pool == pool && ctx->record->entry && strcmp(ctx->record->entry->name, name) == 0)
            return true;
    return false;
}

int rp_unregister(rp_pool *pool, const char *name, rp_deadline deadline)
{
    int result = name_is_valid(name) ? pool_check(pool) : RP_EINVAL;
    if (result != RP_OK)
        return result;
    if (is_running_here(pool, name))
        return RP_EDEADLK;
    struct guest *guest = guest_enter(&pool->guests);
    struct entry *entry = rp_registry_retire(&pool->registry, name);
    room_wake_all(&pool->room); /* blocked submitters of this name give up */
    result = entry ? rp_registry_remove(&pool->registry, entry, time_of(deadline)) : RP_ENOENT;
    guest_leave(guest);
    return result;
}
