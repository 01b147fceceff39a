# The contenders that need other libraries or compilers. ../Peers.cmake has looked for most of them.
if(TARGET build-bench-go)
  foreach(study IN ITEMS overload goodput timers service)
    add_custom_target(study-${study}-go # go does its own dependency tracking
      COMMAND ${GO} build -buildvcs=false -o ${CMAKE_CURRENT_BINARY_DIR}/go/${study} .
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/${study}/go VERBATIM)
    list_study(${study} go study-${study}-go go/${study})
  endforeach()
endif()

if(LIBUV_FOUND)
  add_study(timers libuv SOURCES timers/libuv.c LIBRARIES PkgConfig::LIBUV)
  add_cases(study-requests event-loop/cases.c)
  target_link_libraries(study-requests PUBLIC PkgConfig::LIBUV)
  add_study(event-loop ringpool SOURCES event-loop/ringpool.c LIBRARIES study-requests study-pools)
  add_study(event-loop libuv SOURCES event-loop/libuv.c LIBRARIES study-requests)
endif()

if(GLIB_FOUND)
  add_study(sharing glib SOURCES sharing/glib.c LIBRARIES study-urgent PkgConfig::GLIB)
endif()

add_study(cpp ringpool SOURCES cpp/ringpool.cpp LIBRARIES study-callables ringpool::ringpool)
add_study(waits ringpool SOURCES waits/ringpool.cpp LIBRARIES study-waits ringpool::ringpool)
if(baseline_has_cpp)
  add_study(waits baseline SOURCES waits/ringpool.cpp LIBRARIES study-waits bench-baseline-library)
endif()
if(TBB_FOUND)
  add_study(waits tbb SLOW_TO_BUILD SOURCES waits/tbb.cpp LIBRARIES study-waits PkgConfig::TBB)
  add_study(sharing tbb SLOW_TO_BUILD SOURCES sharing/tbb.cpp LIBRARIES study-urgent PkgConfig::TBB)
  add_study(fork-join tbb SLOW_TO_BUILD SOURCES fork-join/tbb.cpp LIBRARIES study-splits PkgConfig::TBB)
  add_study(async tbb SLOW_TO_BUILD SOURCES async/tbb.cpp LIBRARIES study-graphs PkgConfig::TBB)
  add_study(cpp tbb SLOW_TO_BUILD SOURCES cpp/tbb.cpp LIBRARIES study-callables PkgConfig::TBB)
endif()
if(Boost_FOUND)
  add_study(service asio SLOW_TO_BUILD SOURCES service/asio.cpp LIBRARIES study-load Boost::boost)
  add_study(cpp asio SLOW_TO_BUILD SOURCES cpp/asio.cpp LIBRARIES study-callables Boost::boost)
endif()
if(Boost_FOUND AND Boost_VERSION VERSION_GREATER_EQUAL 1.74)
  add_cases(study-hops async/coroutines.c)
  add_study(async asio SLOW_TO_BUILD SOURCES async/hops.cpp LIBRARIES study-hops Boost::boost)
  target_compile_features(study-async-asio PRIVATE cxx_std_20)
  if(NOT RINGPOOL_BUILD_TESTS) # The same source is as slow to build for ringpool.
    target_sources(study-async-ringpool PRIVATE async/hops.cpp)
    target_link_libraries(study-async-ringpool PRIVATE study-hops Boost::boost)
    target_compile_definitions(study-async-ringpool PRIVATE ON_RINGPOOL)
    target_compile_features(study-async-ringpool PRIVATE cxx_std_20)
  endif()
endif()

find_package(OpenMP QUIET COMPONENTS C)
if(OpenMP_C_FOUND)
  add_study(fork-join openmp SOURCES fork-join/openmp.c LIBRARIES study-splits OpenMP::OpenMP_C)
endif()

file(GLOB rayon ${crates}/rayon-1.*)
if(CARGO AND rayon)
  set(crate ${CMAKE_CURRENT_BINARY_DIR}/rayon)
  set(archive ${crate}/target/release/librayon_contender.a)
  foreach(name IN ITEMS Cargo.toml lib.rs) # copies, so that Cargo.lock stays out of the sources
    configure_file(fork-join/rayon/${name} ${crate}/${name} COPYONLY)
  endforeach()
  add_custom_command(OUTPUT ${archive} DEPENDS ${crate}/Cargo.toml ${crate}/lib.rs WORKING_DIRECTORY ${crate}
    COMMAND ${CARGO} build --quiet --release --offline --target-dir target
            --config "source.crates-io.replace-with='debian'" --config "source.debian.directory='${crates}'"
    VERBATIM)
  add_study(fork-join rayon SLOW_TO_BUILD SOURCES ${archive} LIBRARIES study-splits ${archive} ${CMAKE_DL_LIBS})
endif()

find_program(PIGZ pigz)
if(PIGZ AND ZLIB_FOUND)
  list_study(gzip pigz study-gzip "./study-gzip \"${PIGZ}\"")
endif()
