# The benchmark tool's own tests, and a short pass over every contender that checks results and never time.
if(NOT TARGET ringpool-bench)
  return()
endif()
find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
set(tool ${PROJECT_BINARY_DIR}/benchmarks/ringpool-bench)

add_test(NAME bench.smoke
         COMMAND Python3::Interpreter ${tool} --suite smoke --repeats 1 --duration-ms 3 --timeout-s 120)
set_tests_properties(bench.smoke PROPERTIES TIMEOUT 600)

if(RINGPOOL_SANITIZE)
  return()
endif()

add_executable(bench-faulty faulty.c)
target_link_libraries(bench-faulty PRIVATE bench-main bench-harness)
foreach(topic IN ITEMS run report studies simulate)
  add_test(NAME bench.${topic} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${topic}.py)
  set_tests_properties(bench.${topic} PROPERTIES TIMEOUT 300
                       ENVIRONMENT "BENCH_TOOL=${tool};BENCH_FAULTY=$<TARGET_FILE:bench-faulty>")
endforeach()

if(TARGET build-bench-go)
  add_test(NAME bench.go COMMAND ${GO} test -buildvcs=false .
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/benchmarks/contenders/go)
  set_tests_properties(bench.go PROPERTIES TIMEOUT 300)
endif()
