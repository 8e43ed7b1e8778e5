"""A pretrained translator's own subwords, with stand-ins for what must come through unchanged."""

import copy
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from typing import Any, ClassVar, Self

from gmnmt.config import TextConfig
from gmnmt.constants import Specials
from gmnmt.errors import InputError, import_extra
from gmnmt.hub import Pretrained
from gmnmt.text.casing import Casing
from gmnmt.text.language_tokens import specials_of
from gmnmt.text.moses import detokenize
from gmnmt.text.stand_ins import StandIns
from gmnmt.text.tokenized import for_text
from gmnmt.text.tokenizer import Languages, Token, Tokenizer

FAMILIES = ("t5", "marian", "mbart", "m2m_100")
_SPACE = "▁"
_WORDS_REMEMBERED = 2**16


def translator_files(name: str) -> Pretrained:
    import_extra("sentencepiece", "pretrained")
    return Pretrained(name, "translator", "pretrained")


def _script(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0]


class _Subwords:
    """transformers' tokenizer, a word at a time: not all of its kinds can give offsets."""

    def __init__(self, name: str) -> None:
        files = translator_files(name)
        self.config, self.original = files.config(FAMILIES), files.tokenizer()
        self.split: Callable[..., list[int]] = lru_cache(_WORDS_REMEMBERED)(self._split)
        # A vocabulary may have stray letters of a script in which the model can read nothing.
        words = (token.lstrip(_SPACE) for token in self.original.get_vocab())
        self.scripts = {_script(word[1]) for word in words if len(word) > 1 and word.isalpha()}

    def _split(self, word: str, is_target: bool = False) -> list[int]:
        # Only Marian splits its two languages differently.
        side = "text_target" if is_target and self.config.model_type == "marian" else "text"
        return list(self.original(**{side: word}, add_special_tokens=False)["input_ids"])

    def tokens(self) -> tuple[list[str], list[str]]:
        """Of both sides, by id. An embedding that has no token is blank."""
        source = self.original.get_vocab()
        target = getattr(self.original, "target_encoder", source)
        sizes = self.config.vocab_size, getattr(self.config, "decoder_vocab_size", None)
        sides = []
        for ids, size in zip((source, target), sizes, strict=True):
            by_id = {index: token for token, index in ids.items()}
            sides.append([by_id.get(index, "") for index in range(size or sizes[0])])
        return sides[0], sides[1]


@dataclass(frozen=True)
class PretrainedTokenizer(Tokenizer):
    name: str  # with its revision
    special_ids: Specials
    lead: int | None  # what the decoder reads before the start token
    # T5 has no Ä, Ö or À. It writes them small, and this says which words get them back.
    casing: Casing = field(default_factory=Casing, compare=False)
    _stand_ins: ClassVar[StandIns | None] = None  # see `beside`

    @classmethod
    def learn(
        cls,
        languages: Languages,
        sources: Sequence[str],
        targets: Sequence[str],
        config: TextConfig,
    ) -> Self:
        assert config.pretrained, "a run's settings take it from model.pretrained"
        tokenizer = cls._for(languages, config.pretrained, _Subwords(config.pretrained))
        return tokenizer._with(casing=Casing.learn(targets))

    @classmethod
    def _for(cls, languages: Languages, name: str, subwords: _Subwords) -> Self:
        source, target = subwords.tokens()
        specials, lead = specials_of(subwords.original, subwords.config, languages)
        blank = {index for index, token in enumerate(target) if not token}
        banned = sorted(index for index in {*specials.banned, *blank} if index < len(target))
        specials = specials._replace(banned=tuple(banned))
        tokenizer = cls(languages, source, target, source == target, name, specials, lead)
        vars(tokenizer)["_subwords"] = subwords
        return tokenizer

    def to(self, language: str) -> Self:
        """The same, for writing another language."""
        if language == self.languages[1]:
            return self
        other = self._for((self.languages[0], language), self.name, self._subwords)
        return other._with(sentences_together=self.sentences_together)

    def _with(self, **changes: Any) -> Self:
        changed = replace(self, **changes)
        vars(changed)["_subwords"] = self._subwords
        return changed

    @cached_property
    def _only_small(self) -> str:
        """The letters whose capital it cannot write."""
        letters = set("".join(self.target_tokens))
        small = (c for c in letters if c.islower() and len(c.upper()) == 1 and not c.isascii())
        return "".join(letter for letter in small if letter.upper() not in letters)

    @property
    def specials(self) -> Specials:
        return self.special_ids

    @cached_property
    def _subwords(self) -> _Subwords:
        return _Subwords(self.name)

    @cached_property
    def _control(self) -> set[int]:
        return {*self.specials.banned, self.specials.end}

    def _knows(self, word: str) -> bool:
        ids = self._subwords.split(word)
        if not self._control.isdisjoint(ids):
            return False
        if word[0].isalpha():
            return _script(word[0]) in self._subwords.scripts or word.isascii()
        # Signs such as ² and ™ would be read as plain digits and letters.
        return unicodedata.category(word[0])[0] == "P" or unicodedata.is_normalized("NFKC", word)

    def stand_ins(self, source: str) -> StandIns:
        return StandIns.find(source, self._knows)

    def encode(self, text: str) -> list[Token]:
        (masked, origins), tokens = self.stand_ins(text).masked(), []
        for word in re.finditer(r"\S+", masked):
            ids, own = self._subwords.split(word[0]), origins[word.start() : word.end()]
            lengths = [len(self.source_tokens[index].lstrip(_SPACE)) for index in ids]
            places = [*pairwise(accumulate(lengths, initial=0))]
            if sum(lengths) != len(own):  # Its letters were normalised.
                places = [(0, len(own))] * len(ids)
            # A subword that is only a space stands for the character after it.
            tokens += [
                Token(index, own[min(start, len(own) - 1)][0], own[max(start, stop - 1)][1])
                for index, (start, stop) in zip(ids, places, strict=True)
            ]
        return tokens

    def encode_target(self, text: str) -> list[int]:
        text = self._stand_ins.mask_target(text) if self._stand_ins else text
        text = text.translate(str.maketrans(self._only_small.upper(), self._only_small))
        ids = (index for word in text.split() for index in self._subwords.split(word, True))
        return [self.specials.unknown if index in self._control else index for index in ids]

    def decode(self, ids: Sequence[int]) -> str:
        text = " ".join("".join(self.spelling(self.target_tokens[n]) for n in ids).split())
        text = self.casing.restore(text, only=self._only_small)
        return self._stand_ins.restore(text) if self._stand_ins else text

    def spelling(self, token: str) -> str:
        return token.replace(_SPACE, " ")


def into(tokenizer: Tokenizer, language: str | None) -> Tokenizer:
    """Any tokenizer, for writing this language."""
    if not language or language == tokenizer.languages[1]:
        return tokenizer
    if not isinstance(tokenizer, PretrainedTokenizer):
        raise InputError(f"this model writes only {tokenizer.languages[1]}, not {language}")
    return tokenizer.to(language)


def beside(tokenizer: Tokenizer, source: str) -> Tokenizer:
    """Any tokenizer, for the translations of one sentence, whose stand-ins they share."""
    if isinstance(inner := getattr(tokenizer, "inner", None), PretrainedTokenizer):
        ordinary = detokenize(source.split(), tokenizer.languages[0])
        return for_text(beside(inner, ordinary), tokenized=True)
    if not isinstance(tokenizer, PretrainedTokenizer):
        return tokenizer
    stand_ins, bound = tokenizer.stand_ins(source), copy.copy(tokenizer)
    vars(bound).update(_stand_ins=stand_ins, _only_small=tokenizer._only_small)
    return bound
