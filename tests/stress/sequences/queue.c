/* The model of a queue is four counts and a state. Item number n is filled with bytes made from n. */
#include "sequences.h"

#include <string.h>

enum {
    MOST_ITEM_BYTES = 100
};

struct model {
    rp_queue *queue;
    size_t item_size, capacity;
    uint64_t written, read, acknowledged;
    rp_queue_state state;
};

static void make_item(const struct model *model, uint64_t number, unsigned char *item)
{
    for (size_t i = 0; i < model->item_size; i++)
        item[i] = (unsigned char)scramble(number * MOST_ITEM_BYTES + i);
}

static void take_item(void *user, void *item)
{
    struct model *model = user;
    unsigned char expected[MOST_ITEM_BYTES];
    make_item(model, model->read++, expected);
    EXPECT(memcmp(item, expected, model->item_size), 0);
}

static void write_item(struct model *model)
{
    unsigned char item[MOST_ITEM_BYTES];
    make_item(model, model->written, item);
    bool timed = one_in(2);
    int expected = RP_OK;
    if (model->state != RP_QUEUE_OPEN)
        expected = model->state == RP_QUEUE_CLOSED ? RP_ECLOSED : RP_EFINISHED;
    else if (model->written - model->read == model->capacity)
        expected = timed ? RP_ETIMEDOUT : RP_EFULL;
    EXPECT(rp_queue_write(model->queue, item, timed ? rp_in_ms(0) : RP_NO_WAIT), expected);
    model->written += expected == RP_OK;
}

static int result_of_a_read(const struct model *model)
{
    if (model->state == RP_QUEUE_CLOSED)
        return RP_ECLOSED;
    if (model->read < model->written)
        return RP_OK;
    return model->state == RP_QUEUE_FINISHED ? RP_EFINISHED : RP_ETIMEDOUT;
}

static void read_item(struct model *model)
{
    unsigned char item[MOST_ITEM_BYTES];
    int expected = result_of_a_read(model);
    EXPECT(rp_queue_read(model->queue, item, expected == RP_ETIMEDOUT ? RP_NO_WAIT : RP_FOREVER), expected);
    if (expected == RP_OK)
        take_item(model, item);
}

static void operate(struct model *model, unsigned operations)
{
    unsigned choice = below(operations);
    if (choice == 0) {
        rp_queue_close(model->queue);
        model->state = RP_QUEUE_CLOSED;
    } else if (choice == 1) {
        rp_queue_finish(model->queue);
        if (model->state == RP_QUEUE_OPEN)
            model->state = RP_QUEUE_FINISHED;
    } else if (one_in(16)) {
        uint64_t left = model->state == RP_QUEUE_CLOSED ? model->written - model->read : 0;
        EXPECT(rp_queue_clean(model->queue, take_item, model), left);
    } else if (one_in(16)) {
        EXPECT(is_readable(rp_queue_fd(model->queue)), result_of_a_read(model) != RP_ETIMEDOUT);
    } else if (one_in(3)) {
        rp_queue_ack(model->queue);
        model->acknowledged += model->acknowledged < model->read;
    } else {
        (one_in(2) ? write_item : read_item)(model);
    }
}

void play_queue(unsigned operations)
{
    struct model model = {.item_size = 1 + below(MOST_ITEM_BYTES)};
    model.capacity = 1 + below(9);
    EXPECT(rp_queue_create(&model.queue, model.item_size, model.capacity), RP_OK);
    for (unsigned i = 0; i < operations; i++) {
        operate(&model, operations);
        EXPECT(rp_queue_size(model.queue), model.written - model.read);
        EXPECT(rp_queue_get_state(model.queue), model.state);
        bool over = model.state == RP_QUEUE_FINISHED && model.acknowledged == model.written;
        int waited = over ? RP_OK : RP_ETIMEDOUT;
        EXPECT(rp_queue_wait(model.queue, RP_NO_WAIT), model.state == RP_QUEUE_CLOSED ? RP_ECLOSED : waited);
    }
    rp_queue_destroy(model.queue);
}
