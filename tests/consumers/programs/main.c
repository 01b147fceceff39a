#include "tour.h"

#include <ringpool/ringpool.h>

#include <string.h>

int main(void)
{
    char version[32];
    snprintf(version, sizeof version, "%d.%d.%d", RP_VERSION_MAJOR, RP_VERSION_MINOR, RP_VERSION_PATCH);
    CHECK(strcmp(version, rp_version()) == 0);
    tour();
    printf("ringpool %s\n", version);
    return 0;
}
