# Gates, threads and the watchdog, for any test program: #include "support/gate.h".
add_library(test_support STATIC gate.c threads.c watchdog.c)
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(test_support PUBLIC Threads::Threads)

# Criterion, with what it needs under the sanitizers. An object library, as nothing refers to its hooks.
find_package(PkgConfig REQUIRED)
pkg_check_modules(criterion REQUIRED IMPORTED_TARGET GLOBAL criterion)
add_library(test_criterion OBJECT sanitizers.c)
target_link_libraries(test_criterion PUBLIC test_support PkgConfig::criterion)
