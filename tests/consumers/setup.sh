#!/usr/bin/env bash
# The scripts install what a machine lacks. Here apt and sudo are stand-ins that only write down their
# arguments, and nothing else is on the path. The argument names one test.
# shellcheck source=tests/consumers/common.sh
source "$(dirname "$0")/common.sh"

# stand_in NAME CODE
stand_in() {
    printf '#!/bin/sh\n%s\n' "$2" >"bin/$1"
    chmod +x "bin/$1"
}

mkdir bin
touch calls
ln -s "$(command -v env)" bin/env
stand_in dpkg-query 'case $* in *present) echo installed ;; *removed) echo config-files ;; *) exit 1 ;; esac'
stand_in apt-get 'echo "apt-get $*" >>calls'
stand_in sudo 'printf "sudo " >>calls; exec "$@"'
stand_in id 'echo 0'

require() (
    # shellcheck source=scripts/lib/packages.sh
    source "$SOURCE/scripts/lib/packages.sh"
    PATH=$scratch/bin require_packages "$@"
)

# expect_calls PREFIX
expect_calls() {
    expect_equal "calls" "$1 update $1 install removed absent" "$(sed -E 's/ (-o )?-?[^ ]*(-qq|=|--)[^ ]*//g' calls | xargs)"
}

setup_leaves_a_complete_machine_alone() {
    expect_equal "output" "" "$(require present 2>&1)"
    [[ ! -s calls ]] || fail "apt was called"
}

setup_installs_only_what_is_missing() {
    expect_equal "output" "Installing missing packages: removed absent" "$(require present removed absent 2>&1)"
    expect_calls "apt-get"
}

setup_uses_sudo_when_not_root() {
    stand_in id 'echo 1000'
    require present removed absent
    expect_calls "sudo apt-get"
}

setup_stops_where_it_cannot_install() {
    stand_in apt-get 'exit 100'
    expect_failure "Could not install: absent" require present absent
    stand_in id 'echo 1000'
    rm bin/sudo
    expect_failure "no sudo.*apt-get install absent" require present absent
    rm bin/apt-get
    expect_failure "no apt.*removed.*absent" require present removed absent
}

# Puts all of this machine's commands in bin, except those of apt and dpkg.
hide_apt() {
    local folder folders
    rm bin/*
    IFS=: read -ra folders <<<"$PATH"
    for folder in "${folders[@]}"; do
        cp --symbolic-link --no-clobber "$folder"/* bin 2>/dev/null || true
    done
    rm -f bin/{apt,dpkg}*
}

setup_without_apt_lists_only_what_is_missing() {
    hide_apt
    cd "$SOURCE"
    # shellcheck source=scripts/lib/project.sh
    source scripts/lib/project.sh
    PATH=$scratch/bin
    expect_equal "output" "" "$(require_test_packages 2>&1)"
    rm "$scratch"/bin/{ninja,valgrind}
    expect_equal "missing" "ninja-build valgrind libabsent-dev" "$(require_test_packages libabsent-dev 2>&1 | tail -n +2 | xargs)"
}

"$1"
