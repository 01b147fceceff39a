# shellcheck shell=bash
# Source this file, then call: require_packages PKG...
# It says which of the named Debian packages are missing and installs them, through sudo when not root.
# Without apt it looks for what they provide. Where it cannot install what is missing, it lists that and exits.
# Everything it prints goes to standard error.

# shellcheck source=scripts/lib/probes.sh
source "${BASH_SOURCE[0]%/*}/probes.sh"

package_installed() {
    [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]] ||
        { ! command -v apt-get >/dev/null && provided "$1"; }
}

require_packages() {
    local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    for package in "$@"; do
        package_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    if ! command -v apt-get >/dev/null; then
        echo "This system has no apt. These Debian packages, or their equivalents, are missing:" >&2
        printf '  %s\n' "${missing[@]}" >&2
        exit 1
    fi
    echo "Installing missing packages: ${missing[*]}" >&2
    if (($(id -u) != 0)); then
        if ! command -v sudo >/dev/null; then
            echo "There is no sudo. As root, run: apt-get install ${missing[*]}" >&2
            exit 1
        fi
        apt=(sudo "${apt[@]}")
    fi
    # One unreachable source fails the update, yet the others may hold all that is needed.
    "${apt[@]}" update >&2 || true
    if ! "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >&2; then
        echo "Could not install: ${missing[*]}" >&2
        exit 1
    fi
}
