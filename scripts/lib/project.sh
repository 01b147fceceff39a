# shellcheck shell=bash
# What the test, lint and verify scripts share. Source it from the top of the checkout.

# shellcheck source=scripts/lib/packages.sh
source scripts/lib/packages.sh

# Debian and Ubuntu packages. Recommended packages are not installed, so each one that is needed is named.
build_packages=(
    gcc g++ libc6-dev clang cmake ninja-build pkg-config git python3
    libck-dev liburcu-dev                        # the library
    libcriterion-dev libasio-dev                 # the tests
    libcurl4-openssl-dev libevent-dev zlib1g-dev # the examples
    libhiredis-dev                               # the streamworker example
    # the benchmarks' peers
    libglib2.0-dev libuv1-dev libtbb-dev libboost-dev libconcurrentqueue-dev pigz
)
test_packages=(
    binutils dpkg-dev file util-linux valgrind    # tests/consumers
    meson                                         # tests/consumers
    shellcheck                                    # tests/docs
    wrk redis-tools                               # tests/examples
    golang-go cargo librust-crossbeam-channel-dev # tests/bench
    librust-rayon-dev                             # the fork-join study
)
lint_packages=(clang-format clang-tidy flake8 mypy shellcheck)

require_test_packages() {
    require_packages "${build_packages[@]}" "${test_packages[@]}" "$@"
}

require_lint_packages() {
    require_packages "${build_packages[@]}" "${lint_packages[@]}"
}

# One run of apt is quicker than two.
require_all_packages() {
    require_test_packages "${lint_packages[@]}"
}

# Puts promtool on the path. Debian 12 has it only in the prometheus package, and installing that would start a
# server on the user's machine, so the one file is unpacked into the given directory.
require_promtool() {
    PATH=$PATH:$1/usr/bin
    command -v promtool >/dev/null && return
    command -v apt-get >/dev/null || require_packages promtool # which says that it is missing
    local package=promtool
    apt-cache show $package >/dev/null 2>&1 || package=prometheus
    echo "Unpacking promtool from the $package package into $1" >&2
    mkdir -p "$1"
    if ! (cd "$1" && apt-get -qq download $package); then
        echo "Could not download $package. Run apt-get update, or put promtool on the path." >&2
        exit 1
    fi
    dpkg-deb --fsys-tarfile "$1"/*.deb | tar -x -C "$1" ./usr/bin/promtool
    rm "$1"/*.deb
}

# configure DIRECTORY [CMAKE_ARGUMENT...]
configure() {
    cmake -S . -B "$1" -G Ninja --log-level=WARNING "${@:2}"
}
