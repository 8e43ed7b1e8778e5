"""Scores of files, each with the protocol that it follows."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from gmnmt.errors import InputError
from gmnmt.files import aligned, read_lines
from gmnmt.scoring import forms, metrics
from gmnmt.scoring.meteor import meteor
from gmnmt.scoring.protocol import Protocol, References
from gmnmt.scoring.significance import RESAMPLES, SEED, paired_bootstrap
from gmnmt.text.cleaning import clean
from gmnmt.text.moses import ESCAPE, tokenize, without_punctuation

log = logging.getLogger(__name__)


def _as_caption(line: str, language: str) -> str:
    words = tokenize(line, language, tokenized=bool(ESCAPE.search(line)))
    return " ".join(without_punctuation(words))


def _rows_to_score(outputs: list[list[str]], references: References, name: Path) -> list[int]:
    """A line that is blank in every file is no sentence. Any other needs a reference."""
    rows = [row for row, own in enumerate(references) if own]
    if not rows:
        raise InputError(f"{name} is empty")
    bare = [n for n, own in enumerate(references) if not own and any(o[n] for o in outputs)]
    if bare:
        raise InputError(
            f"{name} is blank for {len(bare):,} of {len(references):,} translations, first on "
            f"line {bare[0] + 1}: give each a reference, or take those lines out of every file"
        )
    return rows


@dataclass(frozen=True)
class Outputs:
    """Systems' outputs and their references, checked to be of one length and one form."""

    systems: list[list[str]]
    references: References
    protocol: Protocol
    lowercase: bool
    captions: bool

    @classmethod
    def read(
        cls,
        systems: Sequence[Path],
        references: Sequence[Path],
        *,
        language: str | None = None,
        tokenizer: str | None = None,
        lowercase: bool = False,
        captions: bool = False,
    ) -> Self:
        def form(line: str) -> str:
            if captions and not forms.has_left_over(line):
                return _as_caption(line, language or "en")
            return clean(line).lower() if lowercase else clean(line)

        read = aligned({p: forms.plain_text(read_lines(p), p) for p in (*systems, *references)})
        files = {path: [form(line) for line in lines] for path, lines in read.items()}
        outputs, first = [files[path] for path in systems], files[references[0]]
        columns = (files[path] for path in references)
        present = [list(filter(None, own)) for own in zip(*columns, strict=True)]
        rows = _rows_to_score(outputs, present, references[0])
        for path in [*systems, *references[1:]]:
            forms.require_same_form(files[path], first, (path, references[0]))
        present = [present[row] for row in rows]
        tokenized = bool(captions or forms.is_tokenized([own[0] for own in present]))
        protocol = Protocol.choose(tokenized, language, present, tokenizer)
        outputs = [[lines[row] for row in rows] for lines in outputs]
        return cls(outputs, present, protocol, lowercase, captions)

    @property
    def description(self) -> str:
        if self.captions:
            return f"captions: lowercase, tokenised, without punctuation{self.protocol.units}"
        return self.protocol.describe(forms.case_of([own[0] for own in self.references]))

    def scores(self, names: Sequence[str] = ()) -> dict[str, Any]:
        """The first system's, by the named metrics or else by all that are quick."""
        known = metrics.CAPTION_METRICS if self.captions else metrics.TRANSLATION_METRICS
        if unknown := [name for name in names if name not in known]:
            raise InputError(f"{unknown[0]} is none of the metrics {', '.join(known)}")
        given = (self.systems[0], self.references, self.protocol)
        chosen = list(names or known)
        if self.captions:
            scores = metrics.caption_scores(*given, chosen)
        else:
            if not names and not metrics.ter_is_quick(*given):
                log.info("TER is slow on lines this long: ask for it with --metrics ter")
                chosen.remove("ter")
            scores = metrics.translation_scores(*given, chosen, self.lowercase)
        return {**scores, "sentences": len(self.references), "protocol": self.description}

    def meteor(self, folder: Path, language: str) -> list[float]:
        return [meteor(lines, self.references, folder, language) for lines in self.systems]

    def comparison(self) -> dict[str, Any]:
        metric = self.protocol.bleu(self.lowercase)
        metric.n_bootstrap, metric.seed = RESAMPLES, SEED
        return {
            "systems": paired_bootstrap(self.systems, self.references, self.protocol),
            "protocol": self.description,
            "signature": metrics.signature(metric, self.references),
        }
