"""Multimodal Lexical Translation (Lala and Specia 2018): Multi30k's ambiguous words."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from gmnmt.analysis.output import Output
from gmnmt.analysis.tally import Tally
from gmnmt.errors import InputError
from gmnmt.files import digest, read_lines
from gmnmt.text.cleaning import clean
from gmnmt.text.moses import tokenize
from gmnmt.text.words import skeleton

type Wanted = dict[
    str, list[str]
]  # by a source's skeleton, the translations of its ambiguous words


def _read(path: Path) -> Wanted:
    wanted: Wanted = defaultdict(list)
    photos: dict[str, str] = {}
    for number, line in enumerate(read_lines(path), 1):
        if not skeleton(line):
            continue
        fields = [clean(field) for field in line.split("|")]
        if len(fields) != 5 or not all(fields) or " " in fields[1]:
            layout = "word | translation | source | reference | photo"
            raise InputError(f"{path}, line {number}, is not `{layout}`")
        # A sentence that two photos share is asked about once.
        if photos.setdefault(source := skeleton(fields[2]), fields[-1]) == fields[-1]:
            wanted[source].append(fields[1].lower())
    return wanted


def read_mlt(folder: Path, languages: tuple[str, str]) -> dict[str, Wanted]:
    """By test set, such as test2016, from a copy of its repository or of its `test_sets`."""
    prefix = "{}{}_".format(*languages)
    files = [*folder.glob(f"test_sets/{prefix}test*.txt")] or [*folder.glob(f"{prefix}test*.txt")]
    if not files:
        raise InputError(f"{folder} has none of MLT's files, such as {prefix}test2016.txt")
    return {path.stem.removeprefix(prefix): _read(path) for path in sorted(files)}


def words_in(test_sets: dict[str, Wanted], split: str) -> Wanted:
    """The split test_2016_flickr is their test2016."""
    return next((own for name, own in test_sets.items() if skeleton(split).startswith(name)), {})


def mlt_accuracy(test_sets: dict[str, Wanted], split: str, output: Output) -> Tally | None:
    """A word is right if the translation has the reference's, in the same form."""
    wanted = words_in(test_sets, split)
    asked, counts = [wanted.get(skeleton(source), []) for source in output.sources], []
    for line, words in zip(output.lines, asked, strict=True):
        written = tokenize(line, output.languages[1], output.tokenized) if words else []
        counts.append([sum(word in written for word in words), len(words)])
    rows = [row for row, words in enumerate(asked) if words]
    tally = Tally(np.array(counts, float), output.photos, "share", digest(asked))
    return tally.select(rows) if rows else None
