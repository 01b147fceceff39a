# The contender "baseline", and bench-baseline-library: the archive RINGPOOL_BENCH_BASELINE with the headers that it
# was built from. Structs grow between releases, so another release's headers will not do.

# The headers are near the archive in a checkout's build directory, and in an installed prefix.
# An archive that was copied away from them is taken to have this checkout's.
cmake_path(GET RINGPOOL_BENCH_BASELINE PARENT_PATH folder)
find_path(baseline_include ringpool/ringpool.h NO_CACHE NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH
          PATHS ${folder}/../include ${folder}/../../include ${PROJECT_SOURCE_DIR}/include)

add_library(bench-baseline-library INTERFACE)
target_include_directories(bench-baseline-library INTERFACE ${baseline_include})
target_compile_definitions(bench-baseline-library INTERFACE BENCH_BASELINE)
target_link_libraries(bench-baseline-library INTERFACE ${RINGPOOL_BENCH_BASELINE} ringpool::dependencies)

# Release 0.1 had no unordered pools, children or copied arguments. Its headers give no version.
file(STRINGS ${baseline_include}/ringpool/pool.h has_unordered REGEX "bool unordered;")
if(has_unordered)
  set(mixed_jobs MIXED SOURCES contenders/ringpool_mixed.c)
else()
  target_compile_definitions(bench-baseline-library INTERFACE BENCH_RELEASE_0_1)
endif()

if(EXISTS ${baseline_include}/ringpool/ringpool.hpp)
  set(baseline_has_cpp TRUE)
endif()

add_contender(baseline ABOUT "another build of ringpool" ROLE baseline SOURCES contenders/ringpool.c ${mixed_jobs}
              LIBRARIES bench-baseline-library)
