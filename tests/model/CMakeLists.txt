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
                                         PRIVATE RINGPOOL_VERSION="${PROJECT_VERSION}")
# A fortified longjmp refuses to change stacks.
target_compile_options(model_library PUBLIC -U_FORTIFY_SOURCE)

file(GLOB sources CONFIGURE_DEPENDS explorer/*.c scenarios/*.c)
add_executable(ringpool-model ${sources})
target_link_libraries(ringpool-model PRIVATE model_library)
target_link_options(ringpool-model PRIVATE
                    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup,--wrap=free)

foreach(family submit frozen stop held token caller queue)
  add_test(NAME model.${family} COMMAND ringpool-model --scenario ${family}.)
  set_tests_properties(model.${family} PROPERTIES TIMEOUT 600)
endforeach()
