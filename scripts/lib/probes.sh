# shellcheck shell=bash
# For systems without apt: looks for what a Debian package provides. Source this file, then call: provided PKG

# The header or command to look for, unless that is the package's own name. An empty entry is a package that
# only Debian has, and without which its test or peer is skipped.
declare -gA provided_by=(
    ["libc6-dev"]=pthread.h ["libck-dev"]=ck_md.h ["liburcu-dev"]=urcu/urcu-bp.h
    ["libcriterion-dev"]=criterion/criterion.h ["libcurl4-openssl-dev"]=curl/curl.h ["libevent-dev"]=event2/event.h
    ["zlib1g-dev"]=zlib.h ["libboost-dev"]=boost/version.hpp ["libasio-dev"]=asio/version.hpp
    ["libconcurrentqueue-dev"]="concurrentqueue/blockingconcurrentqueue.h"
    ["libglib2.0-dev"]=glib-2.0.pc ["libuv1-dev"]=libuv.pc
    ["ninja-build"]=ninja ["binutils"]=readelf ["util-linux"]=setarch ["golang-go"]=go ["musl-tools"]=musl-gcc
    ["gcc-aarch64-linux-gnu"]=aarch64-linux-gnu-gcc ["qemu-user"]=qemu-aarch64 ["redis-tools"]=redis-cli
    ["dpkg-dev"]="" ["libc6-dev-arm64-cross"]=""
)

provided() {
    local thing=$1
    [[ $1 =~ ^lib(.*)-dev$ ]] && thing=${BASH_REMATCH[1]}.pc
    [[ $1 == librust-* ]] && thing="" # Only Debian has these too.
    thing=${provided_by[$1]-$thing}
    case $thing in
    "") ;;
    *.pc) pkg-config --exists "${thing%.pc}" ;;
    *.h | *.hpp) "${CC:-gcc}" -E -x c - <<<"#if !__has_include(<$thing>)"$'\n#error\n#endif' ;;
    *) command -v "$thing" ;;
    esac &>/dev/null
}
