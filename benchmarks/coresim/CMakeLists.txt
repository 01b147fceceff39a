# The many-core simulator. See README.md.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 OR RINGPOOL_SANITIZE)
  return()
endif()

set(benchmarks ${PROJECT_SOURCE_DIR}/benchmarks)
include_directories(model ${benchmarks}/harness ${benchmarks}/contenders ${PROJECT_SOURCE_DIR}/include)
include_directories(SYSTEM ${RINGPOOL_CK_INCLUDE_DIR})
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# Only gcc's output can be rewritten. With another compiler the targets exist for the linter, and are not built.
if(NOT CMAKE_C_COMPILER_ID STREQUAL GNU)
  set_directory_properties(PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

enable_language(ASM)
add_library(coresim-model OBJECT model/cores.c model/host.c model/kernel.c model/lines.c model/locks.c
            model/memory.c model/profile.c model/threads.c model/thunks.S)
# Nothing but rewritten code calls the sim_NAME functions, so they have no prototypes. The shadow stack of
# -fcf-protection would refuse the switch between cores.
target_compile_options(coresim-model PRIVATE -O2 -mgeneral-regs-only -fcf-protection=none -fvisibility=hidden
                       -Wno-missing-prototypes)
target_link_options(coresim-model INTERFACE LINKER:-z,now)

# Compiles a target through model/as.
function(rewrite target)
  target_compile_options(${target} PRIVATE -B${CMAKE_CURRENT_SOURCE_DIR}/model -g -mno-red-zone -fno-lto
                         -fcf-protection=none -fno-stack-protector -U_FORTIFY_SOURCE)
  get_target_property(sources ${target} SOURCES)
  set_source_files_properties(${sources} PROPERTIES OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/model/as)
endfunction()

set(load loads/jobs.c loads/main.c loads/ringpool.c loads/splits.c ${benchmarks}/harness/support.c)
foreach(peer IN ITEMS mutex ck_ring)
  list(APPEND load ${benchmarks}/contenders/${peer}.c)
  set_source_files_properties(${benchmarks}/contenders/${peer}.c PROPERTIES COMPILE_DEFINITIONS
    "contender_start=${peer}_start;contender_submit=${peer}_submit;contender_stop=${peer}_stop")
endforeach()

# The library again, from the same sources and with the same settings.
get_target_property(sources ringpool SOURCES)
add_library(coresim-ringpool STATIC ${sources})
foreach(property IN ITEMS COMPILE_DEFINITIONS COMPILE_OPTIONS INCLUDE_DIRECTORIES)
  set_property(TARGET coresim-ringpool PROPERTY ${property} $<TARGET_PROPERTY:ringpool,${property}>)
endforeach()
target_link_libraries(coresim-ringpool PRIVATE ringpool::dependencies)
rewrite(coresim-ringpool)
if(RINGPOOL_BUILD_TESTS) # The tests allow for slower code, and this halves the time that the rewriting takes.
  target_compile_options(coresim-ringpool PRIVATE -O1 -g0)
endif()

add_executable(coresim-load ${load})
target_link_libraries(coresim-load PRIVATE coresim-model coresim-ringpool Threads::Threads m)
rewrite(coresim-load)

add_executable(coresim-textbook EXCLUDE_FROM_ALL loads/textbook.c ${benchmarks}/harness/support.c)
target_link_libraries(coresim-textbook PRIVATE coresim-model Threads::Threads)
rewrite(coresim-textbook)

add_executable(coresim-load-native EXCLUDE_FROM_ALL ${load} loads/native.c)
target_link_libraries(coresim-load-native PRIVATE ringpool::ringpool Threads::Threads m)

# The linter would check a source once for each target that lists it.
set_target_properties(coresim-ringpool coresim-load coresim-textbook PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

if(RINGPOOL_BUILD_TESTS AND CMAKE_C_COMPILER_ID STREQUAL GNU)
  add_test(NAME bench.coresim COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/smoke.sh $<TARGET_FILE:coresim-load>)
  set_tests_properties(bench.coresim PROPERTIES TIMEOUT 300)
endif()
