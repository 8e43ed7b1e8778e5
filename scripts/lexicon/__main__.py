"""python -m scripts.lexicon WORDNET DING FREEDICT CORPORA [MULTI30K]

See gmnmt/lexicon/README.md.
"""

import math
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice, permutations
from pathlib import Path

from wordfreq import zipf_frequency

from gmnmt import lexicon
from gmnmt.config.data import DataConfig
from gmnmt.corpus.reading import open_multi30k
from gmnmt.files import write_lines
from gmnmt.text.words import folded
from scripts.lexicon.sources import (
    Synset,
    WordNet,
    read_ding,
    read_french_articles,
    read_wordnet_table,
)

# WordNet's topics. A thing of the last four kinds can go by the name of its class.
_PERSON, _CLASSED = 18, {5, 6, 13, 20}
_VISIBLE = {_PERSON, 8, 15, 17, 27, *_CLASSED}
# Frequencies on the Zipf scale, where 3 is once in a million words.
_RAREST_HEADWORD, _RAREST_NOUN, _COMMON = 2.0, 1.5, 3.5
# The weights of a cost's three parts, chosen on DejaVu and Multi30k's validation photos.
_DOUBTFUL, _RARE, _UNSEEN, _SMOOTHING = 1.0, 0.5, 0.7, 5
_FEMININE = {
    "de": [("e?$", "in")],
    "fr": [("$", "e"), ("eur$", "euse"), ("teur$", "trice"), ("er$", "ère"), ("n$", "nne")],
}
_WORD = re.compile("[a-z]{3,}")
# Their translations are the same for a woman and a man.
_ONE_FORM = ("person", "individual", "human", "child", "kid", "baby", "infant", "toddler")
_GENDERED = re.compile(
    r"\b((fe)?male|(wo)?man|boy|girl|(grand)?(fa|mo)ther|son|daughter|husband|wife|brother|sister)\b"
)


def is_feminine_of(masculine: str, feminine: str, language: str) -> bool:
    forms = (re.sub(end, new, masculine, count=1) for end, new in _FEMININE[language])
    return masculine != feminine and folded(feminine) in map(folded, forms)


def commonest(nouns: Iterable[str], language: str) -> list[str]:
    return sorted(dict.fromkeys(nouns), key=lambda n: -zipf_frequency(n, language) * (" " not in n))


class Dictionaries:
    def __init__(self, wordnet: Path, ding: Path, freedict: Path, corpora: Path) -> None:
        self.wordnet, (self.ding, self.german) = WordNet(wordnet), read_ding(ding)
        self.french = read_french_articles(freedict)
        self.wolf = read_wordnet_table(corpora / "omw-1.4/fra/wn-data-fra.tab")
        self.wiktionary = {
            language: read_wordnet_table(corpora / f"extended_omw/wikt/wn-wikt-{code}.tab")
            for language, code in (("de", "deu"), ("fr", "fra"))
        }

    def _further(self, word: str, language: str) -> list[str]:
        """From the larger and less careful dictionary of this language."""
        if language == "de":
            entries = [nouns[:3] for nouns in self.ding[word]]
        else:
            entries = [self.wolf[s.id] for s in self.wordnet.senses[word] if s.topic in _VISIBLE]
        nouns = (noun for entry in entries for noun in commonest(entry, language)[:2])
        return [noun for noun in nouns if zipf_frequency(noun, language) > _RAREST_NOUN]

    def _roundabout(self, word: str, sense: Synset, language: str) -> list[str]:
        """For a sense without a translation: that of a plain synonym, or else of its class."""
        synonyms = (w for w in sense.words if w != word and len(self.wordnet.senses[w]) <= 2)
        nouns = [n for w in synonyms if language == "de" for n in self._further(w, language)]
        classes = islice(self.wordnet.upwards(sense), 4 * (sense.topic in _CLASSED))
        above = [noun for synset in classes for noun in self.wiktionary[language][synset.id]]
        return (commonest(nouns, language) or above)[:1]

    def translations(self, word: str, language: str) -> dict[str, bool]:
        """Each with whether it is Wiktionary's for a sense that a photo can show."""
        senses, own = self.wordnet.senses[word], self.wiktionary[language]
        visible = [sense for sense in senses if sense.topic in _VISIBLE]
        sure = [noun for sense in visible for noun in own[sense.id][:2]]
        others = [noun for sense in senses for noun in own[sense.id][:2]]
        others += self._further(word, language)
        others += [n for s in visible if not own[s.id] for n in self._roundabout(word, s, language)]
        is_usual = (lambda noun: ("", noun) in self.german) if language == "de" else str.islower
        nouns = [*filter(is_usual, dict.fromkeys(sure + others))]
        # Gender is decided apart from the sense, so that users can turn it off.
        people = any(sense.topic == _PERSON for sense in senses)
        feminine = {
            f for m, f in permutations(nouns, 2) if people and is_feminine_of(m, f, language)
        }
        return {
            self._with_article(word, n, language): n in sure for n in nouns if n not in feminine
        }

    def _with_article(self, word: str, noun: str, language: str) -> str:
        if language == "de":
            return f"{self.german.get((word, noun)) or self.german['', noun]} {noun}"
        return f"{self.french.get(noun) or self.french.get(noun.split()[0], '')} {noun}".strip()

    def leaves_gender_open(self, word: str) -> bool:
        if word in _ONE_FORM or re.search("(man|men|boy|girl|ess)$", word):
            return False
        if not (senses := self.wordnet.senses[word]):  # A kayaker is someone who goes kayaking.
            return word.endswith("er") and zipf_frequency(f"{word[:-2]}ing", "en") > _RAREST_NOUN
        people = [sense for sense in senses[:3] if sense.topic == _PERSON]
        if not people or _GENDERED.search(re.split("[;(]|man or woman", people[0].gloss)[0]):
            return False
        acts = word.endswith(("er", "or", "ist")) or self._pairs(self.ding[word], "de")
        return senses[0].topic == _PERSON or bool(acts)

    @staticmethod
    def _pairs(entries: list[list[str]], language: str) -> dict[str, str]:
        both = (pair for nouns in entries for pair in permutations(nouns, 2))
        return {m: f for m, f in both if is_feminine_of(m, f, language)}

    def forms(self, word: str) -> list[str]:
        """As far as they are known: German for a man and for a woman, then French."""
        people = (s.id for s in self.wordnet.senses[word][:3] if s.topic == _PERSON)
        french = [[*filter(str.islower, self.wiktionary["fr"][n] + self.wolf[n])] for n in people]
        forms: list[str] = []
        for language, entries in (("de", self.ding[word]), ("fr", french)):
            pairs = self._pairs(entries, language)
            if language == "fr":
                pairs |= {n: n for nouns in entries[:1] for n in nouns if n.endswith("iste")}
            if not pairs:
                break
            forms += [masculine := commonest(pairs, language)[0], pairs[masculine]]
        return forms


def translated_with(data: DataConfig, language: str) -> dict[str, list[str]]:
    """For each English word, the translations of the training captions that have it."""
    split = open_multi30k(data).translations("en", language, raw=True)["train"]
    found = defaultdict(list)
    for source, target in zip(split.sources, map(folded, split.targets), strict=True):
        for word in set(re.findall(r"[a-z-]+", source.lower())):
            found[word].append(target)
    return found


def costed(nouns: dict[str, bool], uses: list[str], language: str) -> Iterator[str]:
    """The better the captions know a word, the more it takes to give it a sense that they lack."""
    for sense, is_sure in nouns.items():
        noun = lexicon.bare(sense)
        share = (sum(folded(noun) in text for text in uses) + _SMOOTHING) / (len(uses) + _SMOOTHING)
        rarity = max(0, _COMMON - zipf_frequency(noun, language))
        cost = _DOUBTFUL * (not is_sure) + _RARE * rarity - _UNSEEN * math.log(share)
        yield f"{sense}\t{cost:.1f}"


def main(sources: Dictionaries, data: DataConfig) -> None:
    uses = {language: translated_with(data, language) for language in lexicon.LANGUAGES}
    words = sorted(filter(_WORD.fullmatch, {*sources.wordnet.senses, *sources.ding, *uses["de"]}))
    words = [word for word in words if zipf_frequency(word, "en") or word in uses["de"]]
    people = ("\t".join([w, *sources.forms(w)]) for w in words if sources.leaves_gender_open(w))
    write_lines(lexicon.FOLDER / "people.tsv", people)
    # A photo can tell senses apart only if it can show one of them.
    words = [w for w in words if any(s.topic in _VISIBLE for s in sources.wordnet.senses[w])]
    words = [word for word in words if zipf_frequency(word, "en") >= _RAREST_HEADWORD]
    for language, own in uses.items():
        lines = (
            "\t".join([word, *costed(nouns, own[word] + own[f"{word}s"], language)])
            for word in words
            if len(nouns := sources.translations(word, language)) > 1
        )
        write_lines(lexicon.FOLDER / f"{language}.tsv", lines)


if __name__ == "__main__":
    given = {"multi30k": sys.argv[5]} if sys.argv[5:] else {}
    main(Dictionaries(*map(Path, sys.argv[1:5])), DataConfig.model_validate(given))
