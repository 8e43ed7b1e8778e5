"""Prints the English captions of Multi30k's training photos that have no translation.

python scripts/task2.py [MULTI30K]
"""

import sys

from gmnmt.config.data import DataConfig
from gmnmt.corpus.multi30k import Multi30k
from gmnmt.corpus.reading import open_multi30k


def untranslated(multi30k: Multi30k) -> list[str]:
    translated = set(multi30k.translations("de", "en")["train"].cased)
    return [line for line in multi30k.captions("en")["train"].targets if line not in translated]


if __name__ == "__main__":
    data = DataConfig.model_validate({"multi30k": sys.argv[1]} if sys.argv[1:] else {})
    print(*untranslated(open_multi30k(data)), sep="\n")
