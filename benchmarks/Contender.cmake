# add_contender() and the manifest through which ringpool-bench finds what was built.

function(json_string out text)
  string(REGEX REPLACE "([\\\\\"])" "\\\\\\1" text "${text}")
  set(${out} "\"${text}\"" PARENT_SCOPE)
endfunction()

# add_contender(<name> ABOUT <text> [VERSION <text>] [UNBOUNDED] [ONE_SUBMITTER] [TUNED] [MIXED] [ROLE <role>]
#               SOURCES <file>... [LIBRARIES <library>...]     an adapter, linked with the harness
#             | PROGRAM <file> [VARIANT <name>]                a program that is built some other way
#             | SKIPPED <reason>)                              which also overrides the other two
function(add_contender name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "UNBOUNDED;ONE_SUBMITTER;TUNED;MIXED"
                        "ABOUT;VERSION;ROLE;PROGRAM;VARIANT;SKIPPED" "SOURCES;LIBRARIES")
  if(NOT arg_ROLE)
    set(arg_ROLE peer)
  endif()
  if(arg_SOURCES AND NOT arg_SKIPPED)
    string(MAKE_C_IDENTIFIER ${name} program)
    add_executable(bench-${program} ${arg_SOURCES})
    target_link_libraries(bench-${program} PRIVATE bench-main bench-harness ${arg_LIBRARIES})
    add_dependencies(ringpool-bench bench-${program})
    set(arg_PROGRAM $<TARGET_FILE_NAME:bench-${program}>)
  endif()

  json_string(entry "${name}")
  set(entry "{\"name\": ${entry}")
  foreach(key ABOUT VERSION ROLE PROGRAM VARIANT SKIPPED)
    json_string(value "${arg_${key}}")
    string(TOLOWER ${key} field)
    string(APPEND entry ", \"${field}\": ${value}")
  endforeach()
  foreach(key UNBOUNDED ONE_SUBMITTER TUNED MIXED)
    string(TOLOWER ", \"${key}\": ${arg_${key}}" field)
    string(APPEND entry "${field}")
  endforeach()
  set_property(GLOBAL APPEND PROPERTY ringpool_contenders "${entry}}")
endfunction()

# Writes the contenders added so far, and the compiler that builds them.
function(write_manifest file)
  get_property(entries GLOBAL PROPERTY ringpool_contenders)
  list(JOIN entries ",\n  " entries)
  string(TOUPPER "${CMAKE_BUILD_TYPE}" type)
  set(flags "${CMAKE_C_FLAGS} ${CMAKE_C_FLAGS_${type}}")
  if(RINGPOOL_SANITIZE)
    string(APPEND flags " -fsanitize=${RINGPOOL_SANITIZE}")
  endif()
  string(STRIP "${flags}" flags)
  json_string(compiler "${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION} ${flags}")
  file(GENERATE OUTPUT ${file} CONTENT "{\"compiler\": ${compiler}, \"contenders\": [\n  ${entries}\n]}\n")
endfunction()
