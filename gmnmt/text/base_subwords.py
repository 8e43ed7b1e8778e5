"""A pretrained translator's own tokenizer."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

from gmnmt import hub
from gmnmt.constants import Specials
from gmnmt.errors import import_extra
from gmnmt.files import code_digest, digest, read_json, write_json
from gmnmt.text.language_tokens import specials_of
from gmnmt.text.tokenizer import Languages

FAMILIES = ("t5", "marian", "mbart", "m2m_100")
_WORDS_REMEMBERED = 2**16


def translator_files(name: str) -> hub.Pretrained:
    import_extra("sentencepiece", "pretrained")
    return hub.Pretrained(name, "translator", "pretrained")


class BaseSubwords:
    """It splits a word at a time: not all of transformers' kinds can give offsets."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.split: Callable[..., list[int]] = lru_cache(_WORDS_REMEMBERED)(self._split)

    @cached_property
    def config(self) -> Any:
        return translator_files(self.name).config(FAMILIES)

    @cached_property
    def original(self) -> Any:
        _ = self.config  # It refuses a model of another type.
        return translator_files(self.name).tokenizer()

    def _remembered(self, question: object, answer: Callable[[], Any]) -> Any:
        """Importing transformers takes seconds, and a hub model's commit never changes."""
        if not hub.commit_of(self.name):
            return answer()
        key = hub.pinned(self.name), question, code_digest("text")
        if (path := hub.cache_folder("subwords") / f"{digest(*key)}.json").exists():
            return read_json(path)
        found = answer()
        with suppress(OSError):  # Another process may be writing the same.
            write_json(path, found, indent=None)
        return found

    @cached_property
    def _backend(self) -> Any:
        from tokenizers import Tokenizer

        def stored() -> str | None:
            backend = getattr(self.original, "backend_tokenizer", None)
            return backend and backend.to_str()

        return (text := self._remembered("backend", stored)) and Tokenizer.from_str(text)

    def _split(self, word: str, is_target: bool = False) -> list[int]:
        if self._backend:
            return list(self._backend.encode(word, add_special_tokens=False).ids)
        # Only Marian splits its two languages differently.
        side = "text_target" if is_target and self.config.model_type == "marian" else "text"
        return list(self.original(**{side: word}, add_special_tokens=False)["input_ids"])

    def specials(self, languages: Languages) -> tuple[Specials, int | None]:
        """Also any token that leads the start token."""
        fields, lead = self._remembered(
            languages, lambda: specials_of(self.original, self.config, languages)
        )
        return Specials._make(f if isinstance(f, int) else tuple(f) for f in fields), lead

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
