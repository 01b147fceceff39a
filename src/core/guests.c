#include "core/guests.h"

enum {
    SEATS_TRIED = 8,       /* bounds what a call costs a thread that finds every seat taken */
    LEAVING_NAP_NS = 50000 /* a leaving guest cannot wake anyone, as that would be one more touch */
};

struct guest *rp_guests_find_seat(struct guests *guests, uint64_t identity)
{
    for (size_t i = 0; i < SEATS_TRIED; i++) {
        struct guest *seat = &guests->seats[(first_seat_of(identity) + i) % SEATS];
        uint64_t owner = load_relaxed(&seat->owner);
        if (owner == identity || (owner == 0 && compare_swap(&seat->owner, 0, identity)))
            return seat;
    }
    return &guests->seats[SEATS];
}

void rp_guests_wait_gone(struct guests *guests)
{
    for (size_t i = 0; i <= SEATS; i++) {
        while (load_acquire(&guests->seats[i].inside) != 0)
            rp_sys_nap(LEAVING_NAP_NS);
        tsan_acquire(&guests->seats[i]);
    }
}
