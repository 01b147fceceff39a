#!/usr/bin/env bash
# A user's compilers, linker and debugging tools are content with the installed library. The argument names one test.
# shellcheck source=tests/consumers/common.sh
source "$(dirname "$0")/common.sh"
install_ringpool

archive_exports_only_rp_names() {
    nm --extern-only --defined-only --format=just-symbols "$(find prefix -name libringpool.a)" >symbols
    grep -qx rp_submit symbols || fail "found no symbols"
    expect_equal "names that could clash with a user's" "" "$(grep -vE '^(rp_|$)|:$' symbols)"
}

headers_compile_in_every_language() {
    local dialect flags header
    for dialect in {gcc,clang}" -x c -std="{c11,c2x} {g++,clang++}" -x c++ -std=c++17"; do
        echo "$dialect"
        read -ra flags <<<"$dialect -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror -Iprefix/include"
        for header in prefix/include/ringpool/*.h; do
            echo "#include <ringpool/${header##*/}>" >"${header##*/}.c"
        done
        "${flags[@]}" -fsyntax-only ./*.h.c
        "${flags[@]}" -c "$programs/header.c"
        compile header header.o
        ./header
    done
}

# See scripts/test for why address randomisation is turned off.
without_randomisation() {
    if setarch -R true 2>/dev/null; then setarch -R "$@"; else "$@"; fi
}

thread_sanitizer_sees_no_false_race() {
    compile_tour -fsanitize=thread -g -O1
    for _ in {1..10}; do
        expect_tour without_randomisation ./app
    done
}

thread_sanitizer_is_quiet_as_threads_come_and_go() {
    compile app -fsanitize=thread -g -O1 "$programs"/{main,passers_by}.c
    expect_tour without_randomisation ./app
    # Here the library is instrumented too.
    configure_project add_subdirectory "$SOURCE" -DTOUR=passers_by.c -DCMAKE_C_FLAGS=-fsanitize=thread
    cmake --build build
    expect_tour without_randomisation build/app
}

thread_sanitizer_sees_a_real_race() {
    compile race -fsanitize=thread -g -O1 "$programs/race.c"
    expect_failure "data race.*write_second.*write_first.*unguarded" without_randomisation ./race
}

valgrind_is_clean() {
    compile_tour
    expect_tour valgrind --quiet --error-exitcode=1 --fair-sched=yes --leak-check=full --show-leak-kinds=all ./app
}

# expect_threads EXPECTED [POOL_NAME]
expect_threads() {
    expect_equal "thread names" "$1" "$(./main "${@:2}" | grep -vx main | LC_ALL=C sort | xargs)"
}

threads_are_named_after_their_pool() {
    compile main "$programs/thread_names.c"
    expect_threads "ringpool-0 ringpool-1 ringpool-svc"
    expect_threads "images-0 images-1 images-svc" images
    expect_threads "thumbnail-r-svc thumbnail-ren-0 thumbnail-ren-1" thumbnail-renderer
}

"$1"
