"""How each family of pretrained translators is told which languages to read and write."""

import re
from typing import Any

from gmnmt.constants import Specials
from gmnmt.errors import InputError
from gmnmt.text.tokenizer import Languages

# T5 takes a language's name, and NLLB and Marian its three letters. For others, give their code.
_LANGUAGES = {
    **{"en": ("English", "eng"), "de": ("German", "deu"), "fr": ("French", "fra")},
    **{"cs": ("Czech", "ces"), "ro": ("Romanian", "ron"), "es": ("Spanish", "spa")},
    **{"it": ("Italian", "ita"), "pt": ("Portuguese", "por"), "nl": ("Dutch", "nld")},
    **{"ru": ("Russian", "rus"), "hi": ("Hindi", "hin"), "ja": ("Japanese", "jpn")},
}
_TOKEN = re.compile(r"__(\w+)__|>>(\w+)<<|([a-z]{2}_[A-Z]{2}|[a-z]{3}_[A-Z][a-z]{3})")


def _language_ids(tokenizer: Any) -> dict[str, int]:
    """By code: de for __de__, deu for >>deu<<, and de_DE and deu_Latn as they are."""
    vocabulary = {**tokenizer.get_vocab(), **getattr(tokenizer, "lang_token_to_id", {})}
    matches = filter(None, map(_TOKEN.fullmatch, sorted(vocabulary)))
    return {match[match.lastindex or 0]: vocabulary[match[0]] for match in matches}


def _id_of(language: str, ids: dict[str, int]) -> int:
    spellings = language, _LANGUAGES.get(language, (language,))[-1]
    found = [code for code in ids if code in spellings or code.partition("_")[0] in spellings]
    if len(found) != 1:
        codes = ", ".join(found or ids)
        raise InputError(f"the model has no one language called {language}: give one of {codes}")
    return ids[found[0]]


def specials_of(tokenizer: Any, config: Any, languages: Languages) -> tuple[Specials, int | None]:
    """From transformers' tokenizer and config. Also any token that leads the start token."""
    source, target = languages
    codes, end, lead = _language_ids(tokenizer), tokenizer.eos_token_id, None
    start, before, after = getattr(config, "decoder_start_token_id", None), [], [end]
    if config.model_type == "t5":
        names = [_LANGUAGES.get(language, (language,))[0] for language in languages]
        before = tokenizer.encode("translate {} to {}:".format(*names), add_special_tokens=False)
        start = tokenizer.pad_token_id
    elif config.model_type == "marian":
        before = [_id_of(target, codes)] if codes else []
    elif tokenizer.prefix_tokens:  # M2M100, NLLB and mBART-50
        before, start, lead = [_id_of(source, codes)], _id_of(target, codes), end
    else:
        after, start = [end, _id_of(source, codes)], _id_of(target, codes)
    unknown, pad = tokenizer.unk_token_id, tokenizer.pad_token_id
    vocabulary, control = (
        tokenizer.get_vocab(),
        {*tokenizer.all_special_ids, *codes.values()} - {end},
    )
    masks = map(vocabulary.get, ("<extra_id_0>", "<mask>"))
    if spare := vocabulary.get("<extra_id_1>"):  # T5's own unknown token spells lacking letters.
        control, unknown = control - {unknown}, spare
    assert start is not None, "Marian's config has a default"
    hidden = next(filter(None, masks), unknown)
    around = tuple(before), tuple(after)
    return Specials(pad, start, end, unknown, hidden, *around, tuple(sorted(control))), lead
