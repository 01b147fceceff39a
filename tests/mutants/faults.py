"""Deliberate faults in the library, each of which the schedule explorer must catch."""
from typing import NamedTuple


class Fault(NamedTuple):
    name: str
    scenario: str  # a prefix of the scenarios expected to catch it, which are tried first
    file: str  # under src/
    old: str  # occurs exactly once
    new: str


FAULTS = [
    # The ring
    Fault("no-membarrier", "submit.worker_going_to_sleep", "core/ring.c",
          "!rp_sys_membarrier()", "false"),
    Fault("refused-membarrier-ignored", "submit.worker_going_to_sleep", "core/ring.c",
          "!rp_sys_membarrier()", "(rp_sys_membarrier(), false)"),
    Fault("no-fence-in-place-of-membarrier", "submit.worker_going_to_sleep", "core/ring.c",
          "exchange(&ring_fill(", "store_release(&ring_fill("),
    Fault("no-lap-parity", "frozen.two_submitters", "core/ring.c",
          "ticket & (ring->mask + 1) ? GATE_ODD_LAP : 0", "0"),
    Fault("later-laps-death-taken-for-own", "frozen.two_submitters", "core/ring.c",
          "load_relaxed(&slot->sequence) == ticket", "true"),
    Fault("skipped-ticket-eats-capacity", "frozen.single", "core/ring.c",
          "MIN(capacity - counted, ring->mask + 1 - used)",
          "MIN(capacity - MIN(used, capacity), ring->mask + 1 - used)"),
    Fault("skipped-ticket-gives-back-room", "frozen.single", "core/ring.c",
          "!(gate & GATE_SKIPPED)", "true"),
    Fault("frozen-submitters-slot-reused", "frozen.single", "core/ring.h",
          " && !(gate & GATE_DEAD)", ""),
    Fault("bound-one-too-high", "submit.exactly_capacity", "core/ring.h",
          "counts_between(head, tail) < load_relaxed(&ring->capacity)",
          "counts_between(head, tail) <= load_relaxed(&ring->capacity)"),
    Fault("abandoned-job-taken", "submit.two_submitters", "core/ring.h",
          "return gate <= ticket << GATE_SHIFT;", "return gate >> GATE_SHIFT <= ticket;"),
    Fault("dead-ring-spins-past-the-deadline", "frozen.deadlines_hold", "pool/admission.c",
          "rp_ring_is_all_dead(&pool->ring)", "false"),

    # Parking
    Fault("wake-noted-before-it-is-made", "frozen.single", "core/parking.c",
          "wake(parking, 1);", "store_relaxed(&parking->noted, note); wake(parking, 1);"),
    Fault("no-look-after-registering", "submit.worker_going_to_sleep", "core/parking.c",
          "ready(arg) || rp_sys_futex_wait", "rp_sys_futex_wait"),
    Fault("epoch-not-advanced", "submit.worker_going_to_sleep", "core/parking.c",
          "PARKING_EPOCH - 1", "UINT64_MAX"),
    Fault("wake-not-passed-on", "submit.two_jobs", "pool/take.c",
          "ctx->owes_wake = true;", ""),
    Fault("descriptor-lowered-without-second-look", "caller.descriptor", "core/idle.c",
          "if (!ready(arg))\n            return;", "return;"),

    # Room
    Fault("no-request-for-the-next-slot", "submit.blocked_submitter_gets_a_lone", "core/room.c",
          "set_bits(&waiter->room->wanted, WANTS_NEXT);", ""),
    Fault("request-for-room-is-no-fence", "submit.blocked_submitter_gets_a_lone", "core/room.c",
          "set_bits(&waiter->room->wanted, WANTS_NEXT);",
          "store_release(&waiter->room->wanted, WANTS_NEXT);"),
    Fault("full-ring-wakes-no-worker", "frozen.blocked", "pool/admission.c",
          "rp_idlers_wake(&pool->idlers);", ";"),

    # Stopping
    Fault("close-leaves-submitters-blocked", "stop.closing_releases", "pool/state.c",
          "rp_pool_settle(pool, 0);\n    room_wake_all(&pool->room);", "rp_pool_settle(pool, 0);"),
    Fault("claim-ignores-close", "stop.close_races", "core/ring.h",
          "!(tail & CURSOR_CLOSED) && ", ""),
    Fault("destroy-ignores-calls-inside", "stop.destroy_waits", "pool/pool.c",
          "rp_guests_wait_gone(&pool->guests);", ""),
    Fault("leaving-worker-keeps-its-wake", "stop.leaving_worker", "pool/crew.c",
          "ctx_pass_wake_on(ctx);", ""),

    # Held jobs
    Fault("key-does-not-exclude", "held.one_key", "pool/held.c",
          "record->keyed && !key_of(record)->is_first", "false"),
    Fault("cancel-before-the-timer-is-missed", "held.cancel_or_stop", "pool/held.c",
          "} else if (record_status(record) != RP_OK) {", "} else if (false) {"),
    Fault("new-timer-wakes-nobody", "held.new_timer", "pool/held.c",
          "if (sooner)\n", "if (false)\n"),
    Fault("fired-job-is-doomed-too", "held.cancel_or_discard", "pool/held.c",
          "rp_timers_remove(&pool->held.timers, record->timer_run, as_owner(record)))",
          "(rp_timers_remove(&pool->held.timers, record->timer_run, as_owner(record)), true))"),
    Fault("discard-sees-a-job-between-the-locks", "held.cancel_or_discard", "pool/held.c",
          "    lock_acquire(&pool->held.lock); /* only now",
          "    lock_release(&pool->held.timers_lock);\n    lock(&pool->held, true); /* only now"),
    Fault("group-freed-under-its-last-job", "held.group_can", "job/group.c",
          "rp_wake_all(&group->waiters);\n    rp_group_release(group);",
          "rp_group_release(group);\n    rp_wake_all(&group->waiters);"),
    Fault("blocked-merge-ignores-its-key", "held.blocked_merge", "pool/held.c",
          "return merges;", "return merges && false;"),

    # Tokens
    Fault("cancel-reaches-the-newest-first", "stop.pools_token_closes", "job/token.c",
          "*(last ? &last->next : &token->hooks) = (uintptr_t)hook | tag;\n    hook_at(token->hooks)->",
          "hook->next = token->hooks;\ntoken->hooks = (uintptr_t)hook | tag;\n(first ? first : hook)->"),
    Fault("cancel-gives-up-when-a-reference-moves", "token.children", "job/token.c",
          "if (compare_swap(&token->state, state, state | bit))",
          "if (compare_swap(&token->state, state, state | bit), true)"),
    Fault("cancel-overrules-an-expiry", "token.cancel_races", "job/token.c",
          "if (compare_swap(&token->state, state, state | bit))", "if (set_bits(&token->state, bit), true)"),

    # The queue of values
    Fault("cell-passed-on-before-the-copy", "queue.", "queue/cells.c",
          "memcpy(cell->item, item, cells->item_size);\n            pass_turn(cell, turn);",
          "pass_turn(cell, turn);\n(void)has_turn(cell, turn);\nmemcpy(cell->item, item, cells->item_size);"),
    Fault("half-done-close-reported", "queue.closed_to_one", "queue/cells.c",
          "? rp_cells_finish_closing(cells) :", "? RP_ECLOSED :"),
    Fault("reader-keeps-its-wake", "queue.reader_that_leaves", "queue/queue.c",
          "rp_idlers_wake(&queue->readers);", ";"),
]
