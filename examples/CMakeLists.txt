# Example programs. All are built into the examples folder of the build tree.
find_package(PkgConfig REQUIRED)
pkg_check_modules(CURL IMPORTED_TARGET libcurl)
pkg_check_modules(EVENT_ZLIB IMPORTED_TARGET libevent zlib)
if(NOT CURL_FOUND OR NOT EVENT_ZLIB_FOUND)
  message(FATAL_ERROR "The examples need the packages libcurl4-openssl-dev, libevent-dev and zlib1g-dev. "
                      "Install them, or pass -DRINGPOOL_BUILD_EXAMPLES=OFF.")
endif()
add_compile_definitions(_GNU_SOURCE)
link_libraries(ringpool::ringpool)

foreach(pattern fanout recursive reload results)
  add_executable(${pattern} patterns/${pattern}.c)
endforeach()

add_executable(urlcheck urlcheck/check.c urlcheck/interrupt.c urlcheck/list.c urlcheck/main.c urlcheck/report.c)
target_link_libraries(urlcheck PRIVATE PkgConfig::CURL)

add_executable(compressd compressd/gzip.c compressd/main.c compressd/server.c)
target_link_libraries(compressd PRIVATE PkgConfig::EVENT_ZLIB)
