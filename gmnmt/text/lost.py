"""What a source has that must be in its translation too, and is not."""

import re
import unicodedata

from gmnmt.text.cleaning import straighten
from gmnmt.text.moses import unescape
from gmnmt.text.stand_ins import literal_spans
from gmnmt.text.words import blanked

# Languages differ in how they group digits and mark decimals, so only the digits are compared.
_NUMBER = re.compile(r"\d+(?:[.,:']\d+)*")
_GROUPED = re.compile(r"(?<=\d) (?=\d{3}\b)")
_AFTERNOON = re.compile(r"\d ?p\.?m\b", re.IGNORECASE)
# How the words for 0 to 12 begin, which a translation may well write out.
_NUMBER_WORDS = {
    "en": "zero one two three four five six seven eight nine ten eleven twel",
    "de": "null ein zwei drei vier fünf sechs sieben acht neun zehn elf zwölf",
    "fr": "zéro un deux trois quatre cinq six sept huit neuf dix onze douze",
    "cs": "nul jed dv tř čty pět šest sedm osm dev des jedenáct dvanáct",
}


def _digits(number: str) -> str:
    return "".join(str(unicodedata.digit(c)) for c in number if c.isdecimal()).lstrip("0")


def _compact(text: str) -> str:
    """A model of lowercase words cannot be faulted for case or spacing."""
    return "".join(straighten(text).casefold().split())


def lost_parts(source: str, translation: str, language: str) -> list[str]:
    """Its numbers, addresses, tags, placeholders and emoji that the translation lacks."""
    source, translation = unescape(source), unescape(translation)
    spans, written = literal_spans(source), _compact(translation)
    lost = [source[a:b] for a, b in spans if _compact(source[a:b]) not in written]
    if numbers := _NUMBER.findall(blanked(source, spans)):
        forms = (translation, _GROUPED.sub("", translation), re.sub(r"\D", " ", translation))
        found = {_digits(number) for text in forms for number in _NUMBER.findall(text)}
        for value, word in enumerate(_NUMBER_WORDS.get(language, "").split()):
            if re.search(rf"\b{word}", translation, re.IGNORECASE):
                found.add(_digits(str(value)))
        if _AFTERNOON.search(source):  # 5 p.m. may be 17 Uhr.
            found |= {str(hour) for hour in range(1, 12) if str(hour + 12) in found}
        parts = {number: number.removesuffix(":00").split(":") for number in numbers}  # of a time
        lost += [number for number in numbers if not found >= set(map(_digits, parts[number]))]
    return list(dict.fromkeys(lost))
