"""The tokenizers by the name that `text.tokenizer` gives them, and the file that holds one."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from gmnmt import plugins
from gmnmt.constants import SPECIALS, USUAL
from gmnmt.files import expecting_whole, read_json, write_json
from gmnmt.text.lossless import Lossless
from gmnmt.text.moses_bpe import MosesBPE
from gmnmt.text.pretrained import PretrainedTokenizer
from gmnmt.text.tokenizer import Tokenizer

FILE = "text.json"
_BUILT_IN: dict[str, type[Tokenizer]] = {
    "moses": MosesBPE,
    "lossless": Lossless,
    "pretrained": PretrainedTokenizer,
}


def tokenizer_class(name: str) -> type[Tokenizer]:
    return plugins.find(name, Tokenizer) if plugins.is_plugin(name) else _BUILT_IN[name]


def name_of(tokenizer: Tokenizer) -> str:
    kind = type(tokenizer)
    names = {built_in: name for name, built_in in _BUILT_IN.items()}
    return names.get(kind, f"{kind.__module__}:{kind.__name__}")


def describe(tokenizer: Tokenizer) -> dict[str, Any]:
    fields = TypeAdapter(type(tokenizer)).dump_python(tokenizer, mode="json")
    return {"kind": name_of(tokenizer), **fields}


def save_tokenizer(tokenizer: Tokenizer, folder: Path) -> None:
    write_json(folder / FILE, describe(tokenizer), indent=None)


def load_tokenizer(folder: Path, trusted: Collection[str] = ()) -> Tokenizer:
    content = read_json(folder / FILE)
    with expecting_whole(folder / FILE):
        name = content.pop("kind", "moses")  # Version 1 knew no other.
        plugins.require_allowed(name, folder, trusted)
        tokenizer = TypeAdapter(tokenizer_class(name)).validate_python(content)
        for tokens in (tokenizer.source_tokens, tokenizer.target_tokens):
            if tokenizer.specials == USUAL and tuple(tokens[: len(SPECIALS)]) != SPECIALS:
                raise ValueError("a vocabulary must start with the special tokens")
    return tokenizer
