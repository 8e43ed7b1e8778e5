"""Generated pairs, from which a translator learns to follow hints. See gmnmt/hints.py."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate

from gmnmt import lexicon
from gmnmt.hints import FEMALE, MALE, marked
from gmnmt.text.words import Word, words_of
from gmnmt.vision.phrases import head_of, noun_phrases

type Pair = tuple[str, str]

_USES_A_NOUN = 4
# How a sentence may open, in English and then for a man and for a woman.
_OPENINGS = {
    "de": [
        *(("A", "Ein", "Eine"), ("The", "Der", "Die"), ("Our", "Unser", "Unsere")),
        *(("My", "Mein", "Meine"), ("This", "Dieser", "Diese")),
    ],
    "fr": [
        *(("A", "Un", "Une"), ("The", "Le", "La"), ("Our", "Notre", "Notre")),
        *(("My", "Mon", "Ma"), ("This", "Ce", "Cette")),
    ],
}
# A German noun for a man may change with its case, and a French article with the next letter.
_PLAIN = {
    "de": {MALE: r"^Ein (?:\w+er )*(Mann)\b", FEMALE: r"\b(Frau)\b"},
    "fr": {MALE: r"\b[Uu]n (?:jeune )?(homme)\b", FEMALE: r"\b[Uu]ne (?:jeune )?(femme)\b"},
}
_MASCULINE = {"de": "der", "fr": "le"}
_HER_OWN = re.compile(r"(?!.*\b(girl|lady)\b).*\bwoman\b.*\b(her|she)\b")
_SPELT_OUT = re.compile(r"weiblich|männlich|\bFrau|\bMann|fémin|mascul|femme|homme|femelle|mâle")


def _with_noun(source: str, old: Word, new: str) -> str:
    article = "n " if new[0] in "aeiou" else " "
    before = re.sub(r"\b([Aa])n? $", rf"\1{article}", source[: old.start])
    return before + (new if before else new[0].upper() + new[1:]) + source[old.stop :]


def _heads(source: str) -> list[Word]:
    return [head_of(source, phrase) for phrase in noun_phrases(source)]


def _has_form(target: str, noun: str) -> bool:
    words = re.findall(r"[\w-]+", target)
    return any(lexicon.is_form(w, noun) for w in words if not (noun.istitle() and w.islower()))


def with_senses(pairs: list[Pair], language: str, rng: random.Random) -> Iterator[Pair]:
    """The hint is the noun that the translation has, which therefore stays as people wrote it.

    The source's noun mostly gives way to one with other meanings, so that the hint is needed.
    """
    headwords, meaning = [*lexicon.entries(language)], defaultdict(list)
    for word in headwords:
        for noun in lexicon.senses(word, language):
            meaning[noun].append(word)
    uses: Counter[str] = Counter()
    for source, target in rng.sample(pairs, len(pairs)):
        found = [
            (head, noun)
            for head in _heads(source)
            for noun in lexicon.senses(head.text, language)
            if uses[noun] < _USES_A_NOUN and _has_form(target, lexicon.bare(noun))
        ]
        if found:
            head, noun = rng.choice(found)
            uses[noun] += 1
            word = rng.choice(headwords if rng.random() < 0.25 else meaning[noun])
            is_plural = head.text not in lexicon.entries(language)
            word += "s" * (is_plural and not word.endswith("s"))
            yield _with_noun(source, head, marked(word, noun)), target


def _people(language: str) -> dict[str, dict[str, str]]:
    first = 2 * lexicon.LANGUAGES.index(language)
    listed = ((word, forms[first : first + 2]) for word, forms in lexicon.entries("people").items())
    return {word: {MALE: forms[0], FEMALE: forms[1]} for word, forms in listed if forms}


def with_written_genders(pairs: list[Pair], language: str) -> Iterator[Pair]:
    """The gender that the translation has, which a hint gives in place of "female" or "male"."""
    people = _people(language)
    for source, target in pairs:
        for head in (head for head in _heads(source) if lexicon.leaves_gender_open(head.text)):
            told = re.search(r"(?i)\b((?:fe)?male) (?:\w+ )?$", source[: head.start])
            forms = people.get(head.text, {}).items()
            written = [g for g, noun in forms if re.search(rf"(?i){noun}\b", target)]
            if told and not _SPELT_OUT.search(target):
                hinted = _with_noun(source, head, marked(head.text, told[1].lower()))
                rest = hinted[told.end(1) + 1 :]
                yield _with_noun(source, Word("", told.start(1), len(source)), rest), target
            elif len(written) == 1 and not told:
                yield _with_noun(source, head, marked(head.text, written[0])), target


def with_new_people(pairs: list[Pair], language: str, rng: random.Random) -> Iterator[Pair]:
    """The only woman or man becomes a cyclist or a teacher, so all that agrees stays right."""
    people = _people(language)
    names, uses = [*people], Counter(w.text for source, _ in pairs for w in words_of(source))
    weights = [*accumulate(1 + 3 * uses[name] ** 0.5 for name in names)]
    for source, target in rng.sample(pairs, len(pairs)):
        old = [word for word in words_of(source) if word.text in ("man", "woman")]
        gender = FEMALE if old and old[0].text == "woman" else MALE
        plain = [*re.finditer(_PLAIN[language][gender], target)]
        # Men need fewer pairs, as a translator takes everyone for one.
        if len(old) != 1 or len(plain) != 1 or (gender == MALE and rng.random() < 0.7):
            continue
        [word] = rng.choices(names, cum_weights=weights)
        noun, hinted = people[word][gender], marked(word, gender)
        if _HER_OWN.match(source) and rng.random() < 0.7:
            hinted = word if gender == FEMALE else hinted  # The text says it, and needs no hint.
        elif rng.random() < 0.2:  # The photo may decide both the sense and the gender.
            hinted = marked(word, f"{_MASCULINE[language]} {people[word][MALE]}", gender)
        source = _with_noun(source, old[0], hinted)
        target = target[: plain[0].start(1)] + noun + target[plain[0].end(1) :]
        usual, *_ = openings = _OPENINGS[language]
        column, elides = 1 + (gender == FEMALE), language == "fr" and noun[0] in "aeéiouh"
        if old[0].start == 2 and target.startswith(f"{usual[column]} {noun}") and not elides:
            new = rng.choice(openings)
            source = source if new is usual else f"{new[0]} {source.partition(' ')[2]}"
            target = f"{new[column]} {target.partition(' ')[2]}"
        yield source, target
