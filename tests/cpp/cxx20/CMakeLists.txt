# The headers whose tests need C++20.
function(add_cxx20_tests name source)
  add_executable(${name}_tests ${source})
  set_target_properties(${name}_tests PROPERTIES CXX_STANDARD 20 CXX_EXTENSIONS OFF)
  target_link_libraries(${name}_tests PRIVATE ringpool test_criterion)
  target_compile_options(${name}_tests PRIVATE ${strict} -O0)
  add_test(NAME cpp.${name} COMMAND ${name}_tests)
  set_tests_properties(cpp.${name} PROPERTIES TIMEOUT 300)
endfunction()

add_cxx20_tests(coro coro.cpp)

# Compilers differ most in how they build coroutines, so clang's run too.
if(path_of_clang++ AND NOT RINGPOOL_SANITIZE AND NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  add_custom_command(OUTPUT coro_by_clang.o DEPENDS coro.cpp DEPFILE coro_by_clang.d
    COMMAND ${path_of_clang++} -std=c++20 -fPIE -Wall -Wextra -Wshadow ${strict} -Werror -MD
            -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/tests
            -c ${CMAKE_CURRENT_SOURCE_DIR}/coro.cpp -o coro_by_clang.o
    VERBATIM)
  add_cxx20_tests(coro_by_clang coro_by_clang.o)
  set_target_properties(coro_by_clang_tests PROPERTIES LINKER_LANGUAGE CXX)
endif()

find_path(ASIO_INCLUDE_DIR asio.hpp REQUIRED)
add_cxx20_tests(asio asio.cpp)
target_include_directories(asio_tests SYSTEM PRIVATE ${ASIO_INCLUDE_DIR})
# ThreadSanitizer takes no fences. The pool and the locks of strands order the handlers without them.
target_compile_definitions(asio_tests PRIVATE ASIO_DISABLE_FENCED_BLOCK)

# Asio is slow to compile and the two kinds are the same code, so the sanitizers and the linter see only one.
if(NOT RINGPOOL_SANITIZE)
  find_package(Boost REQUIRED)
  add_cxx20_tests(boost_asio asio.cpp)
  target_compile_definitions(boost_asio_tests PRIVATE WITH_BOOST)
  target_link_libraries(boost_asio_tests PRIVATE Boost::boost)
  set_target_properties(boost_asio_tests PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()
