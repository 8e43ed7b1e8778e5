"""Scores of files, each with the protocol that it follows."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from gmnmt.errors import InputError
from gmnmt.files import read_aligned
from gmnmt.scoring.meteor import meteor
from gmnmt.scoring.metrics import References, caption_scores, translation_scores
from gmnmt.scoring.protocol import has_left_over, is_tokenized, require_same_form
from gmnmt.scoring.significance import paired_bootstrap
from gmnmt.text.tokenizer import ESCAPE, clean, tokenize, without_punctuation


@dataclass(frozen=True)
class Outputs:
    """Systems' outputs and their references, checked to be of one length and one form."""

    systems: list[list[str]]
    references: References
    tokenized: bool
    protocol: str

    @classmethod
    def read(
        cls,
        systems: Sequence[Path],
        references: Sequence[Path],
        lowercase: bool = False,
        caption_language: str | None = None,
    ) -> Self:
        def form(line: str) -> str:
            if caption_language and not has_left_over(line):
                words = tokenize(line, caption_language, tokenized=bool(ESCAPE.search(line)))
                return " ".join(without_punctuation(words))
            return clean(line).lower() if lowercase else clean(line)

        read = read_aligned([*systems, *references])
        files = {path: [form(line) for line in lines] for path, lines in read.items()}
        first = files[references[0]]
        if not any(first):
            raise InputError(f"{references[0]} is empty")
        for path in [*systems, *references[1:]]:
            require_same_form(files[path], first, (path, references[0]))
        rows = zip(*(files[path] for path in references), strict=True)
        tokenized = bool(caption_language or is_tokenized(first))
        case = "lowercase" if all(line == line.lower() for line in first) else "cased"
        if caption_language:
            protocol = "captions: lowercase, tokenised, without punctuation"
        elif tokenized:
            protocol = f"tokenised {case} text, as multi-bleu.perl scores it"
            protocol += " (Multi30k's protocol)" * (case == "lowercase")
        else:
            protocol = f"sacreBLEU on ordinary {case} text"
        present = [[text for text in row if text] or [""] for row in rows]
        return cls([files[path] for path in systems], present, tokenized, protocol)

    def scores(self, captions: bool = False) -> dict[str, Any]:
        if captions:
            scores = caption_scores(self.systems[0], self.references)
        else:
            scores = translation_scores(self.systems[0], self.references, self.tokenized)
        return {**scores, "sentences": len(self.references), "protocol": self.protocol}

    def meteor(self, folder: Path, language: str) -> list[float]:
        return [meteor(lines, self.references, folder, language) for lines in self.systems]

    def comparison(self) -> dict[str, Any]:
        systems, signature = paired_bootstrap(self.systems, self.references, self.tokenized)
        return {"systems": systems, "protocol": self.protocol, "signature": signature}
