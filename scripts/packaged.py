"""Writes the packaged model's further training pairs to data/packaged.

python -m scripts.packaged TATOEBA_ZIP [MULTI30K]
"""

import random
import re
import sys
import zipfile
from collections import Counter
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path

from gmnmt.config.data import DataConfig
from gmnmt.corpus.reading import open_multi30k
from gmnmt.files import write_lines
from gmnmt.text.cleaning import tidy
from scripts.hinted import Pair, with_new_people, with_senses, with_written_genders

FOLDER = Path("data/packaged")
_GENERAL, _FRENCH_CAPTIONS = 5_000, 9_000
_TAGGED, _SENSES, _WRITTEN_GENDERS, _NEW_PEOPLE = 800, 4_000, 1_000, 1_500
_TAGS = ("b", "i", "em", "u", "strong")
_WORD = re.compile(r"(?<![\w'-])[^\W\d_]{3,}(?![\w'-])")
# Two words translate each other if they come together this often, as a share of their uses.
_TOGETHER, _FEWEST_USES = 0.6, 5


def tatoeba(path: Path) -> list[Pair]:
    """From the export at manythings.org/anki: English, a tab, German, and perhaps a credit."""
    lines = zipfile.ZipFile(path).read("deu.txt").decode("utf-8-sig").splitlines()
    return [(english, german) for english, german, *_ in (line.split("\t") for line in lines)]


def tagged(pairs: list[Pair], rng: random.Random) -> Iterator[Pair]:
    """Generated pairs, with one tag around a word and around its translation."""
    words = [[sorted(set(_WORD.findall(text))) for text in pair] for pair in pairs]
    uses = [Counter(word for sides in words for word in sides[side]) for side in (0, 1)]
    both = Counter(match for sides in words for match in product(*sides))
    for row in rng.sample(range(len(pairs)), len(pairs)):
        matches = [
            (source, target)
            for source, target in product(*words[row])
            if both[source, target] >= _FEWEST_USES
            and 2 * both[source, target] > _TOGETHER * (uses[0][source] + uses[1][target])
        ]
        if matches:
            tag = rng.choice(_TAGS)
            source, target = (
                re.sub(rf"\b{word}\b", f"<{tag}>{word}</{tag}>", text, count=1)
                for word, text in zip(rng.choice(matches), pairs[row], strict=True)
            )
            yield source, target


def _write(name: str, language: str, pairs: list[Pair]) -> None:
    for suffix, lines in zip(("en", language), zip(*pairs, strict=True), strict=True):
        write_lines(FOLDER / f"{name}.{suffix}", lines)


def main(archive: Path, data: DataConfig) -> None:
    rng = random.Random(1)
    for language, general in (("de", tatoeba(archive)), ("fr", [])):
        split = open_multi30k(data).translations("en", language, raw=True)["train"]
        captions = [(tidy(e.source), tidy(e.targets[0])) for e in split.examples]
        if general:
            # T5 has to learn how it now spells these, and captions have few.
            capitals = [pair for pair in general if re.search("[ÄÖ]", pair[1])]
            chosen = rng.sample(general, _GENERAL) + capitals
            _write("tatoeba", language, chosen)
        else:  # The German captions are the run's own training split.
            rows = rng.sample(range(len(captions)), _FRENCH_CAPTIONS)
            _write("captions", language, [captions[row] for row in rows])
            write_lines(FOLDER / "captions.photos", (split.examples[row].photo for row in rows))
        both = rng.sample(captions + general, len(captions) + len(general))
        generated = [
            *islice(tagged(captions, rng), _TAGGED),
            *islice(with_senses(both, language, rng), _SENSES),
            *islice(with_written_genders(both, language), _WRITTEN_GENDERS),
            *islice(with_new_people(captions, language, rng), _NEW_PEOPLE),
        ]
        _write(f"generated-{language}", language, generated)


if __name__ == "__main__":
    given = {"multi30k": sys.argv[2]} if sys.argv[2:] else {}
    main(Path(sys.argv[1]), DataConfig.model_validate(given))
