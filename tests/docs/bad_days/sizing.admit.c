/* Requests come faster than they can be served. Those that are accepted must go on being served promptly. */
#include <ringpool/ringpool.h>

#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

int create_server(rp_pool **pool);
int admit(rp_pool *pool, rp_job_fn handle, void *request);

enum {
    JOB_MS = 10,
    GAP_MS = 1,     /* between requests, which is more than twice the load that four workers can take */
    PROMPT_MS = 75, /* half of the wait after which the recipe gives a request up */
    IN_A_ROW = 50,
    WATCHDOG_MS = 60000
};

static atomic_int served_promptly; /* in a row */

static int serve(rp_ctx *ctx, void *start_by)
{
    bool is_prompt = rp_remaining_ms(*(rp_deadline *)start_by) > 0;
    if (rp_ctx_sleep(ctx, rp_in_ms(JOB_MS)) == RP_OK && is_prompt)
        served_promptly++;
    else
        served_promptly = 0;
    return 0;
}

int main(void)
{
    static rp_deadline requests[WATCHDOG_MS / GAP_MS];
    rp_pool *pool;
    if (create_server(&pool) != RP_OK)
        return 1;
    int count = 0, refused = 0;
    for (; refused < IN_A_ROW || served_promptly < IN_A_ROW; count++) {
        if (count == WATCHDOG_MS / GAP_MS) {
            printf("%d requests were refused, and the others were not served promptly\n", refused);
            return 1;
        }
        requests[count] = rp_in_ms(PROMPT_MS);
        if (admit(pool, serve, &requests[count]) == 503 && refused++ == 0)
            served_promptly = 0;
        nanosleep(&(struct timespec){.tv_nsec = GAP_MS * 1000000L}, NULL);
    }
    rp_pool_destroy(pool);
}
