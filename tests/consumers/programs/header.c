/* Compiled as each language that the headers support. Macros warn only where they are used. */
#include <ringpool/ringpool.h>

int main(void)
{
    return rp_remaining_ms(RP_FOREVER) == -1 && rp_remaining_ms(RP_NO_WAIT) == 0 ? 0 : 1;
}
