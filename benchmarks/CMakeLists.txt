# ringpool-bench, and one program per contender for it to run. See docs/benchmarking.md.
option(RINGPOOL_BENCH_PEERS "Build the benchmark contenders that need other libraries and compilers" OFF)
set(RINGPOOL_BENCH_BASELINE "" CACHE FILEPATH "Another build's libringpool.a, to run as the contender 'baseline'")

include(Contender.cmake)
find_package(Threads REQUIRED)

configure_file(launcher.in ringpool-bench @ONLY FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE
               GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
add_custom_target(ringpool-bench ALL)

add_library(bench-harness STATIC harness/job.c harness/support.c)
target_include_directories(bench-harness PUBLIC harness)
target_compile_definitions(bench-harness PUBLIC _GNU_SOURCE)
target_link_libraries(bench-harness PUBLIC Threads::Threads m)
target_include_directories(bench-harness SYSTEM PUBLIC ${RINGPOOL_CK_INCLUDE_DIR})
add_library(bench-main OBJECT harness/main.c harness/throughput.c harness/mixed.c harness/latency.c
            harness/memory.c)
target_link_libraries(bench-main PUBLIC bench-harness)

add_executable(bench-round-trip round_trip.c)
target_link_libraries(bench-round-trip PRIVATE bench-harness)
add_dependencies(ringpool-bench bench-round-trip)

add_contender(ringpool ABOUT "rp_submit with default settings" VERSION ${PROJECT_VERSION} ROLE subject MIXED
              SOURCES contenders/ringpool.c contenders/ringpool_mixed.c LIBRARIES ringpool::ringpool)
add_contender(ringpool-unordered ABOUT "rp_submit in an unordered pool" VERSION ${PROJECT_VERSION} ROLE subject
              MIXED PROGRAM bench-ringpool VARIANT unordered)
if(RINGPOOL_BENCH_BASELINE)
  include(Baseline.cmake)
endif()

add_contender(mutex ABOUT "a mutex and two condition variables" SOURCES contenders/mutex.c)

set(skipped "")
if(RINGPOOL_SANITIZE MATCHES thread)
  set(skipped "ThreadSanitizer cannot see its atomics")
endif()
file(STRINGS ${RINGPOOL_CK_INCLUDE_DIR}/ck_md.h version REGEX "define CK_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")
add_contender(ck_ring ABOUT "threads on ConcurrencyKit's stock ring" VERSION "${version}" SKIPPED "${skipped}"
              SOURCES contenders/ck_ring.c)

include(Peers.cmake)
include(Features.cmake)
add_subdirectory(coresim)
add_subdirectory(studies)

write_manifest(${CMAKE_CURRENT_BINARY_DIR}/contenders.json)
