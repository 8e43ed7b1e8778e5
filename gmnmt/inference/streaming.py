"""Translating files and pipes of any length, in flat memory."""

import json
import logging
import queue
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

from gmnmt.config import SearchConfig
from gmnmt.errors import InputError, LineError
from gmnmt.files import aligned, decoded_lines, read_lines, stream_lines
from gmnmt.inference.translator import Translation, Translator
from gmnmt.vision.photos import PhotoFolders, photo_name

_PAUSE_SECONDS = 0.02
_LINES_A_WINDOW = 4096

log = logging.getLogger(__name__)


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


def windows(lines: Iterable[str], size: int) -> Iterator[list[str]]:
    """Yield up to `size` lines at a time, without waiting long for lines that have yet to come."""
    waiting: queue.Queue[str | Exception | None] = queue.Queue(size)

    def read() -> None:
        try:
            for line in lines:
                waiting.put(line)
            waiting.put(None)
        except Exception as error:
            waiting.put(error)

    threading.Thread(target=read, daemon=True).start()
    window: list[str] = []
    while True:
        try:
            item = waiting.get(timeout=_PAUSE_SECONDS if window else None)
        except queue.Empty:
            yield window
            window = []
            continue
        if isinstance(item, str):
            window.append(item)
        if window and (len(window) == size or not isinstance(item, str)):
            yield window
            window = []
        if isinstance(item, Exception):
            raise item
        if item is None:
            return


def translate_file(
    translator: Translator, inputs: Inputs, rules: SearchConfig, tokenized: bool
) -> Iterator[list[Translation]]:
    lines, photos, phrases = inputs.read()
    each_photo, each_phrases = chain(photos, repeat(inputs.photo)), chain(phrases, repeat(None))
    first_line = 1
    for window in windows(lines, _LINES_A_WINDOW):
        try:
            found = translator.details(
                window,
                list(islice(each_photo, len(window))),
                phrases=list(islice(each_phrases, len(window))),
                beam=rules.beam,
                nbest=rules.nbest,
                tokenized=tokenized,
                first_line=first_line,
            )
        except LineError as error:
            yield error.finished
            raise InputError(f"{inputs.text or 'standard input'}: {error}") from error
        yield found
        first_line += len(window)
