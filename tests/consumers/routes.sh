#!/usr/bin/env bash
# Every usual way to get the library works from outside the checkout. The argument names one test.
# shellcheck source=tests/consumers/common.sh
source "$(dirname "$0")/common.sh"

library_only=(-DRINGPOOL_BUILD_{TESTS,BENCHMARKS,EXAMPLES}"=OFF")

run_project() {
    configure_project "$@"
    cmake --build build
    expect_tour build/app
}

# block_of HEADING LANGUAGE prints the first such code block under that heading of docs/async.md.
block_of() {
    awk -v heading="## $1" -v fence="\`\`\`" -v language="$2" '
        is_inside && $0 == fence { exit }
        is_inside { print }
        $0 == heading { is_under = 1 }
        is_under && $0 == fence language { is_inside = 1 }' "$SOURCE/docs/async.md"
}

# The same as run_project, and with the C++ program and the manual's examples of coroutines and Asio.
run_project_with_cxx() {
    local heading headings=(Coroutines Asio)
    for heading in "${headings[@]}"; do
        block_of "$heading" cpp >"${heading,,}.cpp"
    done
    run_project "$@" -DWITH_CXX=ON
    expect_tour build/lambdas
    for heading in "${headings[@]}"; do
        "build/${heading,,}" >output
        expect_equal "output of the example of $heading" "$(block_of "$heading" output)" "$(<output)"
    done
}

expect_linked_statically() {
    [[ $(readelf --dynamic "$1") != *NEEDED* ]] || fail "$1 needs shared libraries"
}

expect_shared_liburcu() {
    local needed
    needed=$(readelf --dynamic "$1")
    [[ $needed == *liburcu-bp.so* ]] || fail "$1 does not link liburcu dynamically"
    [[ $needed != *libck* ]] || fail "$1 links ConcurrencyKit"
}

expect_nothing_imposed() {
    expect_equal "flags of the user's file" "-I$1/include" \
        "$(sed -n 's/.*"command": "[^ ]* *\(.*[^ ]\) *-o .*main\.c\.o.*/\1/p' build/compile_commands.json |
            tr -d '\\"')"
    expect_equal "build type" "CMAKE_BUILD_TYPE:STRING=" "$(grep ^CMAKE_BUILD_TYPE: build/CMakeCache.txt)"
    expect_equal "targets" "app.dir ringpool.dir" \
        "$(find build -name '*.dir' -not -path '*-subbuild/*' -printf '%f\n' | sort | xargs)"
    cmake --install build --prefix installed
    [[ ! -e installed ]] || fail "the subproject installs files"
}

find_package() {
    install_ringpool
    run_project_with_cxx find_package "$scratch/prefix"
    expect_shared_liburcu build/app
    cmake --build build --target plugin
    run_host build/libplugin.so
}

meson_finds_both_packages() {
    install_ringpool
    meson setup --fatal-meson-warnings build "$SOURCE/tests/consumers/project" -Dcmake_prefix_path="$scratch/prefix" \
        -Dpkg_config_path="$(find "$scratch/prefix" -name pkgconfig)"
    ninja -C build
    expect_tour build/app-cmake
    expect_tour build/app-pkg-config
}

add_subdirectory() {
    CC=clang run_project add_subdirectory "$SOURCE"
    expect_shared_liburcu build/app
    expect_nothing_imposed "$SOURCE"
}

fetch_content() {
    # A repository of its own, so that changes not yet committed are tested too.
    export GIT_CONFIG_GLOBAL=/dev/null
    git init --quiet --initial-branch=main upstream
    cp -r "$SOURCE"/{CMakeLists.txt,cmake,include,src} upstream
    git -C upstream add .
    git -C upstream -c user.name=test -c user.email=test@localhost commit --quiet --message=Snapshot
    run_project FetchContent "file://$scratch/upstream"
    expect_nothing_imposed "$scratch/build/_deps/ringpool-src"
    run_project_with_cxx FetchContent "file://$scratch/upstream"
}

pkg_config() {
    install_ringpool
    compile_tour
    expect_tour ./app
    expect_shared_liburcu app
}

fully_static() {
    install_ringpool
    compile_tour -static -Wl,--fatal-warnings
    expect_tour ./app
    expect_linked_statically app
    run_project find_package "$scratch/prefix" -DCMAKE_EXE_LINKER_FLAGS=-static
    expect_linked_statically build/app
}

shared_object() {
    install_ringpool
    compile plugin.so -shared -fPIC -Wl,-z,defs -Wl,--exclude-libs,libringpool.a "$programs/tour.c"
    [[ $(nm --dynamic --defined-only plugin.so) != *" rp_"* ]] || fail "the plugin exports the library's names"
    run_host ./plugin.so
}

# Both ways in work on a package unpacked at the given prefix.
expect_usable_package() {
    mv "$1" prefix
    expect_equal "the package's folders" "include lib" "$(find prefix -mindepth 1 -maxdepth 1 -printf '%f\n' |
        sed s/64// | sort | xargs)"
    compile_tour
    expect_tour ./app
    run_project find_package "$scratch/prefix"
}

deb() {
    command -v dpkg-deb >/dev/null || skip "this system has no dpkg"
    cpack --config "$BUILD/CPackConfig.cmake" -G DEB -B "$scratch"
    [[ $(dpkg-deb --field libringpool-dev_"$VERSION"_*.deb Depends) == *liburcu-dev* ]] ||
        fail "the package does not depend on liburcu-dev"
    dpkg-deb --extract ./*.deb root
    expect_usable_package root/usr
}

tarball() {
    cpack --config "$BUILD/CPackConfig.cmake" -G TGZ -B "$scratch"
    tar -xf ringpool-"$VERSION"-*.tar.gz
    expect_usable_package ringpool-"$VERSION"-*/
}

# A Dockerfile runs its lines under sh.
documented_cmake_line_works_under_sh() {
    local page line pages=(README.md docs/linking.md)
    ln -s "$SOURCE"/{CMakeLists.txt,cmake,include,src} .
    for page in "${pages[@]}"; do
        line=$(grep -m 1 '^cmake -B build ' "$SOURCE/$page")
        CMAKE_GENERATOR=Ninja sh -c "$line"
        expect_equal "options turned off by $page" 3 "$(grep -c '^RINGPOOL_BUILD_[A-Z]*:BOOL=OFF' build/CMakeCache.txt)"
        rm -r build
    done
}

build_shared_libs_is_answered() {
    local output
    output=$(cmake -S "$SOURCE" -B build -G Ninja "${library_only[@]}" -DBUILD_SHARED_LIBS=ON 2>&1)
    [[ $output == *"always a static library"*ABI* ]] || fail "no explanation in: $output"
    grep -q '^build libringpool.a:' build/build.ninja || fail "no archive would be built"
}

# The examples of release 0.1, with their own CMakeLists.txt, come from the history.
examples_of_earlier_releases_still_work() {
    local release
    install_ringpool
    for release in 998fe58 0d82c71; do
        git -C "$SOURCE" cat-file -e $release 2>/dev/null || skip "a tarball or shallow clone lacks commit $release"
        rm -rf build examples tests
        git -C "$SOURCE" archive $release examples tests/examples | tar -x
        run_project find_package "$scratch/prefix" -DEXAMPLES="$scratch/examples" -DCMAKE_C_FLAGS="-Wall -Werror"
        # That release's own tests run them. The servers' tests take long, and today's examples cover the same calls.
        RINGPOOL_EXAMPLES=$scratch/build/examples python3 -B -m unittest discover -s tests/examples -p test_patterns.py
    done
}

missing_dependency_is_named() {
    local hidden=-DCMAKE_FIND_ROOT_PATH=$scratch/empty
    local no_headers=("$hidden" -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY)
    local no_libraries=("$hidden" -DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY)
    expect_failure libck-dev cmake -S "$SOURCE" -B no-ck -G Ninja "${library_only[@]}" "${no_headers[@]}"
    expect_failure liburcu-dev cmake -S "$SOURCE" -B no-urcu -G Ninja "${library_only[@]}" "${no_libraries[@]}"
    install_ringpool
    expect_failure liburcu-dev configure_project find_package "$scratch/prefix" "${no_libraries[@]}"
}

# As in a cross build, where the system's copies are made for the wrong architecture.
dependencies_from_chosen_directories() {
    local ck urcu used
    ck=$(pkg-config --variable=includedir ck)
    urcu=$(pkg-config --variable=includedir liburcu-bp)
    mkdir ck urcu lib
    cp -r "$ck"/{ck_*.h,gcc} ck
    cp -r "$urcu"/urcu* urcu
    cp "$(pkg-config --variable=libdir liburcu-bp)"/liburcu-{bp,common}.a lib
    run_project add_subdirectory "$SOURCE" -DRINGPOOL_CK_INCLUDE_DIR="$scratch/ck" \
        -DRINGPOOL_URCU_INCLUDE_DIR="$scratch/urcu" -DRINGPOOL_URCU_LIBRARY="$scratch/lib/liburcu-bp.a" \
        -DCMAKE_EXE_LINKER_FLAGS="-no-pie -Wl,-Map=$scratch/link.map"
    used=$(ninja -C build -t deps | grep -oE '/.*/(ck_md|urcu-bp)\.h$' | sort -u | xargs)
    [[ $used =~ ^($scratch/[^ ]+ ?){2,}$ ]] || fail "compiled with other headers: $used"
    grep -q "$scratch/lib/liburcu-bp.a" link.map || fail "linked with another liburcu"
}

"$1"
