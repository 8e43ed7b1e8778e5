"""Translating files and pipes of any length, in flat memory."""

import json
import logging
import queue
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from pathlib import Path
from typing import Any, NamedTuple

from gmnmt.config import SearchConfig
from gmnmt.corpus.tables import Row
from gmnmt.errors import InputError, LineError
from gmnmt.files import aligned, decoded_lines, read_lines, stream_lines
from gmnmt.inference.translation import Translation
from gmnmt.inference.translator import Translator
from gmnmt.vision.photos import PhotoFolders, photo_name

_PAUSE_SECONDS = 0.02
_LINES_A_WINDOW = 4096

log = logging.getLogger(__name__)


class Line(NamedTuple):
    text: str
    photo: Path | None = None
    phrases: Any = None
    row: Row | None = None  # of a table, if one begins on this line


@dataclass(frozen=True)
class Inputs:
    text: Path | None  # None for standard input
    photo: Path | None = None
    photo_list: Path | None = None
    photo_folders: Sequence[Path] = ()
    phrases: Path | None = None

    def read(self) -> tuple[Iterable[str], list[Path | None], list[Any]]:
        """The lines; and the photos and phrases that files list, for all but blank last lines."""
        beside = [path for path in (self.photo_list, self.phrases) if path]
        if not beside:
            return stream_lines(self.text), [], []
        # A faulty line is named once those before it have been translated.
        whole = {self.text: list(decoded_lines(self.text))}
        whole |= {path: read_lines(path) for path in beside}
        files = aligned(whole)
        photos = self._find(files[self.photo_list]) if self.photo_list else []
        given = enumerate(files[self.phrases], 1) if self.phrases else ()
        return whole[self.text], photos, [self._parse(*numbered) for numbered in given]

    def _find(self, lines: list[str]) -> list[Path | None]:
        folders = PhotoFolders(self.photo_folders)
        photos = [folders.find(name) if (name := photo_name(line)) else None for line in lines]
        if lines and not any(photos):
            raise InputError(f"no photo of {self.photo_list} is in {self.photo_folders[0]}")
        log.info("%d of %d lines have a photo", sum(map(bool, photos)), len(photos))
        return photos

    def _parse(self, number: int, line: str) -> Any:
        try:
            return json.loads(line) if line.strip() else None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self.phrases}, line {number}, is not JSON: {error}") from error


def windows[T](lines: Iterable[T], size: int) -> Iterator[list[T]]:
    """Yield up to `size` lines at a time, without waiting long for lines that have yet to come."""
    waiting: queue.Queue[T | Exception | None] = queue.Queue(size)

    def read() -> None:
        try:
            for line in lines:
                waiting.put(line)
            waiting.put(None)
        except Exception as error:
            waiting.put(error)

    threading.Thread(target=read, daemon=True).start()
    window: list[T] = []
    while True:
        try:
            item = waiting.get(timeout=_PAUSE_SECONDS if window else None)
        except queue.Empty:
            yield window
            window = []
            continue
        if item is None or isinstance(item, Exception):
            break
        window.append(item)
        if len(window) == size:
            yield window
            window = []
    if window:
        yield window
    if item:
        raise item


def translate_lines(
    translator: Translator,
    lines: Iterable[Line],
    name: object,
    rules: SearchConfig,
    tokenized: bool,
) -> Iterator[Iterable[tuple[Line, Translation]]]:
    """A faulty line is named once those before it have been given."""
    first_line = 1
    for window in windows(lines, _LINES_A_WINDOW):
        texts, photos, phrases, _ = zip(*window, strict=True)
        try:
            found = translator.details(
                texts,
                photos,
                phrases=phrases,
                beam=rules.beam,
                nbest=rules.nbest,
                tokenized=tokenized,
                first_line=first_line,
            )
        except LineError as error:
            yield zip(window, error.finished, strict=False)
            raise InputError(f"{name}: {error}") from error
        yield zip(window, found, strict=True)
        first_line += len(window)


def translate_file(
    translator: Translator, inputs: Inputs, rules: SearchConfig, tokenized: bool
) -> Iterator[list[Translation]]:
    texts, photos, phrases = inputs.read()
    lines = map(
        Line, texts, chain(photos, repeat(inputs.photo)), chain(phrases, repeat(None)), strict=False
    )
    name = inputs.text or "standard input"
    for window in translate_lines(translator, lines, name, rules, tokenized):
        yield [translation for _, translation in window]
