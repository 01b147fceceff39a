/* Tokens on their own. */
#include "explorer/model.h"

#include <ringpool/ringpool.h>

enum {
    CHILDREN = 3
};

static rp_token *parent, *children[CHILDREN];
static int first_seen;

static void replace_a_child(void)
{
    rp_token **child = &children[pick(CHILDREN)];
    rp_token_release(*child);
    CHECK(rp_token_create(child, parent, RP_FOREVER) == RP_OK);
}

SCENARIO(token, children_come_and_go_during_a_cancel, SMALL, ONE_CPU | WEAK)
{
    CHECK(rp_token_create(&parent, NULL, RP_FOREVER) == RP_OK);
    for (unsigned i = 0; i < CHILDREN; i++)
        CHECK(rp_token_create(&children[i], parent, RP_FOREVER) == RP_OK);
    set_racing(true);
    unsigned replacer = spawn(replace_a_child);
    rp_token_cancel(parent);
    join(replacer);
    set_racing(false);
    CHECK(rp_token_status(parent) == RP_ECANCELED);
    rp_token_release(parent);
    for (unsigned i = 0; i < CHILDREN; i++) {
        CHECK(rp_token_status(children[i]) == RP_ECANCELED);
        rp_token_release(children[i]);
    }
}

static void look_until_decided(void)
{
    do
        first_seen = rp_token_status(parent); /* each look moves the clock */
    while (first_seen == RP_OK);
}

SCENARIO(token, cancel_races_expiry, SMALL, ONE_CPU | WEAK)
{
    int64_t before = rp_sys_now(), now = rp_sys_now();
    CHECK(rp_token_create(&parent, NULL, (rp_deadline){now + 2 * (now - before)}) == RP_OK);
    set_racing(true);
    unsigned looker = spawn(look_until_decided);
    rp_token_cancel(parent);
    join(looker);
    CHECK(rp_token_status(parent) == first_seen);
    rp_token_release(parent);
}
