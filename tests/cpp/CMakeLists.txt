# The C++ header. The tests run as C++17. scripts/lint compiles them with clang, and both compilers try C++20.
enable_language(CXX)
set(strict -Wpedantic -Wconversion -Wcast-qual)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(cpp_tests ${sources})
set_target_properties(cpp_tests PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU) # One unit is quicker to build. The linter needs a command for each file.
  set_target_properties(cpp_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()
target_link_libraries(cpp_tests PRIVATE ringpool test_criterion)
# Optimising the tests would take most of their build's time.
target_compile_options(cpp_tests PRIVATE ${strict} -O0)
target_link_options(cpp_tests PRIVATE LINKER:--wrap=_Znwm) # operator new, which a test counts
add_test(NAME cpp COMMAND cpp_tests)
set_tests_properties(cpp PROPERTIES TIMEOUT 300)

# One unit parses the standard headers only once.
list(TRANSFORM sources PREPEND -include OUTPUT_VARIABLE as_one_unit)
foreach(compiler g++ clang++)
  find_program(path_of_${compiler} ${compiler})
  if(path_of_${compiler} AND NOT RINGPOOL_SANITIZE)
    add_test(NAME cpp.c++20.${compiler}
             COMMAND ${path_of_${compiler}} -std=c++20 -fsyntax-only -Wall -Wextra -Wshadow ${strict} -Werror
                     -Iinclude -Itests ${as_one_unit} -x c++ /dev/null
             WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  endif()
endforeach()

add_subdirectory(cxx20)
