"""Runs one program under a watchdog."""
from __future__ import annotations

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from .machine import usable_cpus
from .text import printable

SKIPPED_STATUS = 77  # as in Automake's tests


class RunFailed(Exception):
    pass


class RunSkipped(RunFailed):
    """The program says that it cannot make this run here."""


def execute(command: list[str], limit_s: float, verbose: bool, cpus: int = 0,
            folder: Path | None = None) -> str:
    """Returns the standard output. Unless `cpus` is 0, the program may use only that many."""
    if verbose:
        print(printable(shlex.join(command)), file=sys.stderr)
    affinity = usable_cpus()[:cpus]
    try:
        run = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8",
                             errors="replace", timeout=limit_s, cwd=folder,
                             preexec_fn=(lambda: os.sched_setaffinity(0, affinity)) if cpus else None)
    except subprocess.TimeoutExpired:
        raise RunFailed(f"no result within {limit_s:.0f} s") from None
    except OSError as error:
        raise RunFailed(f"cannot start: {error.strerror}") from None
    if run.returncode:
        ending = signal.strsignal(-run.returncode) if run.returncode < 0 else f"status {run.returncode}"
        raise (RunSkipped if run.returncode == SKIPPED_STATUS else RunFailed)(run.stderr.strip() or ending)
    return run.stdout
