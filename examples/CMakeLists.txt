# Example programs. All are built into the examples folder of the build tree.
find_package(PkgConfig REQUIRED)
pkg_check_modules(CURL IMPORTED_TARGET libcurl)
pkg_check_modules(EVENT IMPORTED_TARGET libevent)
pkg_check_modules(ZLIB IMPORTED_TARGET zlib)
pkg_check_modules(HIREDIS IMPORTED_TARGET hiredis)
if(NOT CURL_FOUND OR NOT EVENT_FOUND OR NOT ZLIB_FOUND)
  message(FATAL_ERROR "The examples need the packages libcurl4-openssl-dev, libevent-dev and zlib1g-dev. "
                      "Install them, or pass -DRINGPOOL_BUILD_EXAMPLES=OFF.")
endif()
add_compile_definitions(_GNU_SOURCE)
include_directories(.)
link_libraries(ringpool::ringpool)

foreach(pattern fanout graph recursive reload results trace)
  add_executable(${pattern} patterns/${pattern}.c)
endforeach()

add_executable(urlcheck urlcheck/check.c urlcheck/interrupt.c urlcheck/list.c urlcheck/main.c urlcheck/report.c
                        urlcheck/transfer.c)
target_link_libraries(urlcheck PRIVATE PkgConfig::CURL)

add_executable(compressd compressd/connection.c compressd/gzip.c compressd/main.c compressd/server.c)
target_link_libraries(compressd PRIVATE PkgConfig::EVENT PkgConfig::ZLIB)

add_executable(pgzip pgzip/main.c)
target_link_libraries(pgzip PRIVATE PkgConfig::ZLIB)

if(HIREDIS_FOUND)
  add_executable(streamworker streamworker/broker.c streamworker/consumer.c streamworker/handler.c
                              streamworker/main.c)
  target_link_libraries(streamworker PRIVATE PkgConfig::HIREDIS)
else()
  message(NOTICE "The streamworker example is left out: it needs the package libhiredis-dev.")
endif()
