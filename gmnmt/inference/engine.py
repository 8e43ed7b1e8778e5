"""Searching and rescoring many graphs, in batches, with results in the order given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from gmnmt import fast
from gmnmt.config import SearchConfig
from gmnmt.config_files import validate
from gmnmt.corpus.batching import token_batches
from gmnmt.corpus.dataset import Dataset
from gmnmt.errors import InputError
from gmnmt.fast.cores import map_on_cores, worker_count
from gmnmt.graph import Graph
from gmnmt.hardware import autocast, choose_device
from gmnmt.hints import with_hints
from gmnmt.inference.advisor import Advisor
from gmnmt.inference.hinting import Hinting
from gmnmt.inference.loading import SearchPrecision, load_for_search
from gmnmt.inference.translation import Translation
from gmnmt.runs.model import Model
from gmnmt.search import Hypothesis, search
from gmnmt.text.pretrained import into
from gmnmt.text.tokenized import for_text
from gmnmt.vision.likeness import Likeness

_SENTENCES_A_BATCH = {"cpu": 128, "cuda": 2048}
_PRETRAINED_SHARE = 2  # Such a model's keys and values are far larger.
_TYPICAL_LENGTH, _TYPICAL_BEAM = 20, 5
_WORTH_SHARING = 32
# Rescoring holds the probabilities of all a target's tokens at once, as a wide beam would.
_RESCORING_BEAM = _TYPICAL_LENGTH

type Graphs = Dataset | Sequence[Graph]


def _outlines(graphs: Graphs) -> Sequence[Graph]:
    """A dataset knows all of its graphs but their nodes without reading features from disk."""
    return [row.graph for row in graphs.rows] if isinstance(graphs, Dataset) else graphs


def _lengths(graphs: Sequence[Graph]) -> np.ndarray:
    return np.array([len(graph.tokens) for graph in graphs], int)


@dataclass(frozen=True)
class Engine:
    model: Model
    batch_size: int | None = None
    dtype: torch.dtype = torch.float32

    @classmethod
    def load(
        cls,
        folders: Sequence[str | Path],
        task: str | None = None,
        device: str = "auto",
        precision: SearchPrecision = "fp32",
        batch_size: int | None = None,
    ) -> Self:
        """One model, an ensemble of several, or with none the packaged one."""
        if batch_size is not None and batch_size < 1:
            raise InputError("the batch size must be at least 1")
        model, dtype = load_for_search(folders, choose_device(device), precision)
        if task and model.spec.model.task != task:
            raise InputError(f"this needs a model for {task}, not for {model.spec.model.task}")
        return cls(model, batch_size, dtype)

    def into(self, language: str | None) -> Self:
        """With the same weights, for another target language."""
        known = [self.model.tokenizer.languages[1], *self.model.spec.other_targets]
        if language and language not in known:
            raise InputError(f"this model writes only {' and '.join(known)}, not {language}")
        tokenizer = into(self.model.tokenizer, language)
        return replace(self, model=replace(self.model, tokenizer=tokenizer))

    def searching(self, **changes: Any) -> Self:
        """With other search settings as the model's own."""
        rules = validate(SearchConfig, {**dict(self.model.spec.search), **changes}, "search")
        return replace(self, model=replace(self.model, spec=self.model.spec.replace(search=rules)))

    def rules(self, **changes: Any) -> SearchConfig:
        """The model's own search settings, changed wherever a value is not None."""
        own = self.model.spec.search
        given = {key: value for key, value in changes.items() if value is not None}
        beam = 1 if "temperature" in given else max(own.beam, given.get("nbest", 1))
        return validate(SearchConfig, {**dict(own), "beam": beam, **given}, "search")

    @property
    def device(self) -> torch.device:
        return torch.device(next(self.model.network.parameters(), torch.empty(0)).device)

    @cached_property
    def _network(self) -> Any:
        return fast.accelerated(self.model.network)

    @cached_property
    def _collate(self) -> fast.Collator:
        return fast.Collator(self.model.network, self.model.tokenizer.specials)

    @cached_property
    def _likeness(self) -> Likeness:
        return Likeness(self.model.spec.vision, self.device)

    def hinting(self, rules: SearchConfig) -> Hinting:
        """It loads nothing until a sentence has boxes."""
        tokenizer = self.model.tokenizer
        advisor = Advisor(lambda *asked: self._likeness(*asked), tokenizer.languages[1], rules)
        return Hinting(advisor, tokenizer, self.log_probs)

    def _batches(self, lengths: np.ndarray, beam: int, workers: int = 1) -> list[list[int]]:
        """Long sentences and wide beams make batches smaller, so that memory stays flat."""
        share = _PRETRAINED_SHARE if self.model.spec.model.pretrained else 1
        most = self.batch_size or _SENTENCES_A_BATCH[self.device.type] // share
        most = max(1, most * _TYPICAL_BEAM // max(beam, _TYPICAL_BEAM))
        tokens, order = most * _TYPICAL_LENGTH, np.argsort(-lengths, kind="stable")
        if len(lengths) >= _WORTH_SHARING:
            most = min(most, -(-len(lengths) // workers))
        return [rows.tolist() for rows in token_batches(lengths, order, tokens, most)]

    def _search(
        self,
        fetch: Callable[[int], Graph],
        lengths: np.ndarray,
        rules: SearchConfig,
        generator: torch.Generator | None = None,
    ) -> list[list[Hypothesis]]:
        network, collate, device = self._network, self._collate, self.device

        @torch.inference_mode()
        def search_rows(rows: list[int]) -> list[list[Hypothesis]]:
            with autocast(device, self.dtype):
                memory = network.encode(collate([*map(fetch, rows)]).to(device))
                return search(network, memory, lengths[rows], rules, collate.specials, generator)

        # Samples repeat only if they are drawn in one order.
        shared = device.type == "cpu" and collate.known and not rules.temperature
        batches = self._batches(lengths, rules.beam, worker_count() if shared else 1)
        found = map_on_cores(search_rows, batches) if shared else map(search_rows, batches)
        by_row = dict(zip(chain(*batches), chain(*found), strict=True))
        if lost := [row for row, hypotheses in by_row.items() if not hypotheses]:
            raise InputError(f"the model gives NaN for '{fetch(min(lost)).text}'")
        return [by_row[row] for row in range(len(lengths))]

    def search(
        self, graphs: Sequence[Graph], rules: SearchConfig, generator: torch.Generator | None = None
    ) -> list[list[Hypothesis]]:
        """Each graph's best hypotheses, taking it as one sentence."""
        return self._search(graphs.__getitem__, _lengths(graphs), rules, generator)

    def translate(
        self, graphs: Graphs, rules: SearchConfig, tokenized: bool = False
    ) -> list[Translation]:
        """Each line's best texts, made a sentence at a time. A blank line gives a blank text."""
        tokenizer = for_text(self.model.tokenizer, tokenized)
        captioning = self.model.spec.model.task == "captioning"
        outlines = _outlines(graphs)
        places = [
            (row, number, sentence)
            for row, line in enumerate(outlines)
            for number, sentence in enumerate(line.sentences() if line.text or captioning else ())
        ]

        def fetch(place: int) -> Graph:
            row, number, sentence = places[place]
            return graphs[row].sentences()[number] if isinstance(graphs, Dataset) else sentence

        sentences = [sentence for *_, sentence in places]
        found = self._search(fetch, _lengths(sentences), rules)
        written = partial(Translation.of_sentence, tokenizer, rules)
        parts = [*map(written, sentences, found, strict=True)]
        if self.model.spec.model.hints:
            hinting, hinted = self.hinting(rules), {}
            for place, (row, *_) in enumerate(places):
                graph = fetch(place)
                if hints := hinting.hints(graph, outlines[row].text, found[place][0]):
                    hinted[place] = with_hints(graph, hints, self.model.tokenizer)
                parts[place] = replace(parts[place], hints=hints, without_photo=parts[place].text)
            for place, again in zip(hinted, self.search([*hinted.values()], rules), strict=True):
                new = written(hinted[place], again)
                parts[place] = replace(parts[place], nbest=new.nbest, cut_short=new.cut_short)
        lines: list[list[Translation]] = [[] for _ in outlines]
        for (row, *_), part in zip(places, parts, strict=True):
            lines[row].append(part)
        joined = partial(Translation.of_line, tokenizer.languages[1], rules.nbest)
        return [*map(joined, outlines, lines, strict=True)]

    def best_lines(
        self, graphs: Graphs, rules: SearchConfig | None = None, tokenized: bool | None = None
    ) -> list[str]:
        """By default, a dataset's lines come in the form of its references."""
        if tokenized is None:
            tokenized = isinstance(graphs, Dataset) and graphs.tokenized
        found = self.translate(graphs, rules or self.model.spec.search, tokenized)
        return [translation.text for translation in found]

    @torch.inference_mode()
    def log_probs(self, graphs: Graphs, targets: Sequence[np.ndarray]) -> list[np.ndarray]:
        """For each given target, the log-probability of each token and of the end."""
        results: list[Any] = [None] * len(graphs)
        lengths = np.maximum(_lengths(_outlines(graphs)), [len(target) for target in targets])
        for rows in self._batches(lengths, _RESCORING_BEAM):
            wanted = [targets[row] for row in rows]
            batch = self._collate([graphs[row] for row in rows], wanted).to(self.device)
            with autocast(self.device, self.dtype):
                log_probs = self._network.log_probs(batch)
            gold = log_probs.gather(1, batch.gold[:, None])[:, 0].float().cpu()
            parts = gold.split([len(target) + 1 for target in wanted])
            for row, part in zip(rows, parts, strict=True):
                results[row] = part.numpy()
        return results
