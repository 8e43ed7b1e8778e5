"""The command line: arguments in, text out. Commands import what they need when they run."""

import argparse
import gc
import logging
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from gmnmt import __version__
from gmnmt.cli import analyse, generate, probe, score, train
from gmnmt.errors import InputError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="gmnmt", description="Graph-based multimodal machine translation.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for group in (train, generate, score, probe, analyse):
        group.add_commands(commands)
    return parser


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = build_parser()
    parsed, rest = parser.parse_known_args(arguments)
    # argparse takes one run of positionals, but users put overrides after options too.
    if hasattr(parsed, "overrides") and all("=" in word and word[0] != "-" for word in rest):
        parsed.overrides = [*parsed.overrides, *rest]
    elif rest:
        parser.error(f"unrecognised arguments: {' '.join(rest)}")
    return parsed


def program() -> NoReturn:
    """The entry point. Searching torch's many objects for garbage would slow a short run."""
    gc.set_threshold(100_000)
    code = main()
    if "triton" not in sys.modules:  # It would report every object that is left as a leak.
        gc.freeze()
    sys.exit(code)


def main(arguments: Sequence[str] | None = None) -> int:
    parsed = _parse(arguments)
    output: Any = sys.stdout
    output.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    log = logging.getLogger("gmnmt")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    try:
        parsed.run_command(parsed)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain on its last flush.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        named = isinstance(error, OSError) and error.filename
        message = f"{error.filename}: {error.strerror}" if named else error  # type: ignore[union-attr]
        log.error("gmnmt: %s", message)
        return 2
    except KeyboardInterrupt:
        log.error("gmnmt: interrupted")
        return 130
    return 0
