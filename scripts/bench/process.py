"""Running one measurement in a process of its own."""

import importlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

FOLDER = Path("runs/bench")
# A child's peak memory starts at its parent's, so it gets a small parent.
_LAUNCHER = """import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("peak", usage.ru_maxrss)
sys.exit(bool(status))"""

type Figures = dict[str, float]  # by column


class Finished(NamedTuple):
    output: str
    seconds: float
    megabytes: int


def run(command: Sequence[object], **environment: str) -> Finished:
    began = time.perf_counter()
    finished = subprocess.run(
        [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)],
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if finished.returncode:
        sys.exit(f"{finished.stdout[-3000:]}\nThis failed: {command}")
    output, _, peak = finished.stdout.rpartition("peak ")
    megabytes = int(peak) // (2**20 if sys.platform == "darwin" else 2**10)
    return Finished(output, time.perf_counter() - began, megabytes)


def apart(function: Callable[..., Figures], *arguments: Any) -> Figures:
    """The function's figures, and its process's peak memory. The arguments go as JSON."""
    call = json.dumps([function.__module__, function.__name__, arguments], default=str)
    finished = run([sys.executable, "-m", __name__, call])
    return {**json.loads(finished.output.splitlines()[-1]), "peak MB": finished.megabytes}


def timed[T](function: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    began = time.perf_counter()
    return function(*arguments), time.perf_counter() - began


if __name__ == "__main__":
    module, name, given = json.loads(sys.argv[1])
    print(f"\n{json.dumps(getattr(importlib.import_module(module), name)(*given))}")
