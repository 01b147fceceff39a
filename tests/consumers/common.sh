# shellcheck shell=bash
# Each consumer test runs in its own temporary folder. CMakeLists.txt sets SOURCE, BUILD, VERSION and CC.
set -euo pipefail

programs=$SOURCE/tests/consumers/programs
tour=("$programs/main.c" "$programs/tour.c")

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# What the developer's shell sets would hide what ringpool sets.
unset CFLAGS LDFLAGS CMAKE_BUILD_TYPE CMAKE_GENERATOR DESTDIR

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# skip REASON
skip() {
    echo "Skipped: $*"
    exit 77
}

# expect_equal WHAT EXPECTED ACTUAL
expect_equal() {
    [[ $2 == "$3" ]] || fail "$1: expected '$2', got '$3'"
}

# expect_failure PATTERN COMMAND...
expect_failure() {
    local output
    output=$("${@:2}" 2>&1) && fail "succeeded: ${*:2}"
    [[ $output =~ $1 ]] || fail "no '$1' in: $output"
}

# expect_tour COMMAND... passes if the tour finishes and nothing else is printed.
expect_tour() {
    local output
    output=$("$@" 2>&1) || fail "$* exited with $?: $output"
    expect_equal "output of $*" "ringpool $VERSION" "$output"
}

# Installs the build under test, then moves it to ./prefix: no path may be baked in.
install_ringpool() {
    cmake --install "$BUILD" --prefix "$scratch/elsewhere" >/dev/null
    mv elsewhere prefix
}

# compile OUTPUT ARGUMENT... builds with the flags of the ringpool.pc under ./prefix.
compile() {
    local flags static=()
    [[ " $* " != *" -static "* ]] || static=(--static)
    read -ra flags < <(PKG_CONFIG_PATH=$(find "$scratch/prefix" -name pkgconfig):${PKG_CONFIG_PATH-} \
        pkg-config "${static[@]}" --cflags --libs ringpool)
    "$CC" -o "$@" "${flags[@]}"
}

compile_tour() {
    compile app "$@" "${tour[@]}"
}

# run_host PLUGIN... loads, uses and closes them, with forks in between.
run_host() {
    "$CC" -o host "$programs/host.c" -pthread -ldl
    ./host "$@"
}

# configure_project ROUTE FROM [CMAKE_ARGUMENT...]
configure_project() {
    cmake -S "$SOURCE/tests/consumers/project" -B build -G Ninja -DROUTE="$1" -DFROM="$2" "${@:3}"
}
