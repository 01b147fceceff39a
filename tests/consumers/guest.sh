#!/usr/bin/env bash
# The library behaves inside plugins and across forks. The argument names one test.
# shellcheck source=tests/consumers/common.sh
source "$(dirname "$0")/common.sh"
install_ringpool

# compile_plugin OUTPUT ARGUMENT... adds no flags but those of ringpool.pc.
compile_plugin() {
    compile "$1" -shared -fPIC "${@:2}"
}

plugin_with_thread_local_data_loads() {
    echo '_Thread_local char buffer[2048]; char *own_buffer(void) { return buffer; }' >buffer.c
    compile_plugin plugin.so buffer.c "$programs/tour.c"
    [[ $(readelf --dynamic plugin.so) != *STATIC_TLS* ]] || fail "the plugin needs static TLS"
    run_host ./plugin.so
}

two_plugins_survive_a_fork() {
    compile_plugin first.so "$programs/tour.c"
    cp first.so second.so
    run_host ./first.so ./second.so
}

plugin_without_names_can_be_unloaded() {
    "$CC" -shared -fPIC -o plugin.so "$programs/nameless.c" -Iprefix/include "$(find prefix -name libringpool.a)" \
        -lurcu-bp -pthread
    run_host ./plugin.so
}

plugin_exports_exactly_the_public_names() {
    local release_suffix=${VERSION%.*}
    release_suffix=${release_suffix/./_}
    compile_plugin plugin.so "$programs/nameless.c"
    "$CC" -E -P prefix/include/ringpool/ringpool.h -Iprefix/include | grep -oE '\brp_\w+\(' | tr -d '(' | sort -u >public
    nm --dynamic --defined-only --format=just-symbols plugin.so | grep -vx tour | sed "s/_$release_suffix\$//" |
        sort >exported
    grep -qx rp_submit exported || fail "found no symbols"
    diff public exported
}

pool_can_be_lent_to_a_plugin_with_its_own_copy() {
    compile_plugin plugin.so "$programs/nameless.c"
    compile lender "$programs/lender.c" -ldl
    ./lender ./plugin.so
}

fork_is_noticed_without_help_from_the_kernel() {
    compile forked "$programs/forked.c"
    for kernel in honours ignores refuses; do
        ./forked $kernel
    done
}

"$1"
