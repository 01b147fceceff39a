# Tests that use the installed library from outside the checkout. Users get the ordinary archive, so sanitizer
# builds skip them.
if(RINGPOOL_SANITIZE OR NOT PROJECT_IS_TOP_LEVEL OR NOT RINGPOOL_INSTALL)
  return()
endif()

function(add_consumer_tests script)
  foreach(name IN LISTS ARGN)
    add_test(NAME consumers.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${name})
    set_tests_properties(consumers.${name} PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77 ENVIRONMENT
      "SOURCE=${PROJECT_SOURCE_DIR};BUILD=${PROJECT_BINARY_DIR};VERSION=${PROJECT_VERSION};CC=${CMAKE_C_COMPILER}")
  endforeach()
endfunction()

add_consumer_tests(routes.sh
  find_package add_subdirectory fetch_content pkg_config fully_static shared_object deb tarball
  missing_dependency_is_named dependencies_from_chosen_directories meson_finds_both_packages
  documented_cmake_line_works_under_sh build_shared_libs_is_answered examples_of_earlier_releases_still_work)
add_consumer_tests(guest.sh
  plugin_with_thread_local_data_loads two_plugins_survive_a_fork plugin_without_names_can_be_unloaded
  plugin_exports_exactly_the_public_names fork_is_noticed_without_help_from_the_kernel
  pool_can_be_lent_to_a_plugin_with_its_own_copy)
add_consumer_tests(tools.sh
  archive_exports_only_rp_names headers_compile_in_every_language thread_sanitizer_sees_no_false_race
  thread_sanitizer_sees_a_real_race valgrind_is_clean threads_are_named_after_their_pool
  thread_sanitizer_is_quiet_as_threads_come_and_go object_of_another_release_does_not_link
  thread_sanitizer_sees_what_follows_a_handle_a_group_or_a_batch)
add_consumer_tests(setup.sh
  setup_leaves_a_complete_machine_alone setup_installs_only_what_is_missing setup_uses_sudo_when_not_root
  setup_stops_where_it_cannot_install setup_without_apt_lists_only_what_is_missing)
# With Makefiles, cpack runs make in the build directory.
set_tests_properties(consumers.deb consumers.tarball PROPERTIES RESOURCE_LOCK cpack)

# Tells clang-tidy and editors how to compile the programs. The scripts build them for themselves.
file(GLOB programs CONFIGURE_DEPENDS programs/*.c programs/*.cpp)
enable_language(CXX)
add_library(consumer_programs OBJECT ${programs})
target_link_libraries(consumer_programs PRIVATE ringpool::ringpool)
target_compile_features(consumer_programs PRIVATE cxx_std_17)
