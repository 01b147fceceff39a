"""Deliberate faults in the library, each of which the schedule explorer must catch."""
from typing import NamedTuple


class Fault(NamedTuple):
    name: str
    scenario: str  # a prefix of the scenarios that must catch it
    file: str  # under src/
    old: str  # occurs exactly once
    new: str


FAULTS = [
    # The ring
    Fault("no-lap-parity", "frozen.two_submitters", "ring/ring.h",
          "ticket & (ring->mask + 1) ? GATE_ODD_LAP : 0", "0"),
    Fault("later-laps-death-taken-for-own", "frozen.two_submitters", "ring/put.c",
          "load_relaxed(&slot->sequence) == ticket", "true"),
    Fault("skipped-ticket-eats-capacity", "frozen.single", "ring/ring.h",
          "MIN(capacity - counted, ring->mask + 1 - used)",
          "MIN(capacity - MIN(used, capacity), ring->mask + 1 - used)"),
    Fault("skipped-ticket-gives-back-room", "frozen.single", "ring/take.c",
          "!(gate & GATE_SKIPPED)", "true"),
    Fault("frozen-submitters-slot-reused", "frozen.single", "ring/ring.h",
          " && !(gate & GATE_DEAD)", ""),
    Fault("bound-one-too-high", "submit.exactly_capacity", "ring/ring.h",
          "uint64_t capacity = load_acquire(&ring->capacity);",
          "uint64_t capacity = load_acquire(&ring->capacity) + 1;"),
    Fault("abandoned-job-taken", "submit.two_submitters", "ring/ring.h",
          "return gate <= ticket << GATE_SHIFT;", "return gate >> GATE_SHIFT <= ticket;"),
    Fault("run-claims-a-dead-slot", "ring.run_of_claims", "ring/put.h",
          " && likely(load_relaxed(&run->next->gate) == 0)", ""),
    Fault("run-passes-the-last-slot", "frozen.single", "ring/put.h",
          "ring->longest_run - (tail & (ring->longest_run - 1U))", "ring->longest_run"),
    Fault("frozen-front-is-never-deposed", "frozen.front_of_the_line", "sync/room.c",
          "        else\n            rp_room_nudge(room);\n", ""),
    Fault("polling-run-leaves-a-frozen-front", "caller.run_that_never_waits", "sched/caller.c",
          "rp_lane_note_polled(&root->lane);", ""),
    Fault("polling-read-leaves-a-frozen-front", "queue.read_that_never_waits", "queue/queue.c",
          "rp_room_nudge(&queue->room);", "(void)0;"),
    Fault("dead-ring-spins-past-the-deadline", "frozen.deadlines_hold", "lane/bound.c",
          "rp_ring_is_all_dead(usual_ring(admission))", "!admission"),

    # Sleeping and waking
    Fault("no-look-after-registering", "stop.wait_sees", "sync/eventcount.c",
          "if (!ready(arg))\n        rp_sys_futex_wait", "rp_sys_futex_wait"),
    Fault("epoch-not-advanced", "stop.wait_sees", "sync/eventcount.c",
          "fetch_add(&event->epoch, 1);", ""),
    Fault("sleeper-does-not-look-again", "submit.worker_going_to_sleep", "sync/idle.c",
          "!condition->ready(condition->arg)", "true"),
    Fault("wake-counted-before-it-is-made", "frozen.single", "sync/waitlist.c",
          "state && (state & STAGE) != AWAKE", "(state & STAGE) == ASLEEP"),
    Fault("bound-has-no-version", "waitlist.mending", "sync/waitlist.c",
          " | (seen + 1) % (1U << VERSION_BITS)", ""),
    Fault("sleeper-refreshes-no-bound", "waitlist.one_of_two", "sync/waitlist.c",
          "    refresh_above(list, index);\n", ""),
    Fault("broadcast-not-carried-on", "waitlist.broadcast", "sync/waitlist.c",
          "sweep(list, 1);", ";"),
    Fault("broadcast-joins-a-pass-under-way", "waitlist.broadcast", "sync/waitlist.c",
          "passes_owed(seen) < 2", "passes_owed(seen) < 1"),
    Fault("wake-never-uncounted", "submit.worker_going_to_sleep", "sync/idle.c",
          "was_woken ? IDLE_WAKING_ONE + 1", "was_woken ? 1"),
    Fault("descriptor-lowered-without-second-look", "caller.descriptor", "sync/idle.c",
          "if (!ready(arg))\n            return;", "return;"),
    Fault("wake-under-way-hides-the-descriptor", "caller.descriptor_does_not_wait", "sync/idle.h",
          "!(state & IDLE_POLLED) && ", ""),
    Fault("no-wake-counts-as-one-under-way", "submit.worker_going_to_sleep", "sync/idle.h",
          "IDLE_WAKING_ONE) > 0", "IDLE_WAKING_ONE) >= 0"),
    Fault("half-skipped-ticket-looks-like-work", "ring.half_skipped", "ring/ring.h",
          " && !ring_is_empty(ring)", ""),

    # Room
    Fault("no-request-for-the-next-slot", "room.", "sync/room.c",
          "waiter->has_napped ? WANTS_NEXT :", "waiter->has_napped ? 0 :"),
    Fault("request-for-room-is-no-fence", "room.", "sync/room.c",
          "!compare_swap(&room->wanted, wanted, (wanted & (WANTS_FD | WANTS_NEXT)) | request)",
          "store_release(&room->wanted, (wanted & (WANTS_FD | WANTS_NEXT)) | request), false"),
    Fault("front-leaves-no-successor", "room.", "sync/room.c",
          "wake_front_behind(room, waiter->ticket);", ""),
    Fault("slot-kept-for-ever", "room.slot_kept", "sync/room.c",
          "!has_passed(until) || ", "until || "),
    Fault("room-descriptor-lowered-without-second-look", "room.descriptor", "sync/room.c",
          "if (view.over || view.free > 0)", "if (view.over)"),
    Fault("timeout-hides-an-earlier-close", "room.close_or_cancel", "blocking/submit.c",
          "blocking->is_late = true;\n        return RP_OK;", "is_late = true;"),
    Fault("full-ring-wakes-no-worker", "frozen.", "blocking/submit.c",
          "view.free == 0 &&", "false &&"),

    # Deadlocks
    Fault("held-key-ties-up-no-room", "deadlock.", "blocking/deadlock.c",
          "count += rp_keys_count_behind(lane, record->key, set);", ";"),
    Fault("childs-place-is-not-held", "deadlock.room_needs", "blocking/deadlock.c",
          "member->blocked_mark = sched->blocked_mark;", ""),
    Fault("growth-is-not-counted-on", "deadlock.none_is_reported", "family/family.h",
          "MAX(serving, sched->max_workers)", "serving"),

    # Stopping
    Fault("close-leaves-submitters-blocked", "stop.closing_releases", "lane/life.c",
          "lane)\n{\n    rp_room_wake_all(&lane->room);", "lane)\n{"),
    Fault("claim-ignores-close", "stop.close_races", "ring/put.h",
          "(tail & CURSOR_CLOSED) || ", ""),
    Fault("destroy-ignores-calls-inside", "stop.destroy_waits", "sync/slots.c",
          "rp_await_zero(&slot->inside);", ";"),
    Fault("overdraft-is-set-against-no-shard", "unordered.last_slot", "lane/bound.c",
          "return (unsigned)MAX(debt, 0);", "return debt < 0 && debt > 0;"),
    Fault("waiter-counts-as-woken-too-soon", "frozen.blocked_submit", "sync/waitlist.c",
          "sleep | ASLEEP, sleep | SIGNALLED);", "sleep | ASLEEP, sleep | AWAKE);"),
    Fault("close-left-half-done", "unordered.close", "lane/bound.c",
          "ring_close(&lane->shards[i].ring);", ";"),

    # Held jobs
    Fault("discard-misses-a-keys-next-job", "held.discard_finds_a_job_that_is", "sched/caller.c",
          "!rp_keys_have_offer(&member->lane)", "true"),
    Fault("swap-loses-a-dead-job", "pause.it_or_a_cancel_meets", "lane/ready.c",
          "due_note_waiting(lane, deadline)\n                       : rp_dead_push(lane, record);", "0 : 0;"),
    Fault("key-does-not-exclude", "room.key_with_a_limit", "lane/keys.h",
          "key->holders < lane->shape.key_limit", "key->holders <= lane->shape.key_limit"),
    Fault("run-suspects-the-dead-before-its-timers", "held.run_ends", "sched/maintenance.c",
          "int64_t timer = lane_next_timer(lane),",
          "at_once = at_once && rp_lane_suspects_dead(lane); int64_t timer = lane_next_timer(lane),"),
    Fault("blocked-merge-ignores-its-key", "held.blocked_merge", "blocking/submit.c",
          "answer == KEY_WOULD_MERGE", "false"),
    Fault("close-leaves-beats-on-their-timers", "periodic.", "lane/life.c",
          "set_bits(&lane->flags, LANE_BEATS_OVER);", ""),

    # Families, pauses and growth
    Fault("limit-one-too-high", "family.limit", "sched/share.c",
          "member_places(member) >= limit", "member_places(member) > limit"),
    Fault("one-count-of-a-family-is-trusted", "family.wait_for_the_parent", "family/members.c",
          "if (!first.is_idle ||", "if (true ||"),
    Fault("member-freed-under-a-visitor", "family.parent_and_child", "pool/membership.c",
          "rp_await_zero(&sched->visitors);", ""),
    Fault("new-child-misses-a-close", "family.new_child", "pool/membership.c",
          "!lane_is_closing(&parent->lane)", "true"),
    Fault("stint-begins-without-a-fence", "pause.no_job_runs", "sched/slice.c",
          "exchange(&runner->status->engaged", "store_release(&runner->status->engaged"),
    Fault("resume-wakes-nobody", "pause.resume", "sched/controls.c",
          "rp_family_visit(member, wake_one, NULL);\n    rp_wake_after_review(sched);", "(void)wake_one;"),
    Fault("growth-overlooks-a-worker-on-its-way", "growth.adds_no_worker", "threads/monitor.c",
          "MIN(seeking, overdue)", "MIN(seeking, 0)"),

    # Fork-join
    Fault("owner-leaves-a-pinned-slot", "split.deque_changes", "split/parts.c",
          "await_unpinned(ctx, part_in(offer));",
          "if (offer & SLOT_TAGS) await_unpinned(ctx, part_in(offer));"),
    Fault("thief-takes-a-withdrawn-part", "split.owner_and_thief", "split/parts.c",
          "!compare_swap(slot, offer, offer | SLOT_TAKEN)", "exchange(slot, offer | SLOT_TAKEN), false"),
    Fault("quick-join-takes-back-blindly", "split.two_thieves", "split/join.c",
          "offer = exchange(slot, 0);", "offer = load_relaxed(slot);\nstore_relaxed(slot, 0);"),
    Fault("waiter-steals-any-part", "split.waiter_runs", "split/parts.c",
          "load_relaxed(&deque->origin) == (uintptr_t)ancestor", "ancestor"),
    Fault("last-thief-wakes-no-owner", "split.owner_and_thief", "split/parts.c",
          "== (PIN_ONE | PIN_AWAITED)", "== 0"),
    Fault("panic-does-not-wait-for-thieves", "split.panic", "split/parts.c",
          "if (rp_parts_withdraw(ctx)) {", "if (exchange(--ctx->top, 0) == 0) {"),
    Fault("range-claimed-twice", "split.loop", "split/loop.c",
          "*begin = fetch_add(&loop->next, length);", "exchange(&loop->next, *begin + length);"),

    # Templates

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
          "&& read_would_not_block(cells)) /*", "&& false) /*"),
]
