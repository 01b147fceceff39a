// A user's C++ program, which needs nothing but the package.
#include <ringpool/ringpool.hpp>

#include <cstdio>
#include <memory>

int main()
try {
    rp_config config{};
    config.workers = 2;
    rp::pool pool(config);
    int posted = 0;
    pool.post([&posted, one = std::make_unique<int>(1)] { posted = *one; });
    std::future<const char *> version = pool.submit([] { return rp_version(); });
    pool.wait();
    std::printf("ringpool %s\n", version.get());
    return posted == 1 ? 0 : 1;
} catch (...) {
    return 1;
}
