# Stress programs. ctest runs a slice of each; scripts/verify runs them at length.

# As an object, this ring takes the place of the archive's. It differs only in where its counters start.
file(GLOB ring CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*/ring.c)
add_library(stress_harness OBJECT harness.c conditions.c inject.c splits.c ${ring})
set_source_files_properties(${ring} PROPERTIES COMPILE_OPTIONS "-include;${CMAKE_CURRENT_SOURCE_DIR}/conditions.h")
target_include_directories(stress_harness PUBLIC . PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(stress_harness PRIVATE $<TARGET_PROPERTY:ringpool,COMPILE_DEFINITIONS>)
target_link_libraries(stress_harness PUBLIC ringpool test_support PRIVATE ringpool::dependencies)

# Routes calls of each of these to __wrap_<function>, in conditions.c and inject.c.
set(wrapped clock_gettime syscall malloc calloc realloc aligned_alloc strdup getline __getdelim free mmap munmap
    pthread_create pthread_join pthread_detach eventfd timerfd_create fopen)
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
target_link_options(stress_harness INTERFACE ${wrapped})

add_custom_target(stress)
foreach(program sequences faults soak)
  file(GLOB sources CONFIGURE_DEPENDS ${program}/*.c)
  add_executable(stress-${program} ${sources})
  target_link_libraries(stress-${program} PRIVATE stress_harness)
  add_dependencies(stress stress-${program})
endforeach()
target_compile_definitions(stress-soak PRIVATE EMULATED=$<BOOL:${CMAKE_CROSSCOMPILING_EMULATOR}>)

# The rest of the library takes the archive's place too, with stalls. Only scripts/verify builds this.
file(GLOB_RECURSE library CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*.c)
list(REMOVE_ITEM library ${ring})
add_library(stalling_library OBJECT EXCLUDE_FROM_ALL ${library})
set_target_properties(stalling_library PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(stalling_library PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(stalling_library PRIVATE $<TARGET_PROPERTY:ringpool,COMPILE_DEFINITIONS> RP_ASSERTIONS)
target_compile_options(stalling_library PRIVATE -include ${CMAKE_CURRENT_SOURCE_DIR}/stalls/stall.h)
target_link_libraries(stalling_library PUBLIC ringpool ringpool::dependencies)
file(GLOB players CONFIGURE_DEPENDS sequences/*.c)
list(FILTER players EXCLUDE REGEX "/main\\.c$")
add_executable(stress-stalls EXCLUDE_FROM_ALL stalls/main.c stalls/stall.c ${players})
target_link_libraries(stress-stalls PRIVATE stalling_library stress_harness)

function(add_stress_test name program)
  add_test(NAME stress.${name} COMMAND stress-${program} ${ARGN})
  set_tests_properties(stress.${name} PROPERTIES TIMEOUT 300)
endfunction()

set(flowing_jobs 10000000) # the fewest for which the soak has flowing rounds
set(jobs 2000000)
set(sequences 600)
if(RINGPOOL_SANITIZE OR NOT CMAKE_BUILD_TYPE STREQUAL Release)
  set(flowing_jobs 200000)
  set(jobs 100000)
  set(sequences 100)
endif()
add_stress_test(sequences sequences --count ${sequences})
add_stress_test(sequences_across_wraps sequences --count ${sequences} --seed 1000000 --wrap all)
add_stress_test(faults faults)
add_stress_test(soak soak --count ${flowing_jobs} --cpus 2)
add_stress_test(soak_on_one_cpu soak --count ${jobs} --seed 1000 --cpus 1)
add_stress_test(soak_across_wraps soak --count ${jobs} --seed 2000 --cpus 2 --wrap all)
if(NOT RINGPOOL_SANITIZE STREQUAL thread) # that build never uses membarrier
  add_stress_test(soak_with_membarrier_refused soak --count ${jobs} --seed 3000 --cpus 2 --membarrier refused)
  add_stress_test(soak_with_membarrier_revoked soak --count ${jobs} --seed 4000 --cpus 2 --membarrier revoked)
endif()
