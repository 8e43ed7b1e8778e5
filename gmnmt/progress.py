"""Progress bars, shown only to a program that asked for gmnmt's messages."""

import logging
import sys
from typing import Any

from tqdm import tqdm


def progress_bar(description: str, unit: str, total: int, done: int = 0) -> tqdm[Any]:
    return tqdm(
        desc=description,
        unit=f" {unit}",
        total=total,
        initial=done,
        disable=not logging.getLogger("gmnmt").isEnabledFor(logging.INFO),
        # A log file should not fill up with redrawn bars.
        mininterval=0.2 if sys.stderr.isatty() else 30,
        maxinterval=60,
        smoothing=0.02,
        leave=False,
    )
