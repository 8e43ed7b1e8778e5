"""Running one measurement."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any, NamedTuple


class Finished(NamedTuple):
    output: str
    seconds: float
    megabytes: int

    def result(self) -> dict[str, Any]:
        """The JSON on a worker's last line, with the worker's peak memory."""
        return {**json.loads(self.output.splitlines()[-1]), "peak_mb": self.megabytes}


def run(command: Sequence[object], **environment: str) -> Finished:
    began = time.perf_counter()
    with subprocess.Popen(
        [str(word) for word in command],
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{output[-3000:]}\nThis failed: {command}")
    megabytes = usage.ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10)
    return Finished(output, time.perf_counter() - began, megabytes)


def time_decoding(translate: Callable[[Any], list[str]], sentences: Any) -> dict[str, Any]:
    """The one clock for every system: a first pass, the best of two more, and single sentences."""

    def seconds(some: Any) -> float:
        began = time.perf_counter()
        translate(some)
        return time.perf_counter() - began

    began, lines = time.perf_counter(), translate(sentences)
    return {
        "first": len(sentences) / (time.perf_counter() - began),
        "speed": len(sentences) / min(seconds(sentences) for _ in range(2)),
        "latency_ms": 1000 * median(seconds([sentence]) for sentence in sentences[:100]),
        "lines": lines,
    }
