#include "split/parts.h"

#include "family/wake.h"
#include "sys/invariant.h"

#include <stdlib.h>

enum {
    PATIENCE_NS = 400,   /* an offer that is gone sooner was too small to be worth moving to another core */
    HANDS_OFF_NS = 3000, /* after such a one, as each look costs the owner a cache miss */
    WAIT_SPIN_NS =
        30000,          /* for a thief to finish, before sleeping; a sleep and its wake take about as long */
    WAIT_LOOK_NS = 200, /* between looks meanwhile */
    UNFENCED_NAP_NS = 1000000, /* any store has arrived by then */
    MOST_GENERATIONS = 64      /* a waiter looks no further down its split than this */
};

static size_t deques_used(const struct sched *sched)
{
    return load_acquire(&sched->deques_used); /* Handshake P, with rp_parts_open(). */
}

static struct part *part_in(uint64_t slot)
{
    return (struct part *)(uintptr_t)(slot & ~(uint64_t)SLOT_TAGS);
}

static void use_deque(rp_ctx *ctx, struct deque *deque, size_t depth)
{
    bool has_shortcut = deque && ctx->sched->has_membarrier && !tsan_needs_hints();
    ctx->deque = deque;
    ctx->top = deque ? deque->slots + depth : NULL;
    ctx->quick_end = has_shortcut ? deque->slots + DEQUE_SLOTS : NULL;
}

bool rp_parts_open(rp_ctx *ctx)
{
    static const word never = {0};
    struct sched *sched = ctx->sched;
    struct deque *full = ctx->deque;
    if (parts_can_offer(ctx))
        return false;
    /* Deep splits leave half of the deques to others. */
    size_t from = full ? (size_t)(full - sched->deques) + 1 : ctx->deque_hint,
           to = full ? MOST_DEQUES / 2 : MOST_DEQUES;
    for (size_t i = from; i < to; i++) {
        struct deque *deque = &sched->deques[i];
        uint64_t claims = load_relaxed(&deque->claims);
        raise_mark(&sched->deques_used, i + 1);
        if (claims % 2 || !compare_swap(&deque->claims, claims, claims + 1))
            continue;
        /* The release of each offer covers these. */
        deque->ctx = ctx;
        deque->previous = full;
        store_relaxed(&deque->member, ctx->member->number);
        store_relaxed(&deque->origin, (uintptr_t)ctx->origin);
        store_relaxed(&deque->parent, (uintptr_t)ctx->origin_deque);
        use_deque(ctx, deque, 0);
        ctx->sleepers = &sched->idle.state;
        ctx->awaited = ctx->origin ? ctx->origin_pins : &never;
        return true;
    }
    return false;
}

void rp_parts_close(rp_ctx *ctx)
{
    struct deque *deque = ctx->deque;
    INVARIANT(ctx->top == deque->slots);
    use_deque(ctx, deque->previous, DEQUE_SLOTS);
    store_release(&deque->claims,
                  load_relaxed(&deque->claims) + 1); /* Pairs with the swap of the next claim. */
}

static void wake_owner(word *pins)
{
    if (load_relaxed(pins) & PIN_AWAITED) {
        clear_bits(pins, PIN_AWAITED);
        rp_sys_futex_wake(pins, 1);
    }
}

void rp_parts_advertise(rp_ctx *ctx)
{
    /* A searcher that holds back the wake does no membarrier, so here the offer needs its own fence. */
    fetch_add(ctx->top - 1, 0);
    if (ctx->origin)
        wake_owner(ctx->origin_pins);
    if (idle_sleepers(&ctx->sched->idle))
        rp_wake_for_parts(ctx->sched, ctx->member->number, (uint64_t)(ctx->top - ctx->deque->slots));
}

void rp_parts_end_quiet(rp_ctx *ctx)
{
    clear_bits(ctx->top - 1, SLOT_QUIET);
    rp_parts_advertise(ctx);
}

word *rp_parts_offer(rp_ctx *ctx, struct part *part, uint64_t tags)
{
    if (!parts_can_offer(ctx))
        return NULL;
    word *slot = ctx->top++;
    tsan_release(part);
    store_release(slot, (uintptr_t)part | tags); /* Pairs with the thief's swap. */
    compiler_barrier();
    if (tags & SLOT_QUIET)
        return slot;
    if (!ctx->sched->has_membarrier || load_relaxed(ctx->sleepers) ||
        (load_relaxed(ctx->awaited) & PIN_AWAITED))
        rp_parts_advertise(ctx);
    return slot;
}

/* The oldest slot that is on offer and has none of the `ignored` tags, or NULL. */
static word *find_offer(struct deque *deque, uint64_t ignored, uint64_t *seen)
{
    /* The acquire pairs with the offer, so the hints are at least as new. It is also handshake P's test. */
    for (size_t i = 0; i < DEQUE_SLOTS && (*seen = load_acquire(&deque->slots[i])); i++)
        if (!(*seen & (SLOT_TAKEN | ignored)))
            return &deque->slots[i];
    return NULL;
}

/* Exact once a slot of the deque is pinned, since then none of its ancestors can end. */
static bool descends_from(const struct deque *deque, const struct part *ancestor)
{
    for (int i = 0; deque && i < MOST_GENERATIONS; i++) {
        if (load_relaxed(&deque->origin) == (uintptr_t)ancestor)
            return true;
        deque = (const struct deque *)(uintptr_t)load_relaxed(&deque->parent);
    }
    return false;
}

/* A thief is a helper that wants any part, or a thread that waits for `awaited`. */
struct thief {
    struct sched *sched;
    struct helper *helper;
    const struct part *awaited;
};

static bool is_worth_pinning(const struct thief *thief, const struct deque *deque)
{
    return thief->awaited ? descends_from(deque, thief->awaited)
                          : member_may_be_helped(thief->sched, load_relaxed(&deque->member));
}

static void unpin(word *pins)
{
    tsan_release(pins);
    if (fetch_sub(pins, PIN_ONE) == (PIN_ONE | PIN_AWAITED)) /* The part may be gone now. */
        rp_sys_futex_wake(pins, 1);
}

/* Tries to steal what is in a slot that the caller has pinned. */
static bool steal_pinned(const struct thief *thief, struct deque *deque, word *slot, struct theft *theft)
{
    /* Pairs with the offer. It is also handshake P: the owner sees the pin, or this sees the withdrawal. */
    uint64_t offer = load_acquire(slot);
    if (!offer || (offer & SLOT_TAKEN))
        return false;
    struct part *part = part_in(offer);
    tsan_acquire(part);
    *theft = (struct theft){part, deque->ctx, deque, pins_of(slot)};
    if ((offer & SLOT_SHARED) && part_has_failed(part)) {
        compare_swap(slot, offer, offer | SLOT_TAKEN);
        return false;
    }
    if (thief->helper ? !thief->helper->enter(thief->helper, theft->owner->member)
                      : !descends_from(deque, thief->awaited))
        return false;
    if (offer & SLOT_SHARED) {
        /* Each thief wakes two more, so a loop spreads fast. */
        if (!(offer & SLOT_QUIET) && idle_sleepers(&thief->sched->idle))
            rp_wake_for_parts(thief->sched, load_relaxed(&deque->member), MOST_THREADS);
        return true;
    }
    if (!compare_swap(slot, offer, offer | SLOT_TAKEN))
        return false;
    *part = (struct part){.fn = part->fn, .arg = part->arg};
    return true;
}

static bool steal(const struct thief *thief, size_t from, struct theft *theft)
{
    struct sched *sched = thief->sched;
    for (size_t i = 0, used = deques_used(sched); i < used; i++) {
        struct deque *deque = &sched->deques[(from + i) % used];
        uint64_t offer;
        /* A waiter leaves the slots of other splits alone, as their owners would pay for each look. */
        word *slot = !thief->awaited || is_worth_pinning(thief, deque) ? find_offer(deque, 0, &offer) : NULL;
        if (!slot || !is_worth_pinning(thief, deque))
            continue;
        __builtin_prefetch(part_in(offer)); /* Its miss then overlaps that of the pin. */
        fetch_add(pins_of(slot), PIN_ONE);
        if (steal_pinned(thief, deque, slot, theft))
            return true;
        unpin(pins_of(slot));
    }
    return false;
}

void rp_parts_retire(const rp_ctx *ctx)
{
    /* The thief's pin keeps any other part out of the slot. */
    word *slot = ctx->origin_deque->slots + (ctx->origin_pins - ctx->origin_deque->pins);
    uint64_t offer = load_relaxed(slot);
    if (offer && !(offer & SLOT_TAKEN))
        compare_swap(slot, offer, offer | SLOT_TAKEN);
}

void rp_parts_fail(struct part *part, rp_ctx *ctx, int result)
{
    if (compare_swap(&part->failure, 0, (uint32_t)result)) {
        part->message = ctx->message;
        ctx->message = NULL;
    }
}

static void run_stolen(const struct theft *theft, struct helper *helper, unsigned deque_hint)
{
    struct part *part = theft->part;
    const rp_ctx *owner = theft->owner;
    rp_ctx ctx;
    rp_ctx_open(&ctx, owner->sched, owner->member);
    ctx.record = owner->record;
    ctx.tag = owner->tag;
    ctx.published = owner->published;
    ctx.times_out = owner->times_out;
    ctx.halt_at = owner->halt_at;
    ctx.origin = part;
    ctx.owner = theft->owner;
    ctx.origin_deque = theft->deque;
    ctx.origin_pins = theft->pins;
    ctx.helper = helper;
    ctx.deque_hint = deque_hint;
    int result = 0;
    bool returned = rp_ctx_try(&ctx, part->fn, part->arg, &result);
    if (returned && result != 0)
        rp_parts_fail(part, &ctx, result);
    char *message = rp_ctx_end_attempt(&ctx);
    if (!returned && compare_swap(&part->panicked, 0, 1))
        part->panic_message = message;
    else
        free(message);
    ctx_close(&ctx);
    unpin(theft->pins);
}

bool rp_parts_steal(struct sched *sched, struct helper *helper, struct theft *theft)
{
    return steal(&(struct thief){sched, helper, NULL}, helper->deque_hint + ++helper->tries, theft);
}

void rp_parts_help(struct helper *helper, const struct theft *theft)
{
    run_stolen(theft, helper, helper->deque_hint);
}

static void await_unpinned(rp_ctx *ctx, const struct part *part)
{
    struct sched *sched = ctx->sched;
    const struct thief thief = {sched, NULL, part};
    word *pins = pins_of(ctx->top);
    unsigned spent = 0;
    uint64_t seen;
    while ((seen = load_acquire(pins)) >=
           PIN_ONE) { /* Pairs with unpin(): all that a thief did is visible. */
        struct theft theft;
        if (steal(&thief, ctx->deque_hint + 1, &theft)) {
            run_stolen(&theft, NULL, ctx->deque_hint);
            spent = 0;
        } else if (spent < WAIT_SPIN_NS && spinning_helps(sched->spin_rate)) {
            spent += rp_spin_for(sched->spin_rate, WAIT_LOOK_NS);
        } else if (!(seen & PIN_AWAITED)) {
            compare_swap(pins, seen, seen | PIN_AWAITED);
        } else {
            rp_sys_futex_wait(pins, seen, NEVER);
            spent = 0;
        }
    }
    if (seen)
        clear_bits(pins, PIN_AWAITED);
    tsan_acquire(pins);
}

bool rp_parts_finish_withdrawing(rp_ctx *ctx, uint64_t offer)
{
    await_unpinned(ctx, part_in(offer));
    return offer & (SLOT_TAKEN | SLOT_SHARED);
}

bool rp_parts_withdraw(rp_ctx *ctx)
{
    return rp_parts_finish_withdrawing(ctx, exchange(--ctx->top, 0));
}

/* Withdraws every offer of a context that has panicked, and closes its deque. */
static void abandon_parts(rp_ctx *ctx)
{
    /* A slot that is not in use is 0. */
    for (struct deque *deque = ctx->deque; deque; deque = deque->previous)
        for (word *slot = deque->slots; slot < deque->slots + DEQUE_SLOTS; slot++)
            if (load_relaxed(slot) & SLOT_SHARED)
                exchange(&part_in(load_relaxed(slot))->panicked, 1);
    for (; ctx->deque; rp_parts_close(ctx)) {
        while (ctx->top > ctx->deque->slots) {
            struct part *part = part_in(load_relaxed(ctx->top - 1));
            if (rp_parts_withdraw(ctx)) {
                free(part->message);
                free(part->panic_message);
            }
        }
    }
}

/* Abandons the attempt with the message that it has. */
static _Noreturn void unwind(rp_ctx *ctx)
{
    /* The parts are in stack frames that the jump discards, so those that have started must end first. */
    abandon_parts(ctx);
    for (; ctx->stash; ctx->stash = ctx->stash->outer)
        free(ctx->stash->message);
    longjmp(ctx->on_panic, 1);
}

void rp_ctx_panic(rp_ctx *ctx, const char *message)
{
    ctx = rp_ctx_innermost_within(ctx); /* A jump past an inner context would leave that open for ever. */
    rp_ctx_fail(ctx, RP_EPANIC, message);
    unwind(ctx);
}

int rp_parts_collect(rp_ctx *ctx, struct part *part)
{
    if (load_relaxed(&part->panicked)) {
        free(part->message);
        rp_ctx_set_message(ctx, part->panic_message);
        unwind(ctx);
    }
    int result = (int)(uint32_t)load_relaxed(&part->failure);
    if (result != 0)
        rp_ctx_set_message(ctx, part->message);
    return result;
}

/* A deque with an offer that a worker may take, or NULL. */
static struct deque *find_offering(struct sched *sched, uint64_t ignored, uint64_t *offer)
{
    const struct thief thief = {.sched = sched};
    for (size_t i = 0, used = deques_used(sched); i < used; i++)
        if (find_offer(&sched->deques[i], ignored, offer) && is_worth_pinning(&thief, &sched->deques[i]))
            return &sched->deques[i];
    return NULL;
}

bool rp_parts_are_offered(struct sched *sched)
{
    uint64_t offer;
    return find_offering(sched, 0, &offer) != NULL;
}

bool rp_parts_want_a_wake(struct sched *sched)
{
    uint64_t offer;
    return find_offering(sched, SLOT_QUIET, &offer) != NULL;
}

bool rp_parts_peek(struct sched *sched)
{
    uint64_t offer;
    struct deque *deque = find_offering(sched, 0, &offer);
    if (!deque || (offer & SLOT_LARGE))
        return deque != NULL;
    uint64_t claims = load_relaxed(&deque->claims);
    rp_spin_for(sched->spin_rate, PATIENCE_NS);
    if (load_relaxed(&deque->claims) == claims)
        return true;
    rp_spin_for(sched->spin_rate, HANDS_OFF_NS);
    return false;
}

bool rp_parts_are_surely_offered(struct sched *sched)
{
    bool is_splitting = false;
    for (size_t i = 0, used = deques_used(sched); i < used && !is_splitting; i++)
        is_splitting = load_acquire(&sched->deques[i].claims) % 2; /* Handshake P, with rp_parts_open(). */
    if (!is_splitting || rp_parts_are_offered(sched))
        return is_splitting;
    if (sched->has_membarrier && !rp_sys_membarrier()) /* The process has been sandboxed since. */
        rp_sys_nap(UNFENCED_NAP_NS);
    return rp_parts_are_offered(sched);
}
