"""Letters that a vocabulary lacks, spelt as a mark and letters that it has.

T5 has no Ä, ï or œ, and was pretrained to write its unknown token for them. That token is the mark.
"""

import re
from collections.abc import Iterable

MARK = "\ue000"  # No vocabulary has this character, so it is read as the unknown token.
_PLAIN = {"ë": "e", "ï": "i", "ÿ": "y", "œ": "oe", "Œ": "Oe"}


class LackingLetters:
    def __init__(self, tokens: Iterable[str]) -> None:
        known = set("".join(tokens))
        capitals = {c.upper(): c for c in known if c.islower() and not c.isascii()}
        spellings = {c: s for c, s in (capitals | _PLAIN).items() if len(c) == 1 and c not in known}
        self._marked = str.maketrans({letter: MARK + s for letter, s in spellings.items()})
        self._letters = {spelling: letter for letter, spelling in spellings.items()}
        self._pattern = re.compile(f"{MARK}({'|'.join(map(re.escape, self._letters))})?")

    def spell(self, text: str) -> str:
        return text.translate(self._marked)

    def restore(self, text: str) -> str:
        return self._pattern.sub(lambda match: self._letters.get(match[1], ""), text)
