"""What a result file says about where it was measured."""
from __future__ import annotations

import datetime
import os
import platform
import re
import subprocess
from pathlib import Path
from typing import Any


def usable_cpus() -> list[int]:
    return sorted(os.sched_getaffinity(0))


def revision() -> str:
    """The commit of the sources, or nothing outside a git checkout."""
    try:
        return subprocess.run(["git", "describe", "--always", "--dirty"], cwd=Path(__file__).parent,
                              capture_output=True, text=True).stdout.strip()
    except FileNotFoundError:
        return ""


def describe(compiler: str) -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)$", cpuinfo, re.MULTILINE)
    return {
        "processor": model[1] if model else platform.machine(),
        "cpus": len(usable_cpus()),
        "virtual": " hypervisor" in cpuinfo,
        "kernel": f"{platform.system()} {platform.release()} {platform.machine()}",
        "libc": " ".join(platform.libc_ver()),
        "compiler": compiler,
        "revision": revision(),
        "date": datetime.date.today().isoformat(),
    }
