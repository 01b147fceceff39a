# Defines ringpool::dependencies: what the archive needs at link time.
find_package(Threads REQUIRED)
add_library(ringpool::dependencies INTERFACE IMPORTED GLOBAL)
target_link_libraries(ringpool::dependencies INTERFACE urcu-bp urcu-common Threads::Threads)
