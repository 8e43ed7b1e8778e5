"""Phrases and boxes from Flickr30k Entities (Plummer et al. 2015), or files in its format."""

import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any
from xml.etree import ElementTree

from gmnmt.errors import InputError
from gmnmt.files import digest, file_digest
from gmnmt.graph import Box, Phrase
from gmnmt.text.words import letter_places, skeleton

_PHRASE = re.compile(r"\[/EN#(\d+)\S*\s([^\]]*)\]")
_CAPTIONS = re.compile(r"(?:^|/)Sentences/(?:.*/)?([^/]+)\.txt$")
_LARGEST_FILE = 2**20
_NEAR_MATCH = 0.8

type Mention = tuple[str, int, int]  # an entity's id, and its span in the caption's skeleton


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
    matchers = {text: SequenceMatcher(None, text, letters, autojunk=False) for text in captions}
    near = {text: m.ratio() for text, m in matchers.items() if m.quick_ratio() >= _NEAR_MATCH}
    if not near or near[best := max(near, key=near.__getitem__)] < _NEAR_MATCH:
        return []
    return [
        (entity, start - old + new, stop - old + new)
        for entity, start, stop in captions[best]
        for old, new, size in matchers[best].get_matching_blocks()
        if old <= start and stop <= old + size
    ]


class Entities:
    """A zip file or a folder with `Sentences/NAME.txt` and `Annotations/NAME.xml`."""

    def __init__(self, path: Path, photos: Mapping[str, str] = {}) -> None:
        """`photos` has the corpus's photos by name, each with a value that tells it from others."""
        self.path = path
        self._files: dict[str, Callable[[], IO[Any]]]
        if path.is_dir():
            files = {file.relative_to(path).as_posix(): file for file in path.rglob("*.*")}
            self._files = {name: partial(file.open, "rb") for name, file in files.items()}
        elif zipfile.is_zipfile(path):
            archive = zipfile.ZipFile(path)
            self._files = {name: partial(archive.open, name) for name in archive.namelist()}
        else:
            raise InputError(f"{path} is neither a zip file nor a folder of Entities annotations")
        self._captions: dict[str, list[str]] = defaultdict(list)
        for name in self._files:
            if match := _CAPTIONS.search(name):
                self._captions[match[1]].append(name)
        if not self._captions:
            raise InputError(f"{path} has no Sentences/ folder of Entities annotations")
        self._namesakes: dict[str, dict[str, str]] = defaultdict(dict)
        for name, identity in photos.items():
            self._namesakes[PurePosixPath(name).stem][identity] = name

    def digest(self) -> str:
        if self.path.is_file():
            return file_digest(self.path)
        ours = sorted(n for n in self._files if re.search("(^|/)(Sentences|Annotations)/", n))
        return digest([(name, self._read(name)) for name in ours])

    def _read(self, name: str) -> bytes:
        if name not in self._files:
            raise ValueError("the file is missing")
        with self._files[name]() as file:
            content = bytes(file.read(_LARGEST_FILE + 1))
        if len(content) > _LARGEST_FILE:
            raise InputError(f"{name} in {self.path} is over the limit of {_LARGEST_FILE:,} bytes")
        return content

    def _find(self, photo: str) -> str | None:
        """Its file of captions. Among photos or files of one name, their folders decide."""
        stem = PurePosixPath(photo).stem
        files, rivals = self._captions.get(stem, []), [*self._namesakes.get(stem, {}).values()]
        if max(len(files), len(rivals)) < 2:
            return next(iter(files), None)

        def in_folder_of(name: str) -> set[str]:
            return {file for file in files if PurePosixPath(name).parent.name in file.split("/")}

        own, claimed = in_folder_of(photo), set().union(*map(in_folder_of, rivals))
        if len(own) > 1 or (not own and set(files) - claimed):
            raise InputError(
                f"{self.path} does not say whether {files[0]} is for {photo}, as several have that "
                "name: put each annotation in a subfolder named like its photo's"
            )
        return next(iter(own), None)

    def __contains__(self, photo: str) -> bool:
        return self._find(photo) is not None

    def phrases(self, photo: str, text: str) -> list[Phrase]:
        """The tidy sentence's phrases: none if it is not one of the photo's annotated captions."""
        name = self._find(photo) or photo
        try:
            lines = (line.decode("utf-8-sig") for line in self._read(name).splitlines())
            captions = dict(map(parse_caption, lines))
            name = re.sub(r"(.*)Sentences/(.*)txt", r"\1Annotations/\2xml", name)
            boxes = parse_boxes(self._read(name).lstrip())
        except (
            ValueError,
            LookupError,
            SyntaxError,
            RuntimeError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise InputError(f"{name} in {self.path} cannot be read: {error}") from error
        places = letter_places(text)
        return [
            Phrase(places[start], places[stop - 1] + 1, boxes.get(entity, []))
            for entity, start, stop in _mentions_in(skeleton(text), captions)
        ]
