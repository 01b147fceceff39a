#include "tour.h"

#include <ringpool/ringpool.h>

int main(void)
{
    tour();
    printf("ringpool %s\n", rp_version());
    return 0;
}
