#!/usr/bin/env bash
# smoke.sh LOAD checks the simulator against figures that follow from arithmetic. Its time is virtual, so they
# hold on any machine, however busy.
set -euo pipefail
load=$1

# expect LEAST MOST ARGUMENT... checks the first word that the load prints.
expect() {
    local line
    line=$("$load" "${@:3}")
    echo "${*:3}: $line"
    awk -v least="$1" -v most="$2" '{ exit !($1 >= least && $1 <= most) }' <<<"$line"
}

# Four workers end at most 0.4 million jobs of 10 µs a second, and any pool comes near that.
for contender in ringpool ringpool-unordered mutex ck_ring; do
    expect 0.3 0.41 $contender plain 1 4 10000
done
for kind in chain batch 'done' group token named arg keyed 16-keys mixed; do
    expect 0.3 0.41 ringpool $kind 1 4 10000
done
for kind in keyed 16-keys mixed; do
    expect 0.3 0.41 ringpool-unordered $kind 1 4 10000
done

# Sixteen keys let at most sixteen jobs run at once, however many workers there are.
expect 0.8 1.61 ringpool 16-keys 1 24 10000

# Splits of such large pieces keep two workers nearly always busy.
for kind in fib loop long-loop uneven-loop grain-loop; do
    expect 0.75 1 ringpool $kind 0 2 10000
done

# Part load gives at most the rate that is offered. A submitter that wakes a worker falls a little behind.
expect 0.07 0.1 ringpool plain 1 2 1000 10000

# This ring holds three jobs, so at most three pass each time that its lines go to the worker and back.
expect 1 1000 ck_ring plain 1 1 0 0 4
SIM_NEAR_NS=20000 expect 0 0.15 ck_ring plain 1 1 0 0 4

refusal=$("$load" mutex keyed 1 1 1000 2>&1) && exit 1
[[ $refusal == *'only the kinds'* ]]
