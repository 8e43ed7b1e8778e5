"""The dictionaries that the word lists are made from."""

import gzip
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import mode
from typing import NamedTuple

_ARTICLES = {"m": "der", "f": "die", "n": "das", "pl": "die", "masc": "le", "fem": "la"}
_REMARK = re.compile(r"\((?:[^()]|\([^()]*\))*\)|<[^<>]*>")
_GERMAN_NOUN = re.compile(r"\s*([A-ZÄÖÜ][\w-]+) \{([mfn]|pl)\}(.*)")
# Ding's labels for what is rude, dated, regional or otherwise out of place in a caption.
_UNUSUAL = re.compile(r"\[(ugs|pej|obs|veralt|vulg|slang|humor|Schw|Ös|Bayr|geh|selten)")


class Synset(NamedTuple):
    id: str
    topic: int  # the number of its lexicographer file
    words: list[str]
    parent: str | None
    gloss: str


class WordNet:
    """Its common nouns."""

    def __init__(self, folder: Path) -> None:
        self.synsets: dict[str, Synset] = {}
        for line in self._lines(folder / "data.noun"):
            data, gloss = line.split(" | ", 1)
            number, topic, _, count, *rest = data.split()
            words = [word.lower().replace("_", " ") for word in rest[: 2 * int(count, 16) : 2]]
            parent = rest[rest.index("@") + 1] if "@" in rest else None
            if "@i" not in rest:  # An instance has a name, not a noun.
                self.synsets[number] = Synset(number, int(topic), words, parent, gloss)
        self.senses: dict[str, list[Synset]] = defaultdict(list)  # the commonest first
        for word, _, count, *rest in map(str.split, self._lines(folder / "index.noun")):
            found = map(self.synsets.get, rest[-int(count) :])
            self.senses[word.replace("_", " ")] = [*filter(None, found)]

    @staticmethod
    def _lines(path: Path) -> Iterator[str]:
        return (line for line in path.read_text().splitlines() if not line.startswith(" "))

    def upwards(self, synset: Synset | None) -> Iterator[Synset]:
        while synset:
            yield synset
            synset = self.synsets.get(synset.parent or "")


def read_wordnet_table(path: Path) -> dict[str, list[str]]:
    """Another language's nouns by synset, from a table of the Open Multilingual Wordnet."""
    nouns: dict[str, list[str]] = defaultdict(list)
    for key, *fields in (line.split("\t") for line in path.read_text("utf-8").splitlines()):
        if key.endswith("-n") and fields[0].endswith("lemma"):
            nouns[key[:-2]].append(fields[-1])
    return nouns


def read_french_articles(path: Path) -> dict[str, str]:
    """By noun, from a FreeDict dictionary of French."""
    text = gzip.decompress(path.read_bytes()).decode()
    found = re.findall(r"(?m)^([^/<\n]+?) (?:/.*/ )?<n, (masc|fem)>$", text)
    return {noun: _ARTICLES[gender] for noun, gender in reversed(found)}


def read_ding(path: Path) -> tuple[dict[str, list[list[str]]], dict[tuple[str, str], str]]:
    """For each English term, the German nouns of each of its entries; and their articles.

    Those go by term and noun, as with der and das Schild, and under a blank term by noun alone.
    """
    entries: dict[str, list[list[str]]] = defaultdict(list)
    uses: dict[tuple[str, str], list[str]] = defaultdict(list)
    for line in path.read_text("utf-8").splitlines():
        if line.startswith("#") or " :: " not in line:
            continue
        sides = (_REMARK.sub("", side).split(" | ") for side in line.split(" :: ", 1))
        for german, english in zip(*sides, strict=False):
            matches = filter(None, map(_GERMAN_NOUN.fullmatch, german.split(";")))
            nouns = {match[1]: match[2] for match in matches if not _UNUSUAL.search(match[3])}
            for given in english.split(";"):
                if nouns and not _UNUSUAL.search(given):
                    term = re.sub(r"\[.*?\]|\{.*?\}", "", given).strip().lower()
                    entries[term].append([*nouns])
                    for key in product((term, ""), nouns):
                        uses[key].append(nouns[key[1]])
    # "Schläger" is also its own plural.
    singular = {key: [g for g in genders if g != "pl"] or genders for key, genders in uses.items()}
    return entries, {key: _ARTICLES[mode(genders)] for key, genders in singular.items()}
