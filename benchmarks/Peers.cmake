# The optional contenders. Each is built if RINGPOOL_BENCH_PEERS is on and it is installed, or else skipped.

# Sets `skipped` to the reason why a peer cannot be built, or to nothing.
macro(skip_unless found package)
  set(skipped "")
  if(NOT RINGPOOL_BENCH_PEERS)
    set(skipped "built only by scripts/bench --full or --peers")
  elseif(NOT ${found})
    set(skipped "needs ${package}")
  endif()
endmacro()

# Sets `out` to the first version number that a command prints, or to nothing.
function(version_from out)
  set(text "")
  if(RINGPOOL_BENCH_PEERS)
    execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE text ERROR_QUIET)
  endif()
  string(REGEX MATCH "[0-9]+(\\.[0-9]+)+" text "${text}")
  set(${out} "${text}" PARENT_SCOPE)
endfunction()

set(crates /usr/share/cargo/registry) # where Debian's librust-*-dev packages put their sources
if(RINGPOOL_BENCH_PEERS)
  enable_language(CXX)
  set(CMAKE_CXX_STANDARD 17)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(GLIB QUIET IMPORTED_TARGET glib-2.0)
  pkg_check_modules(LIBUV QUIET IMPORTED_TARGET libuv)
  pkg_check_modules(TBB QUIET IMPORTED_TARGET tbb>=2021)
  find_package(Boost 1.66 QUIET)
  find_path(MOODYCAMEL_INCLUDE concurrentqueue/blockingconcurrentqueue.h)
  # folly's own package file demands compiled Boost libraries, which these two programs do not use.
  find_path(FOLLY_INCLUDE folly/MPMCQueue.h)
  foreach(library folly glog fmt jemalloc)
    find_library(FOLLY_LIBRARY_${library} ${library})
    list(APPEND folly_libraries ${FOLLY_LIBRARY_${library}})
  endforeach()
  find_program(GO go)
  find_program(CARGO cargo)
  file(GLOB crossbeam ${crates}/crossbeam-channel-*)
endif()

skip_unless(GLIB_FOUND libglib2.0-dev)
add_contender(glib ABOUT "GLib GThreadPool" VERSION "${GLIB_VERSION}" UNBOUNDED SKIPPED "${skipped}"
              SOURCES contenders/glib.c LIBRARIES PkgConfig::GLIB)

skip_unless(LIBUV_FOUND libuv1-dev)
add_contender(libuv ABOUT "libuv uv_queue_work" VERSION "${LIBUV_VERSION}" UNBOUNDED ONE_SUBMITTER
              SKIPPED "${skipped}" SOURCES contenders/libuv.c LIBRARIES PkgConfig::LIBUV)

skip_unless(TBB_FOUND libtbb-dev)
add_contender(tbb ABOUT "oneTBB task_arena" VERSION "${TBB_VERSION}" UNBOUNDED MIXED SKIPPED "${skipped}"
              SOURCES contenders/tbb.cpp LIBRARIES PkgConfig::TBB)

skip_unless(Boost_FOUND libboost-dev)
add_contender(asio ABOUT "Boost.Asio thread_pool" VERSION "${Boost_VERSION}" UNBOUNDED MIXED SKIPPED "${skipped}"
              SOURCES contenders/asio.cpp LIBRARIES Boost::boost)

skip_unless(MOODYCAMEL_INCLUDE libconcurrentqueue-dev)
version_from(version dpkg-query --show libconcurrentqueue-dev) # its headers give none
add_contender(moodycamel ABOUT "threads on moodycamel's BlockingConcurrentQueue" VERSION "${version}" UNBOUNDED
              SKIPPED "${skipped}" SOURCES contenders/moodycamel.cpp)
add_contender(moodycamel-bulk ABOUT "moodycamel, taking up to 64 jobs at once" VERSION "${version}" UNBOUNDED TUNED
              SKIPPED "${skipped}" PROGRAM bench-moodycamel VARIANT bulk)
if(NOT skipped)
  target_include_directories(bench-moodycamel SYSTEM PRIVATE ${MOODYCAMEL_INCLUDE})
endif()

if(FOLLY_INCLUDE AND NOT folly_libraries MATCHES NOTFOUND)
  set(has_folly TRUE)
endif()
skip_unless(has_folly "folly, glog, fmt and jemalloc on CMAKE_PREFIX_PATH")
set(version "")
if(NOT skipped)
  add_library(bench-folly-library INTERFACE)
  target_include_directories(bench-folly-library SYSTEM INTERFACE ${FOLLY_INCLUDE})
  target_compile_features(bench-folly-library INTERFACE cxx_std_20)
  target_compile_definitions(bench-folly-library INTERFACE GLOG_USE_GLOG_EXPORT)
  target_link_libraries(bench-folly-library INTERFACE ${folly_libraries})
  cmake_path(GET FOLLY_LIBRARY_folly PARENT_PATH folder) # it may have brought a newer libstdc++
  target_link_directories(bench-folly-library INTERFACE ${folder})
  file(REAL_PATH ${FOLLY_LIBRARY_folly} library) # its headers give no version
  string(REGEX MATCH "[0-9][0-9.]+[^/]*$" version "${library}")
endif()
add_contender(folly ABOUT "folly CPUThreadPoolExecutor, with jemalloc" VERSION "${version}" UNBOUNDED
              SKIPPED "${skipped}" SOURCES contenders/folly_executor.cpp LIBRARIES bench-folly-library)
add_contender(folly-mpmc ABOUT "threads on folly's MPMCQueue" VERSION "${version}" SKIPPED "${skipped}"
              SOURCES contenders/folly_mpmc.cpp LIBRARIES bench-folly-library)

version_from(version ${GO} version)
if(version VERSION_GREATER_EQUAL 1.19)
  set(has_go TRUE)
endif()
skip_unless(has_go "golang-go 1.19 or later")
add_contender(go ABOUT "goroutines on a buffered channel" VERSION "${version}" MIXED SKIPPED "${skipped}"
              PROGRAM bench-go)
if(NOT skipped)
  add_custom_target(build-bench-go # go does its own dependency tracking
    COMMAND ${GO} build -buildvcs=false -o ${CMAKE_CURRENT_BINARY_DIR}/bench-go .
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/contenders/go VERBATIM)
  add_dependencies(ringpool-bench build-bench-go)
endif()

if(NOT CARGO)
  set(crossbeam "")
endif()
skip_unless(crossbeam "cargo and librust-crossbeam-channel-dev")
set(version "")
set(crate ${CMAKE_CURRENT_BINARY_DIR}/crossbeam) # a copy, so that Cargo.lock stays out of the sources
set(archive ${crate}/target/release/libcrossbeam_contender.a)
if(NOT skipped)
  string(REGEX MATCH "[0-9.]+$" version "${crossbeam}")
  version_from(rust rustc --version)
  string(APPEND version ", rustc ${rust}")
  configure_file(contenders/crossbeam/Cargo.toml ${crate}/Cargo.toml COPYONLY)
  configure_file(contenders/crossbeam/lib.rs ${crate}/lib.rs COPYONLY)
  file(WRITE ${crate}/.cargo/config.toml
       "[source.crates-io]\nreplace-with = 'debian'\n[source.debian]\ndirectory = '${crates}'\n")
  add_custom_command(OUTPUT ${archive} COMMAND ${CARGO} build --quiet --release --offline --target-dir target
                     DEPENDS ${crate}/Cargo.toml ${crate}/lib.rs WORKING_DIRECTORY ${crate} VERBATIM)
endif()
add_contender(crossbeam ABOUT "Rust threads on a bounded crossbeam-channel" VERSION "${version}"
              SKIPPED "${skipped}" SOURCES ${archive} LIBRARIES ${archive} ${CMAKE_DL_LIBS})
add_contender(crossbeam-pause ABOUT "crossbeam, pausing 4 µs when empty or full" VERSION "${version}" TUNED
              SKIPPED "${skipped}" PROGRAM bench-crossbeam VARIANT pause)
