# The library's own sources on a simulated machine. Sanitizers cannot follow its coroutines.
if(RINGPOOL_SANITIZE)
  return()
endif()

file(GLOB_RECURSE library CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*.c)
list(FILTER library EXCLUDE REGEX "/src/sys/[^/]*$")
add_library(model_library OBJECT ${library})
set_target_properties(model_library PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(model_library PUBLIC . ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(model_library PUBLIC RP_ATOMIC_HEADER="explorer/seam.h"
                                         PRIVATE RP_ASSERTIONS RINGPOOL_VERSION="${PROJECT_VERSION}")
# A fortified longjmp refuses to change stacks.
target_compile_options(model_library PUBLIC -U_FORTIFY_SOURCE -g1
                                            -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
set(RINGPOOL_MODEL_OPTIMIZE -O1 CACHE STRING "How to optimise the library for the schedule explorer")
mark_as_advanced(RINGPOOL_MODEL_OPTIMIZE)
target_compile_options(model_library PRIVATE ${RINGPOOL_MODEL_OPTIMIZE})
# The sanitizer's instrumentation calls explorer/races.c, and its own library is not linked.
target_compile_options(model_library PRIVATE -fsanitize=thread
                       $<$<C_COMPILER_ID:GNU>:--param=tsan-instrument-func-entry-exit=0>
                       $<$<C_COMPILER_ID:Clang>:-fno-sanitize-thread-func-entry-exit>)
target_compile_definitions(model_library PRIVATE memcpy=__tsan_memcpy memmove=__tsan_memmove memset=__tsan_memset)

file(GLOB sources CONFIGURE_DEPENDS explorer/*.c scenarios/*.c)
add_executable(ringpool-model ${sources})
target_compile_options(ringpool-model PRIVATE -O2)
target_link_libraries(ringpool-model PRIVATE model_library)
# Fixed addresses make a schedule replay exactly, and are what addr2line takes.
target_link_options(ringpool-model PRIVATE -no-pie
                    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup,--wrap=free)

# The full search is in scripts/verify. Each file with scenarios is named for their family.
foreach(source ${sources})
  get_filename_component(family ${source} NAME_WE)
  file(STRINGS ${source} scenarios REGEX "^SCENARIO\\(${family},")
  if(scenarios AND NOT family STREQUAL litmus)
    add_test(NAME model.${family} COMMAND ringpool-model --scenario ${family}. --random 100 --most 100)
    set_tests_properties(model.${family} PROPERTIES TIMEOUT 600)
  endif()
endforeach()
add_test(NAME model.litmus COMMAND ringpool-model --scenario litmus.)
