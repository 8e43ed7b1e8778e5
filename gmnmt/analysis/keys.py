"""Answer keys for the masking probes: the target words that show a hidden word got through."""

import re
from collections.abc import Sequence
from pathlib import Path

from gmnmt.errors import InputError
from gmnmt.files import read_lines
from gmnmt.text.cleaning import clean

type Key = list[set[str]]  # a sentence's entries, each with the forms that count
type KeyFiles = dict[tuple[str, str], Path]  # by mask and kind
KEYED_MASKS = {"colours": "color", "people": "people"}  # with Li et al.'s names for them
KINDS = ("restrict", "relaxed")
_TEST_SETS = ("coco", "2016", "2017")  # MSCOCO first, since its split is named test_2017_mscoco
_ALWAYS_RIGHT = "-"

_ENDINGS = ("", "e", "em", "en", "er", "es")
_GERMAN_COLOURS = {
    "orange": "orange orang orangen orangefarben",
    "green": "grün",
    "red": "rot",
    "white": "weiß",
    "black": "schwarz",
    "pink": "pink rosa pinkfarben rosafarben",
    "blue": "blau",
    "purple": "lila violett lilafarben",
    "tan": "hellbraun beige beig",
    "grey": "grau",
    "gray": "grau",
    "yellow": "gelb",
    "gold": "gold golden goldfarben",
    "golden": "gold golden goldfarben",
    "dark": "dunkel dunkl",
    "brown": "braun",
    "silver": "silber silbern silberfarben",
}
_GERMAN_PEOPLE = {
    "man": "mann mannes",
    "men": "männer männern",
    "woman": "frau",
    "boy": "junge jungen",
    "girl": "mädchen mädchens",
    "people": "leute leuten menschen personen",
}
_GERMAN_FORMS = {
    **{
        word: {stem + ending for stem in stems.split() for ending in _ENDINGS}
        for word, stems in _GERMAN_COLOURS.items()
    },
    **{word: set(forms.split()) for word, forms in _GERMAN_PEOPLE.items()},
}


def _tokens(line: str) -> list[str]:
    """As in tokenised text, also when the line is ordinary text."""
    return re.split(r"[\s-]+", re.sub(r'[.,;:!?"()]', " ", clean(line).lower()))


def _take(tokens: list[str], forms: set[str]) -> str | None:
    """Remove the first token that is one of the forms, so that it answers no other entry."""
    if used := next((token for token in tokens if token in forms), None):
        tokens.remove(used)
    return used


def find_keys(folder: Path, split: str, source: str, target: str) -> KeyFiles:
    """In Li et al.'s repository, given by any folder on the way down, or under flat names."""
    test_set = next((name for name in _TEST_SETS if name in split.lower()), None)
    if not test_set or source != "en":
        raise InputError(
            "the published keys are for translating from English, with --split test_2016_flickr, "
            "test_2017_flickr or test_2017_mscoco"
        )
    theirs, flat = f"en2{target}/{test_set}/", f"test{test_set}.{target}."
    roots = (folder / "accurary", folder, *folder.resolve().parents[:2])  # Their spelling.

    def find(name: str) -> Path:
        for path in (folder / f"{flat}{name}", *(root / f"{theirs}{name}" for root in roots)):
            if path.is_file():
                return path
        raise InputError(f"{folder} has neither accurary/{theirs}{name} nor {flat}{name}")

    return {(m, kind): find(f"{kind}.{name}") for m, name in KEYED_MASKS.items() for kind in KINDS}


def read_keys(path: Path, sentences: int) -> list[Key]:
    """Li et al.'s format: a line a sentence, `form/form` for each hidden word, or `-1`."""
    lines = read_lines(path)
    if len(lines) < sentences or any(map(str.strip, lines[sentences:])):
        raise InputError(f"{path} has {len(lines):,} lines, but the split has {sentences:,}")
    return [
        [set(filter(None, entry.split("/"))) for entry in line.split() if entry != "-1"]
        for line in lines[:sentences]
    ]


def derive_key(hidden: Sequence[str], reference: str, relaxed: bool) -> Key:
    """An entry for each hidden word whose usual German translation is in the reference."""
    left, key = _tokens(reference), []
    for forms in (_GERMAN_FORMS.get(word, set()) for word in hidden):
        if used := _take(left, forms):
            key.append(forms if relaxed else {used})
    return key


def count_right(hypothesis: str, key: Key) -> int:
    """Position is ignored, and each token of the hypothesis answers one entry at most."""
    left = _tokens(hypothesis)
    return sum(_ALWAYS_RIGHT in forms or bool(_take(left, forms)) for forms in key)
