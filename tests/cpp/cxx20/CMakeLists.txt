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
