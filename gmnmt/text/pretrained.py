"""A pretrained translator's own subwords, with stand-ins for what must come through unchanged."""

import copy
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import ClassVar, Self

from gmnmt.config import TextConfig
from gmnmt.constants import Specials
from gmnmt.errors import InputError
from gmnmt.text.base_subwords import BaseSubwords
from gmnmt.text.lacking import MARK, LackingLetters
from gmnmt.text.moses import detokenize
from gmnmt.text.stand_ins import StandIns
from gmnmt.text.tokenized import for_text
from gmnmt.text.tokenizer import Languages, Token, Tokenizer

_SPACE = "▁"


def _script(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0]


@dataclass(frozen=True)
class PretrainedTokenizer(Tokenizer):
    name: str  # with its revision
    special_ids: Specials
    lead: int | None  # what the decoder reads before the start token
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
        subwords = BaseSubwords(config.pretrained)
        (source, target), (specials, lead) = subwords.tokens(), subwords.specials(languages)
        blank = {index for index, token in enumerate(target) if not token}
        banned = sorted(index for index in {*specials.banned, *blank} if index < len(target))
        if (mark := subwords.original.unk_token_id) not in banned:
            source[mark] = target[mark] = MARK
        specials = specials._replace(banned=tuple(banned))
        tokenizer = cls(languages, source, target, source == target, subwords.name, specials, lead)
        vars(tokenizer)["_subwords"] = subwords
        return tokenizer

    def to(self, language: str) -> Self:
        """The same, for writing another language."""
        if language == self.languages[1]:
            return self
        specials, lead = self._subwords.specials(languages := (self.languages[0], language))
        specials = specials._replace(banned=self.specials.banned, unknown=self.specials.unknown)
        other = replace(self, languages=languages, special_ids=specials, lead=lead)
        vars(other)["_subwords"] = self._subwords
        return other

    @property
    def specials(self) -> Specials:
        return self.special_ids

    @cached_property
    def _subwords(self) -> BaseSubwords:
        return BaseSubwords(self.name)

    @cached_property
    def _control(self) -> set[int]:
        marks = (index for index, token in enumerate(self.source_tokens) if token == MARK)
        return {*self.specials.banned, self.specials.end, *marks}

    @cached_property
    def _scripts(self) -> set[str]:
        """A vocabulary may have stray letters of a script in which the model can read nothing."""
        words = (token.lstrip(_SPACE) for token in self.source_tokens)
        return {*map(_script, {word[1] for word in words if len(word) > 1 and word.isalpha()})}

    @cached_property
    def _lacking(self) -> LackingLetters:
        return LackingLetters(self.target_tokens)

    def _knows(self, word: str) -> bool:
        ids = self._subwords.split(word)
        if not self._control.isdisjoint(ids):
            return False
        if word[0].isalpha():
            return word.isascii() or _script(word[0]) in self._scripts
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
        return [index for word in text.split() for index in self._target_word(word)]

    def _target_word(self, word: str) -> list[int]:
        spelt = self._lacking.spell(word)
        ids = self._subwords.split(spelt, True)
        control = [self.target_tokens[index] for index in ids if index in self._control]
        if control == [MARK] * spelt.count(MARK):
            return ids
        return [self.specials.unknown if index in self._control else index for index in ids]

    def decode(self, ids: Sequence[int]) -> str:
        spelt = "".join(self.spelling(self.target_tokens[index]) for index in ids)
        text = " ".join(self._lacking.restore(spelt).split())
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
    vars(bound).update(_stand_ins=stand_ins, _lacking=tokenizer._lacking)
    return bound
