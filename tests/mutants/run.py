#!/usr/bin/env python3
"""Applies each deliberate fault to a copy of the tree, and shows that the schedule explorer catches it."""
import argparse
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Optional

from edits import Place, Sources
from faults import FAULTS, Fault

ROOT = Path(__file__).resolve().parents[2]
NEEDED = ["CMakeLists.txt", "cmake", "include", "src", "tests/CMakeLists.txt", "tests/model"]
EFFORTS = [  # tried in turn
    ["--only-random", "--random", "100"],
    ["--only-random", "--random", "2000"],
    ["--preemptions", "2", "--random", "20000"],
]
SECONDS = 900  # for any one command; running out of time is an error, not a catch


class Error(Exception):
    """Something that says nothing about whether a fault would be caught."""


def place_of(sources: Sources, fault: Fault) -> Place:
    places = sources.find(fault.function, fault.old)
    if len(places) == 1:
        return places[0]
    if not any(sources.bodies(fault.function)):
        raise Error(f"src/ has no function {fault.function}()")
    raise Error(f"{fault.function}() has {len(places)} of {fault.old!r}, not one")


def call(*command: str) -> "subprocess.CompletedProcess[str]":
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=SECONDS)
    except subprocess.TimeoutExpired as timeout:
        raise Error(str(timeout)) from timeout


def cmake(*arguments: str) -> None:
    result = call("cmake", *arguments)
    if result.returncode != 0:
        raise Error(f"it does not build:\n{result.stdout}{result.stderr}")


def copy_and_configure(tree: Path) -> None:
    (tree / "tests").mkdir()
    for name in NEEDED:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, tree / name)
        else:
            shutil.copy(ROOT / name, tree / name)
    cmake("-S", str(tree), "-B", str(tree / "build"), "-GNinja", "-DRINGPOOL_MODEL_OPTIMIZE=-Og",
          "-DRINGPOOL_BUILD_EXAMPLES=OFF", "-DRINGPOOL_BUILD_BENCHMARKS=OFF", "-DRINGPOOL_INSTALL=OFF")


def explore(tree: Path, *arguments: str) -> Optional[str]:
    """Returns the explorer's failure, once its replay has given the same one; or None if all passed."""
    cmake("--build", str(tree / "build"), "--target", "ringpool-model")
    result = call(str(tree / "build/tests/model/ringpool-model"), *arguments)
    if result.returncode == 0:
        return None
    report = re.search(r"^FAILED (.*)\nReplay: (.*)( --scenario .*)$", result.stderr, re.MULTILINE)
    if not report:
        raise Error(f"the explorer ended with {result.returncode} and no verdict:\n{result.stderr}")
    if report[0] not in call(report[2], *shlex.split(report[3])).stderr:
        raise Error(f"this does not replay:\n{report[0]}")
    return report[1]


def try_fault(tree: Path, fault: Fault, place: Place) -> str:
    path = place.path
    original = path.read_text()
    path.write_text(original[:place.start] + fault.new + original[place.end:])
    try:
        failure = next(filter(None, (explore(tree, "--scenario", fault.scenario, *effort)
                                     for effort in EFFORTS)), None)
    finally:
        path.write_text(original)
    if not failure:
        raise Error("it survived")
    return failure


def try_all(tree: Path, faults: list[Fault], only_check: bool) -> int:
    """Returns how many went as they should."""
    good = 0
    sources = Sources(tree / "src")
    # A change to a header rebuilds everything, and so does undoing it. So those go last.
    for fault in sorted(faults, key=lambda one: [body.path.suffix for body in sources.bodies(one.function)]):
        try:
            place = place_of(sources, fault)
            if not only_check:
                print(f"caught {fault.name}\n    by {try_fault(tree, fault, place)}", flush=True)
            good += 1
        except Error as error:
            print(f"ERROR {fault.name}: {error}", flush=True)
    return good


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only check that the faults still apply")
    parser.add_argument("names", nargs="*", metavar="FAULT", help="names from faults.py (default: all)")
    options = parser.parse_args()
    for name in set(options.names) - {fault.name for fault in FAULTS}:
        parser.error(f"there is no fault named {name!r}")
    faults = [fault for fault in FAULTS if not options.names or fault.name in options.names]

    if options.check:
        good = try_all(ROOT, faults, only_check=True)
    else:
        with tempfile.TemporaryDirectory(prefix="ringpool-mutants-") as folder:
            copy_and_configure(Path(folder))
            if failure := explore(Path(folder), *EFFORTS[0]):
                raise Error(f"the tree fails with no fault applied: {failure}")
            good = try_all(Path(folder), faults, only_check=False)
    print(f"{good} of {len(faults)} faults {'apply' if options.check else 'caught'}")
    return 0 if good == len(faults) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Error as error:
        sys.exit(f"ERROR: {error}")
