"""How text is scored: in which units, by whose rules, and what to call that."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

from sacrebleu.metrics import BLEU

from gmnmt.errors import InputError

type References = Sequence[Sequence[str]]  # for each sentence, its references

# sacreBLEU's others download a SentencePiece model.
TOKENIZERS = ("none", "13a", "intl", "char", "zh", "ja-mecab", "ko-mecab")
_OF_LANGUAGE = {
    **{"zh": "zh", "yue": "zh", "ja": "ja-mecab", "ko": "ko-mecab"},
    **dict.fromkeys(("th", "lo", "bo", "dz", "my", "km"), "char"),
}
_OF_SCRIPT = {
    "zh": re.compile("[\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af]"),
    "ja-mecab": re.compile("[\u3041-\u30fa\uff66-\uff9d]"),
    "ko-mecab": re.compile("[\uac00-\ud7a3]"),
    # Thai, Lao, Tibetan, Myanmar, Khmer, the Tai scripts, Balinese, Yi and Javanese.
    "char": re.compile(
        "[\u0e00-\u109f\u1780-\u17ff\u1950-\u19df\u1a20-\u1aaf\u1b00-\u1b7f\ua000-\ua4cf\ua980-\ua9df]"
    ),
}
_LINES_TO_TELL_BY = 1000


def with_references(
    hypotheses: Sequence[str], references: References
) -> list[tuple[str, list[str]]]:
    """The sentences that can be scored: a blank line is no reference."""
    pairs = zip(hypotheses, references, strict=True)
    return [(line, kept) for line, own in pairs if (kept := [text for text in own if text.strip()])]


def _of_script(references: References) -> str | None:
    """The tokenizer for text that has more letters of an unspaced script than other words."""
    text = " ".join(
        " ".join(own) for own in references[:: 1 + len(references) // _LINES_TO_TELL_BY]
    )
    letters = {}
    for name, script in _OF_SCRIPT.items():
        text, letters[name] = script.subn(" ", text)
    if sum(letters.values()) <= sum(any(map(str.isalpha, word)) for word in text.split()):
        return None
    # Japanese is written in Chinese characters too, and may have more of them than of its own.
    letters["ja-mecab"] *= 10
    return max(letters, key=letters.__getitem__)


@cache
def _splitter(tokenizer: str) -> Any:
    """None if its package is missing."""
    try:
        return BLEU(tokenize=tokenizer).tokenizer
    except RuntimeError:
        return None


def _how_to_install(tokenizer: str) -> str:
    return f'{tokenizer} needs `pip install "sacrebleu[{tokenizer.removesuffix("-mecab")}]"`'


@dataclass(frozen=True)
class Protocol:
    tokenized: bool  # whether the text comes with its punctuation split off
    tokenizer: str  # sacreBLEU's, which splits it further
    missing: str = ""  # the language's own tokenizer, if characters stand in for it

    @classmethod
    def choose(
        cls,
        tokenized: bool,
        language: str | None = None,
        references: References = (),
        tokenizer: str | None = None,
    ) -> Self:
        """The tokenizer that was named, or else the language's, or else the script's."""
        if tokenizer:
            if tokenizer not in TOKENIZERS:
                raise InputError(
                    f"{tokenizer} is none of the tokenizers that work without a download: "
                    + ", ".join(TOKENIZERS)
                )
            if not _splitter(tokenizer):
                raise InputError(f"the tokenizer {_how_to_install(tokenizer)}")
            return cls(tokenized, tokenizer)
        code = re.split("[-_]", (language or "").lower())[0]
        own = _OF_LANGUAGE.get(code) or _of_script(references) or ("none" if tokenized else "13a")
        return cls(tokenized, own) if _splitter(own) else cls(tokenized, "char", missing=own)

    @property
    def is_multi_bleu(self) -> bool:
        return self.tokenized and self.tokenizer == "none"

    @property
    def unspaced(self) -> bool:
        return self.tokenizer in _OF_SCRIPT

    def bleu(self, lowercase: bool = False) -> BLEU:
        smoothing = "none" if self.is_multi_bleu else "exp"
        return BLEU(lowercase, force=True, tokenize=self.tokenizer, smooth_method=smoothing)

    def spaced(self, lines: Iterable[str]) -> list[str]:
        """With spaces between its units, for the metrics that know no other boundary."""
        return list(map(_splitter(self.tokenizer), lines) if self.unspaced else lines)

    @property
    def units(self) -> str:
        """A clause that names the tokenizer, unless it is the usual one."""
        if self.tokenizer == ("none" if self.tokenized else "13a"):
            return ""
        instead = f" ({_how_to_install(self.missing)})" if self.missing else ""
        return f", with the tokenizer {self.tokenizer}{instead}"

    def describe(self, case: str) -> str:
        """`case` is "lowercase", "cased", or blank for a script that has no capitals."""
        text = " ".join(filter(None, ("tokenised" if self.tokenized else "ordinary", case, "text")))
        if not self.is_multi_bleu:
            return f"sacreBLEU on {text}{self.units}"
        published = " (Multi30k's protocol)" * (case == "lowercase")
        return f"{text}, as multi-bleu.perl scores it{published}"
