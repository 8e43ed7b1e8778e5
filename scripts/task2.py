"""Prints the English captions of Multi30k's training photos that have no translation.

python scripts/task2.py [MULTI30K]
"""

import sys
from pathlib import Path

from gmnmt.corpus.multi30k import Multi30k
from gmnmt.corpus.prepare import DATA_FOLDER


def untranslated(multi30k: Multi30k) -> list[str]:
    translated = set(multi30k.translations("de", "en")["train"].cased)
    return [line for line in multi30k.captions("en")["train"].cased if line not in translated]


if __name__ == "__main__":
    own = sys.argv[1:]
    folder = Path(own[0]) if own else DATA_FOLDER / "multi30k"
    print(*untranslated(Multi30k(folder, download=not own)), sep="\n")
