#include "transfer.h"

#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    ENOUGH_STREAM_MS = 1000, /* for a body that may never end; an ordinary page has ended by then */
    EVENTS_AT_ONCE = 64      /* few enough that aborts and timers get their turn under load */
};

TAILQ_HEAD(transfer_list, transfer);

static pthread_t thread;
static int epoll_fd, wake_fd;
static atomic_bool finishing;

static pthread_mutex_t inbox_lock = PTHREAD_MUTEX_INITIALIZER;
static struct transfer_list inbox = TAILQ_HEAD_INITIALIZER(inbox); /* to be begun or aborted */

/* The thread's own. A transfer that has begun is in one of the lists, and `timed` is in order of `enough`. */
static CURLM *multi;
static rp_deadline curl_timer;
static struct transfer_list untimed = TAILQ_HEAD_INITIALIZER(untimed), timed = TAILQ_HEAD_INITIALIZER(timed);

/* ---- The inbox ---- */

static void post(struct transfer *transfer, int abort_with)
{
    pthread_mutex_lock(&inbox_lock);
    transfer->abort_with = abort_with;
    if (!transfer->in_inbox && !transfer->is_over) {
        transfer->in_inbox = true;
        TAILQ_INSERT_TAIL(&inbox, transfer, inbox_link);
    }
    pthread_mutex_unlock(&inbox_lock);
    eventfd_write(wake_fd, 1);
}

void transfer_begin(struct transfer *transfer)
{
    post(transfer, 0);
}

void transfer_abort(struct transfer *transfer)
{
    post(transfer, RP_ECANCELED);
}

static struct transfer *take_posted(int *abort_with)
{
    pthread_mutex_lock(&inbox_lock);
    struct transfer *transfer = TAILQ_FIRST(&inbox);
    if (transfer) {
        TAILQ_REMOVE(&inbox, transfer, inbox_link);
        transfer->in_inbox = false;
        *abort_with = transfer->abort_with;
    }
    pthread_mutex_unlock(&inbox_lock);
    return transfer;
}

/* ---- A transfer on the thread ---- */

/* `list` may be NULL, for none. */
static void move_to(struct transfer_list *list, struct transfer *transfer)
{
    if (transfer->list)
        TAILQ_REMOVE(transfer->list, transfer, link);
    if (list)
        TAILQ_INSERT_TAIL(list, transfer, link);
    transfer->list = list;
}

void transfer_answered(struct transfer *transfer)
{
    transfer->enough = rp_in_ms(ENOUGH_STREAM_MS);
    move_to(&timed, transfer);
}

static void end(struct transfer *transfer, int result)
{
    curl_multi_remove_handle(multi, transfer->easy);
    move_to(NULL, transfer);
    pthread_mutex_lock(&inbox_lock);
    transfer->is_over = true;
    if (transfer->in_inbox)
        TAILQ_REMOVE(&inbox, transfer, inbox_link);
    pthread_mutex_unlock(&inbox_lock);
    transfer->result = result;
    rp_resume(transfer->job, transfer->next);
}

static void begin(struct transfer *transfer)
{
    move_to(&untimed, transfer);
    curl_easy_setopt(transfer->easy, CURLOPT_PRIVATE, transfer);
    if (curl_multi_add_handle(multi, transfer->easy) != CURLM_OK)
        end(transfer, RP_ENOMEM);
}

/* NULL for a handle that libcurl has made for itself. */
static struct transfer *transfer_of(CURL *easy)
{
    char *transfer = NULL;
    curl_easy_getinfo(easy, CURLINFO_PRIVATE, &transfer);
    return (struct transfer *)(void *)transfer;
}

/* ---- The event loop ---- */

static int watch_socket(CURL *easy, curl_socket_t fd, int what, void *user, void *socket_user)
{
    (void)user, (void)socket_user;
    struct epoll_event event = {
        .events = (what & CURL_POLL_IN ? EPOLLIN : 0) | (what & CURL_POLL_OUT ? EPOLLOUT : 0), .data.fd = fd};
    if (what == CURL_POLL_REMOVE)
        epoll_ctl(epoll_fd, EPOLL_CTL_DEL, fd, NULL);
    else if (epoll_ctl(epoll_fd, EPOLL_CTL_MOD, fd, &event) != 0 &&
             epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) != 0 && transfer_of(easy))
        post(transfer_of(easy), RP_ENOMEM); /* A callback may not remove a handle. */
    return 0;
}

static int set_curl_timer(CURLM *same, long ms, void *user)
{
    (void)same, (void)user;
    curl_timer = ms < 0 ? RP_FOREVER : rp_in_ms(ms);
    return 0;
}

/* Lets libcurl work on a socket, or on its timers, and ends the transfers that this finishes. */
static void drive(curl_socket_t fd)
{
    int count;
    CURLMcode code = curl_multi_socket_action(multi, fd, 0, &count);
    for (const CURLMsg *ended; (ended = curl_multi_info_read(multi, &count));)
        end(transfer_of(ended->easy_handle), -(int)ended->data.result);
    /* After an error, any of the others could stall, and its site would get the blame. */
    while (code != CURLM_OK && !(TAILQ_EMPTY(&timed) && TAILQ_EMPTY(&untimed)))
        end(TAILQ_FIRST(TAILQ_EMPTY(&timed) ? &untimed : &timed), RP_ENOMEM);
}

static void read_inbox(void)
{
    eventfd_t posts;
    eventfd_read(wake_fd, &posts);
    int abort_with;
    for (struct transfer *transfer; (transfer = take_posted(&abort_with));) {
        if (abort_with)
            end(transfer, abort_with);
        else
            begin(transfer);
    }
}

static void fire_timers(void)
{
    if (rp_remaining_ms(curl_timer) == 0) {
        curl_timer = RP_FOREVER;
        drive(CURL_SOCKET_TIMEOUT);
    }
    for (struct transfer *first; (first = TAILQ_FIRST(&timed)) && rp_remaining_ms(first->enough) == 0;) {
        if (first->is_endless(first))
            end(first, 0);
        else
            move_to(&untimed, first);
    }
}

static rp_deadline next_timer(void)
{
    const struct transfer *first = TAILQ_FIRST(&timed);
    return first && (!curl_timer.ns || first->enough.ns < curl_timer.ns) ? first->enough : curl_timer;
}

static void *run_loop(void *arg)
{
    while (!finishing) {
        struct epoll_event events[EVENTS_AT_ONCE];
        int count = epoll_wait(epoll_fd, events, EVENTS_AT_ONCE, rp_remaining_ms(next_timer()));
        for (int i = 0; i < count; i++) {
            if (events[i].data.fd == wake_fd)
                read_inbox();
            else
                drive(events[i].data.fd);
        }
        fire_timers();
    }
    return arg;
}

void transfers_start(void)
{
    multi = curl_multi_init();
    epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    wake_fd = eventfd(0, EFD_CLOEXEC);
    struct epoll_event wake = {.events = EPOLLIN, .data.fd = wake_fd};
    if (!multi || epoll_ctl(epoll_fd, EPOLL_CTL_ADD, wake_fd, &wake) != 0 ||
        pthread_create(&thread, NULL, run_loop, NULL) != 0)
        errx(2, "out of memory, threads or descriptors");
    curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_curl_timer);
    /* On a shared HTTP/2 connection, one URL's trouble would be the others' too. */
    curl_multi_setopt(multi, CURLMOPT_PIPELINING, (long)CURLPIPE_NOTHING);
}

void transfers_expect(unsigned at_once)
{
    curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, (long)at_once * TRANSFER_KEPT_CONNECTIONS);
}

void transfers_finish(void)
{
    finishing = true;
    eventfd_write(wake_fd, 1);
    pthread_join(thread, NULL);
    curl_multi_cleanup(multi);
    close(wake_fd);
    close(epoll_fd);
}
