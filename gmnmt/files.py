"""Reading text, writing atomically, hashing and locking."""

import gzip
import hashlib
import importlib.util
import json
import os
import re
import shutil
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

from gmnmt.constants import MAX_LINE_CHARACTERS
from gmnmt.errors import InputError
from gmnmt.plugins import is_plugin, package_of

# Bytes that failed to decode, and the NULs that UTF-16 has between its letters.
NOT_UTF8 = re.compile("[\x00\ud800-\udfff]")


def _open_text(path: Path | None) -> IO[str]:
    options: dict[str, Any] = {
        "encoding": "utf-8-sig",
        "errors": "surrogateescape",
        "newline": "\n",
    }
    if path is None:
        return open(0, closefd=False, **options)
    return (gzip.open if path.suffix == ".gz" else open)(path, "rt", **options)


def stream_lines(
    path: Path | None, limit: int = MAX_LINE_CHARACTERS, checked: bool = True
) -> Iterator[str]:
    """Yield the lines of a UTF-8 file, or of standard input. Only a line feed ends a line."""
    name = path or "standard input"
    try:
        with _open_text(path) as file:
            for number, read in enumerate(iter(lambda: file.readline(limit + 2), ""), 1):
                line = read.removesuffix("\n").removesuffix("\r")
                if checked and NOT_UTF8.search(line):
                    raise InputError(f"{name}, line {number}, is not UTF-8 text: save it as such")
                if number == 1 and read.count("\r") > 1 and "\n" not in read:
                    raise InputError(
                        f"{name} ends its lines with CR alone: save it with LF or CRLF"
                    )
                if len(line) > limit:
                    raise InputError(
                        f"{name}, line {number}, is over the limit of {limit:,} characters"
                    )
                yield line
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{name} is not a whole gzip file: {error}") from error


def decoded_lines(path: Path | None) -> Iterator[str]:
    """As `stream_lines`, for a caller that checks each line itself when it comes to it."""
    return stream_lines(path, limit=2**30, checked=False)


def read_lines(path: Path | None) -> list[str]:
    return list(stream_lines(path))


def read_text(path: Path) -> str:
    """Read a document, such as JSON, whose lines may be very long."""
    return "\n".join(stream_lines(path, limit=2**30))


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error


def read_versioned(path: Path, kind: str, newest: int) -> dict[str, Any]:
    """Read the JSON file that says what its folder holds, and in which `format`."""
    if not path.is_file():
        raise InputError(f"{path.parent} is not {kind}: it has no {path.name}")
    content = read_json(path)
    require_format(path, content.get("format") if isinstance(content, dict) else None, newest)
    return dict(content)


def require_format(path: Path, found: object, newest: int) -> None:
    if found not in range(1, newest + 1):
        raise InputError(f"{path} has format {found}, but this gmnmt reads {newest}: upgrade it")


@contextmanager
def expecting_whole(path: Path) -> Iterator[None]:
    """Around code that reads one of our own formats: anything out of place means damage."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{path} is damaged ({type(error).__name__}: {cause})") from error


def read_aligned(paths: Iterable[Path | None]) -> dict[Path | None, list[str]]:
    return aligned({path: read_lines(path) for path in paths})


def _length_in_use(lines: Sequence[str]) -> int:
    return next((row + 1 for row in reversed(range(len(lines))) if lines[row].strip()), 0)


def aligned[S: Sequence[str]](files: dict[Path | None, S]) -> dict[Path | None, S]:
    """Files that run in parallel, without the blank lines that editors add at the end."""
    length = max(map(_length_in_use, files.values()))
    files = {path: cast(S, lines[:length]) for path, lines in files.items()}
    (first, first_lines), *others = files.items()
    for other, lines in others:
        if len(lines) != len(first_lines):
            raise InputError(
                f"{first or 'standard input'} has {len(first_lines):,} lines, "
                f"but {other} has {len(lines):,}"
            )
    return files


def _partial(path: Path) -> Path:
    # A fixed name, so that the next attempt replaces what a killed process left.
    return path.with_name(f".{path.name}.partial")


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """Replace a file in one step: a reader finds the old content or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = _partial(path)
    try:
        partial.unlink(missing_ok=True)
        with open(partial, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with _replacing(path) as file:
        file.write(content)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with _replacing(path) as file:
        file.writelines(f"{line}\n".encode() for line in lines)


def write_json(path: Path, content: Any, indent: int | None = 1) -> None:
    write_lines(path, [json.dumps(content, indent=indent, ensure_ascii=False, default=str)])


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder that becomes `path` only if the block succeeds."""
    if path.exists() and any(path.iterdir()):
        raise InputError(f"{path} already exists: name a new folder")
    partial = _partial(path.resolve())
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        yield partial
        partial.replace(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


@contextmanager
def locked(path: Path, *, wait: bool) -> Iterator[None]:
    """Hold a lock that the system frees when the process dies."""
    import filelock  # Slow to import, and translating never needs it.

    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_symlink():
        path.unlink()
    try:
        lock = filelock.FileLock(path).acquire(blocking=wait)
    except filelock.Timeout:
        raise InputError(f"{path.parent} is in use by another process") from None
    with lock:
        yield


def code_digest(*parts: str, plugins: Iterable[str] = ()) -> str:
    """Of these files or folders of gmnmt (by default all), and of these plug-ins' packages."""
    roots = [Path(__file__).parent / part for part in parts or [""]]
    for package in set(map(package_of, filter(is_plugin, plugins))):
        if found := importlib.util.find_spec(package):
            roots += map(Path, found.submodule_search_locations or [found.origin or ""])
    files = [path for root in roots for path in ([root] if root.is_file() else root.rglob("*.py"))]
    return digest(sorted(map(file_digest, files)))


def file_digest(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*parts: Any) -> str:
    """A short hash of values that JSON can hold."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:20]
