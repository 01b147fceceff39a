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

# Prints the functions of the headers in the given folder that take a struct which can grow.
functions_with_structs() {
    local text structs
    text=$("$CC" -E -P -I"$1" "$1/ringpool/ringpool.h" | tr '\n' ' ')
    structs=$(grep -oP 'typedef struct \Krp_\w+(?= \{)' <<<"$text" | grep -vxE 'rp_(deadline|latch)' | paste -sd '|')
    grep -oP "\brp_\w+(?=\([^;]*\b($structs)\b)" <<<"$text"
}

# link_address_of FUNCTION FOLDER compiles with the headers in that folder, and links with the installed archive.
link_address_of() {
    printf '#include <ringpool/ringpool.h>\nvoid *address = (void *)%s;\nint main(void) { return !address; }\n' "$1" >use.c
    "$CC" -I"$2" -c use.c
    LC_ALL=C compile use use.o
}

expect_no_struct_to_link() {
    local function functions
    mapfile -t functions < <(functions_with_structs "$1")
    [[ " ${functions[*]} " == *" rp_pool_stats "* ]] || fail "found only: ${functions[*]}"
    for function in "${functions[@]}"; do
        link_address_of "$function" prefix/include
        expect_failure "undefined.*$function" link_address_of "$function" "$1"
    done
}

object_of_another_release_does_not_link() {
    local release
    cp -r prefix/include later
    sed -i 's/\(define RP_VERSION_MINOR\) .*/\1 999/' later/ringpool/result.h
    expect_no_struct_to_link later
    for release in 998fe58 0d82c71; do
        git -C "$SOURCE" cat-file -e $release 2>/dev/null || skip "a tarball or shallow clone lacks commit $release"
        git -C "$SOURCE" archive --prefix=$release/ $release include | tar -x
        expect_no_struct_to_link $release/include
    done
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

thread_sanitizer_sees_what_follows_a_handle_a_group_or_a_batch() {
    compile app -fsanitize=thread -g -O1 "$programs"/{main,handovers}.c
    expect_tour without_randomisation ./app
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
