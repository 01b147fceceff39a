"""The acquires and releases that can be made relaxed without the schedule explorer noticing, and why.

The reasons are arguments from the code, and no test checks them. All of these orderings stay in the source.
"""

BEYOND = "beyond the model"  # needed for something that the simulated machine cannot get wrong
COVERED = "covered"  # a neighbouring acquire or read-modify-write does the same work
UNREACHED = "not reached"  # needed, or possibly so, in a race that no scenario produces or checks
SPARE = "no known need"  # nothing is known to depend on it, but that is not shown for every caller

LAST_LOOK = SPARE, "It is the function's last load, so it only orders what a caller reads next."
NUMBER = SPARE, "The number is all that is passed on, and the fences of handshake P keep it fresh."
MARK = SPARE, "The table is older than the mark, and its entries are atomic and read after the same fence."
STANDING = SPARE, "It orders the looks at the lane and the sleepers, which come after the same fence."
CONTROL = SPARE, "It orders one control against another. Whoever changes one reviews and wakes afterwards."
VERDICT = UNREACHED, "It keeps a deadlock verdict from mixing this count with older ones."

UNCAUGHT: dict[str, tuple[str, str]] = {
    # src/ring
    "room_between: load_acquire(&ring->capacity)": NUMBER,
    "ring_capacity: load_acquire(&ring->capacity)": NUMBER,
    "refresh_head_seen: load_acquire(&ring->head_seen)":
        (UNREACHED, "It keeps head_seen from being set back, which costs a refresh and is not checked."),
    "refresh_head_seen: load_acquire(&ring->head)":
        (COVERED, "A head that differs from head_seen is followed by a swap; an equal one was acquired."),
    "find_head: load_acquire(&ring->tail)":
        (UNREACHED, "It keeps the look at the gate after the claim. That fails only with others weakened."),
    "rp_ring_level: load_acquire(&ring->tail)": LAST_LOOK,
    "rp_ring_counted_at_least: load_acquire(&ring->head)": LAST_LOOK,
    "ring_length: load_acquire(&ring->tail)": LAST_LOOK,
    "ring_landmark: load_acquire(&ring->landmark)":
        (UNREACHED, "A landmark that is too new gives a wrong ticket only after 2^36 tickets."),
    "slot_has_job: load_acquire(&slot->gate)":
        (UNREACHED, "It keeps a later lap's gate from going with an old head, which would miss a job once."),
    "ring_take: load_acquire(&ring->head)": LAST_LOOK,
    "ring_head_ticket: load_acquire(&ring->head)":
        (UNREACHED, "It keeps the landmark as new as the head. That fails only with others weakened."),
    "ring_tail_ticket: load_acquire(&ring->tail)":
        (UNREACHED, "It keeps the landmark as new as the tail, which matters only after 2^36 tickets."),
    "ring_admissions: load_acquire(&ring->tail)":
        (UNREACHED, "It keeps the second look in rp_lane_is_idle_at() last, which matters after 2^26 jobs."),

    # src/sync
    "eventcount_has_waiters: load_acquire(&event->waiters)":
        (SPARE, "A wake begins with a fence. Other callers go on to a test that follows their own fence."),
    "flag_fd: load_acquire(flag)":
        (BEYOND, "It orders the opening of a descriptor, and the model's kernel shows that to all at once."),
    "raise_fd: load_acquire(&idle->fd_epoch)":
        (BEYOND, "It puts the raising after the lowering, and the model's kernel runs calls in order."),
    "idle_searchers: load_acquire(&idle->searching)":
        (UNREACHED, "It shows the entry of a searcher that has since gone to sleep."),
    "rp_inflight_count: load_acquire(&count->stripes)":
        (BEYOND, "It shows the stripes zeroed, and the model's fresh memory is zero for all at once."),
    "inflight_enter: load_acquire(&count->stripes)":
        (COVERED, "The addition to the stripe is a fence. C11 alone would not promise that."),
    "rp_room_kept_from: load_acquire(&room->kept)":
        (UNREACHED, "It keeps an earlier keeping's time from ending this one, which would cost one turn."),
    "rp_room_wake: load_acquire(&((struct room_waiter *)waiter)->entry)":
        (UNREACHED, "It shows the sleep in that entry. A waiter that began it after the fence will look."),
    "room_is_wanted: load_acquire(&room->wanted)":
        (UNREACHED, "It shows rp_room_answer() the count of waiters that goes with the request."),
    "room_has_waiters: load_acquire(&room->sleepers)":
        (UNREACHED, "It orders the looks at the list. That fails only with others weakened."),
    "start_of: load_acquire(&table->later[chunk - 1])":
        (BEYOND, "It shows the chunk zeroed, and the model's fresh memory is zero for all at once."),
    "table_used: load_acquire(&table->used)":
        (UNREACHED, "It shows the chunk of the newest item. That fails only with others weakened."),
    "best_of_siblings: load_acquire(&entry_at(list, i)->bound)":
        (UNREACHED, "It shows the sleeper below the bound. Without it, a search would mend the bound again."),
    "sweep: load_acquire(&list->sweep)":
        (UNREACHED, "It shows earlier sleepers to a thread that joins in just as a broadcast begins."),
    "load_time: load_acquire(time)":
        (SPARE, "What is due at that time is read under a lock, or after the word is reset with a fence."),
    "lower_time: load_acquire(time)":
        (SPARE, "A later time gets a swap. An earlier one leaves the work to whoever resets the word."),

    # src/sched
    "is_quiet: load_acquire(&status->excused)":
        (COVERED, "It shows what an excused job wrote, as does the subtraction that ends rp_pause()."),
    "pause_is_over: load_acquire(&member->resumes)": CONTROL,
    "member_is_unpausable: load_acquire(&member->unpausable)": CONTROL,
    "member_is_unpausable: load_acquire(&member->sched->unpausable)": CONTROL,
    "member_is_paused: load_acquire(&member->paused)": CONTROL,
    "member_is_paused: load_acquire(&member->sched->paused)": CONTROL,
    "has_free_taker: load_acquire(&sched->callers)": VERDICT,
    "workers_serving: load_acquire(&sched->workers.serving)": VERDICT,
    "workers_seeking: load_acquire(&sched->workers.seeking)":
        (UNREACHED, "It keeps growth from counting a job just taken, which would add a spare worker."),
    "blocked_must_recheck: load_acquire(&blocked->recheck)":
        (COVERED, "The new verdict is reached under the lock that the asker held."),
    "members_used: load_acquire(&sched->members_used)": MARK,
    "deques_used: load_acquire(&sched->deques_used)": MARK,
    "parts_are_used: load_acquire(&sched->deques_used)": MARK,
    "statuses_used: load_acquire(&statuses->used)": MARK,
    "rp_family_has_ended: load_acquire(&member->drained)":
        (COVERED, "is_idle() has just acquired the count of finished jobs."),
    "rp_join: load_acquire(pins_of(slot))":
        (UNREACHED, "It puts a failed thief's reads of the context before the owner's next write to it."),
    "find_offer: load_acquire(&deque->slots[i])":
        (UNREACHED, "It keeps the hints as new as the offer. A stale one would pass over a part once."),
    "rp_parts_are_surely_offered: load_acquire(&sched->deques[i].claims)":
        (COVERED, "A look that finds nothing is repeated after a membarrier, or the offer has a fence."),
    "parts_may_be_helped: load_acquire(&sched->tables->held_back[member_number])":
        (SPARE, "It is a hint, which rp_stint_help() checks."),
    "sched_state: load_acquire(&sched->state)":
        (UNREACHED, "It shows what each flag stands for. Most readers go on to a lock or an exchange."),
    "member_numbered: load_acquire(&sched->tables->members[number])":
        (UNREACHED, "It publishes a new member. That is a data race only with others weakened."),
    "member_has_halted: load_acquire(&member->halted)":
        (UNREACHED, "It shows a thread that skips the halt all that the halt did."),
    "is_answered: load_acquire(&request->answered)":
        (COVERED, "It publishes the result, which is read after the exchange that releases a lock."),
    "should_quit: load_acquire(&runner->sched->service.quit)":
        (SPARE, "The thread only leaves, and is joined."),
    "service_must_rescan: load_acquire(&sched->service.rescan)":
        (COVERED, "The rescan begins with the read-modify-write in rp_service_take_rescan()."),
    "set_if_clear: load_acquire(bits)":
        (UNREACHED, "It keeps the levels in order when another announcer froze between them in a harvest."),
    "status_end: store_release(&status->sequence)":
        (SPARE, "A reader that sees the end reads no field, and the next attempt's stores all release."),
    "status_engaged: load_acquire(&status->engaged)":
        (UNREACHED, "It keeps a status's fields after its member. That fails only with others weakened."),
    "rp_wake_for_job: load_acquire(&member->standing)": STANDING,
    "rp_root_may_have_job: load_acquire(&root->standing)": STANDING,
    "rp_wake_for_the_rest: load_acquire(&member->standing)": STANDING,
    "wake_is_owed: load_acquire(&member->standing)": STANDING,
    "has_queued_members: load_acquire(&sched->queued)": LAST_LOOK,
    "has_started: load_acquire(&worker->init_result)":
        (COVERED, "It shows what worker_init wrote, as does the exchange that then releases a lock."),
}
