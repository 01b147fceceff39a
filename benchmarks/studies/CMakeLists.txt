# The studies' programs, and studies.tsv, which lists them for ringpool-bench. See docs/benchmarking.md.
set(listing "")
set(contenders ${PROJECT_SOURCE_DIR}/benchmarks/contenders)

add_library(study-common STATIC common/log.c common/main.c common/study.c)
target_include_directories(study-common PUBLIC common ${contenders} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(study-common PUBLIC bench-harness)
add_library(study-pools STATIC common/pools.c)
target_link_libraries(study-pools PUBLIC study-common ringpool::ringpool)

# list_study(<study> <contender> <target> <command>). The command runs in this build directory.
macro(list_study study contender target command)
  add_dependencies(ringpool-bench ${target})
  string(APPEND listing "${study}\t${contender}\t${command}\n")
endmacro()

# add_study(<study> <contender> [SLOW_TO_BUILD] SOURCES <file>... [LIBRARIES <library>...])
# A build with the tests in it leaves out the peers that are slow to build, though the linter still sees them.
function(add_study study contender)
  cmake_parse_arguments(PARSE_ARGV 2 arg SLOW_TO_BUILD "" "SOURCES;LIBRARIES")
  set(program study-${study}-${contender})
  add_executable(${program} EXCLUDE_FROM_ALL ${arg_SOURCES})
  target_link_libraries(${program} PRIVATE ${arg_LIBRARIES} study-common)
  if(NOT (arg_SLOW_TO_BUILD AND RINGPOOL_BUILD_TESTS))
    list_study(${study} ${contender} ${program} ./${program})
    set(listing "${listing}" PARENT_SCOPE)
  endif()
endfunction()

# Cases that several contenders share are compiled once.
function(add_cases name)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${ARGN})
  target_link_libraries(${name} PRIVATE study-common)
endfunction()
add_cases(study-blocked overload/blocked.c)
add_cases(study-overtaking overload/overtaking.c)
add_cases(study-urgent sharing/urgent.c)
add_cases(study-splits fork-join/joins.c fork-join/loops.c fork-join/timing.c)
add_cases(study-graphs async/graphs.c)
add_cases(study-load service/load.c)
add_cases(study-callables cpp/cases.c)
add_cases(study-waits waits/cases.c)

add_study(overload ringpool SOURCES ${contenders}/ringpool.c overload/pool.c
          LIBRARIES study-blocked study-overtaking study-pools)
add_study(overload ringpool-queue SOURCES ${contenders}/ringpool_queue.c overload/queue.c
          LIBRARIES study-blocked study-overtaking study-pools)
add_study(overload ringpool-keys SOURCES overload/keys.c LIBRARIES study-pools)
add_study(overload mutex SOURCES ${contenders}/mutex.c LIBRARIES study-blocked)
add_study(sharing ringpool SOURCES sharing/ringpool.c sharing/children.c LIBRARIES study-urgent study-pools)
add_study(sharing ringpool-limits SOURCES sharing/limits.c LIBRARIES study-pools)
add_study(fork-join ringpool SOURCES fork-join/ringpool.c fork-join/busy.c fork-join/ranges.c
          LIBRARIES study-splits study-pools)
add_study(fork-join serial SOURCES fork-join/serial.c LIBRARIES study-splits)
add_study(timers ringpool SOURCES timers/ringpool.c LIBRARIES study-pools)
add_study(async ringpool SOURCES async/suspended.c async/ringpool.c LIBRARIES study-graphs study-pools)
add_study(batches ringpool SOURCES batches.c LIBRARIES study-pools)
add_study(service ringpool SOURCES service/ringpool.c LIBRARIES study-load study-pools)
add_study(costs ringpool SOURCES costs/costs.c costs/objects.c costs/threads.c LIBRARIES study-pools)

# The idle mode matters only where there is time between the loops.
add_executable(study-fork-join-low-latency EXCLUDE_FROM_ALL fork-join/ringpool.c)
target_compile_definitions(study-fork-join-low-latency PRIVATE IDLE_MODE=RP_IDLE_LOW_LATENCY)
target_link_libraries(study-fork-join-low-latency PRIVATE study-splits study-pools)
list_study(fork-join ringpool+low-latency study-fork-join-low-latency
           "./study-fork-join-low-latency saxpy_with_gaps")

add_executable(study-goodput EXCLUDE_FROM_ALL goodput/ringpool.c)
target_link_libraries(study-goodput PRIVATE study-pools m)
list_study(goodput ringpool study-goodput "./study-goodput target_wait")
list_study(goodput ringpool-fixed study-goodput "./study-goodput fixed_bound")

find_package(ZLIB QUIET)
if(ZLIB_FOUND)
  add_executable(study-gzip gzip.c)
  target_link_libraries(study-gzip PRIVATE study-common ZLIB::ZLIB)
  if(NOT TARGET pgzip) # The other examples need libraries that the benchmarks do not.
    add_executable(pgzip ${PROJECT_SOURCE_DIR}/examples/pgzip/main.c)
    target_include_directories(pgzip PRIVATE ${PROJECT_SOURCE_DIR}/examples)
    target_link_libraries(pgzip PRIVATE ringpool::ringpool ZLIB::ZLIB)
  endif()
  add_dependencies(study-gzip pgzip)
  list_study(gzip ringpool study-gzip "./study-gzip \"$<TARGET_FILE:pgzip>\"")
endif()

if(RINGPOOL_BENCH_PEERS)
  include(Peers.cmake)
endif()

file(GENERATE OUTPUT studies.tsv CONTENT "${listing}")
