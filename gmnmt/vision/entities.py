"""Phrases and boxes from Flickr30k Entities (Plummer et al. 2015), or files in its format."""

import re
import zipfile
import zlib
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any
from xml.etree import ElementTree

from gmnmt.errors import InputError
from gmnmt.files import digest, file_digest
from gmnmt.vision.phrases import Box, Phrase, skeleton, word_offsets, words_covering

_PHRASE = re.compile(r"\[/EN#(\d+)\S*\s([^\]]*)\]")
_LARGEST_FILE = 2**20
_NEAR_MATCH = 0.8

Mention = tuple[str, int, int]  # an entity's id, and its span in the caption's skeleton


def parse_caption(line: str) -> tuple[str, list[Mention]]:
    """A caption's skeleton, and the entities that it mentions."""
    first, *rest = _PHRASE.split(line)
    letters, mentions = skeleton(first), []
    for entity, phrase, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        start = len(letters)
        letters += skeleton(phrase)
        if len(letters) > start:
            mentions.append((entity, start, len(letters)))
        letters += skeleton(after)
    return letters, mentions


def parse_boxes(xml: bytes) -> dict[str, list[Box]]:
    """Each entity's boxes, largest first, as shares of the size that the file states."""
    root = ElementTree.fromstring(xml)
    width, height = (float(root.findtext(f"size/{side}", "")) for side in ("width", "height"))
    boxes: dict[str, list[Box]] = {}
    for entity in root.iterfind("object[bndbox]"):
        left, top, right, bottom = (
            float(entity.findtext(f"bndbox/{edge}", ""))
            for edge in ("xmin", "ymin", "xmax", "ymax")
        )
        if not (left <= right and top <= bottom and width > 0 and height > 0):
            raise ValueError("a box or the photo has a negative size")
        # Pixels count from 1, and both ends belong to the box.
        shares = ((left - 1) / width, (top - 1) / height, right / width, bottom / height)
        x0, y0, x1, y1 = (round(min(max(share, 0.0), 1.0), 4) for share in shares)
        for name in entity.iterfind("name"):
            boxes.setdefault((name.text or "").strip(), []).append((x0, y0, x1, y1))
    for found in boxes.values():
        found.sort(key=lambda box: (box[0] - box[2]) * (box[3] - box[1]))
    return boxes


def _mentions_in(letters: str, captions: dict[str, list[Mention]]) -> list[Mention]:
    """The mentions of the caption that is this sentence, perhaps with a typo mended."""
    if letters in captions:
        return captions[letters]
    for caption, mentions in captions.items():
        matcher = SequenceMatcher(None, caption, letters, autojunk=False)
        if matcher.quick_ratio() >= _NEAR_MATCH and matcher.ratio() >= _NEAR_MATCH:
            return [
                (entity, start - old + new, stop - old + new)
                for entity, start, stop in mentions
                for old, new, size in matcher.get_matching_blocks()
                if old <= start and stop <= old + size
            ]
    return []


class Entities:
    """A zip file or a folder with `Sentences/NAME.txt` and `Annotations/NAME.xml`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        files: dict[str, Callable[[], IO[Any]]]
        if path.is_dir():
            files = {file.as_posix(): partial(file.open, "rb") for file in path.rglob("*.*")}
        elif zipfile.is_zipfile(path):
            archive = zipfile.ZipFile(path)
            files = {name: partial(archive.open, name) for name in archive.namelist()}
        else:
            raise InputError(f"{path} is neither a zip file nor a folder of Entities annotations")
        self._files = {"/".join(name.split("/")[-2:]): opener for name, opener in files.items()}
        if not any(name.startswith("Sentences/") for name in self._files):
            raise InputError(f"{path} has no Sentences/ folder of Entities annotations")

    def digest(self) -> str:
        if self.path.is_file():
            return file_digest(self.path)
        ours = sorted(n for n in self._files if n.startswith(("Sentences/", "Annotations/")))
        return digest([(name, self._read(name)) for name in ours])

    def _read(self, name: str) -> bytes:
        if name not in self._files:
            raise ValueError("the file is missing")
        with self._files[name]() as file:
            content = bytes(file.read(_LARGEST_FILE + 1))
        if len(content) > _LARGEST_FILE:
            raise InputError(f"{name} in {self.path} is over the limit of {_LARGEST_FILE:,} bytes")
        return content

    def __contains__(self, photo: str) -> bool:
        return f"Sentences/{PurePosixPath(photo).stem}.txt" in self._files

    def phrases(self, photo: str, words: Sequence[str]) -> list[Phrase]:
        """The sentence's phrases: none if it is not one of the photo's annotated captions."""
        stem = PurePosixPath(photo).stem
        name = f"Sentences/{stem}.txt"
        try:
            lines = (line.decode("utf-8-sig") for line in self._read(name).splitlines())
            captions = dict(map(parse_caption, lines))
            boxes = parse_boxes(self._read(name := f"Annotations/{stem}.xml").lstrip())
        except (
            ValueError,
            LookupError,
            SyntaxError,
            RuntimeError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise InputError(f"{name} in {self.path} cannot be read: {error}") from error
        mentions = _mentions_in(skeleton(" ".join(words)), captions)
        offsets = word_offsets(words)
        return [
            Phrase(*words_covering(offsets, start, stop), boxes.get(entity, []))
            for entity, start, stop in mentions
        ]
