#!/usr/bin/env bash
# Checks the alert rules of docs/metrics.md against cases.yml, and prints the metrics that they use.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

sed -n '/^groups:/,/^```/p' "$here/../../../docs/metrics.md" | sed '$d' >rules.yml
cp "$here/cases.yml" .
if ! promtool test rules cases.yml >log 2>&1; then
    cat log >&2
    exit 1
fi
grep -o 'ringpool_[a-z_]*' rules.yml
