"""Timing calls and whole processes, and running the shared scorer."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

NETWHY = [sys.executable, "-m", "netwhy"]
# A child's peak counts from its parent's size, so a small process stands between.
_PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


class Timing(NamedTuple):
    wall: float
    cpu: float  # of this process, and of its children that have ended
    result: Any


def timed(work: Callable[[], Any], runs: int = 1) -> Timing:
    """The quickest of some runs, in seconds."""

    def clocks() -> tuple[float, float]:
        return time.perf_counter(), time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def once() -> Timing:
        before, result, after = clocks(), work(), clocks()
        return Timing(after[0] - before[0], after[1] - before[1], result)

    return min((once() for _ in range(runs)), key=lambda timing: timing.wall)


def measure(words: list) -> tuple[float, float]:
    """Wall seconds and peak megabytes."""
    began = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-S", "-c", _PEAK, *map(str, words)])
    return time.perf_counter() - began, int(peak) / 1024


def shared_script(path: Path, *arguments: str, cwd: str | None = None) -> str:
    """What the script prints. It runs under NETWHY_BENCHMARK_PYTHON, which needs pandas, scikit-learn and LightGBM."""
    python = os.environ.get("NETWHY_BENCHMARK_PYTHON", sys.executable)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.check_output([python, path, *arguments], cwd=cwd, env=environment, text=True)
