"""Does a model use the photo? Incongruent decoding, awareness, gates and masking."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from statistics import fmean
from typing import Any

import numpy as np

from gmnmt.analysis.keys import (
    KEYED_MASKS,
    KINDS,
    Key,
    KeyFiles,
    count_right,
    derive_key,
    read_keys,
)
from gmnmt.analysis.statistics import by_photo, ratio_interval, sign_flip_p
from gmnmt.analysis.tally import Tally, bleu_formula, interval
from gmnmt.analysis.traces import word_gates
from gmnmt.analysis.verdict import verdict
from gmnmt.config import HideConfig
from gmnmt.corpus.dataset import Dataset, other_photos, with_nodes_of, with_noise
from gmnmt.corpus.masking import Masker
from gmnmt.errors import InputError
from gmnmt.files import digest
from gmnmt.graph import Graph
from gmnmt.inference.engine import Engine
from gmnmt.inference.viewer import Viewer
from gmnmt.progress import progress_bar
from gmnmt.scoring.cider import cider
from gmnmt.scoring.metrics import bleu, bleu_counts, bleu_protocol
from gmnmt.scoring.protocol import Protocol
from gmnmt.text.words import Word, blanked, words_of

_MASKS = {
    "colours": HideConfig(colours=1),
    "people": HideConfig(people=1),
    "nouns": HideConfig(nouns=2),
}
_GATE_WORDS, _GATE_WORD_USES = 10, 5


class Probe:
    """Everything is measured on the sentences that have visual nodes and a reference.

    An int8 engine cannot be looked into, so its gates are read from the one `as_written` gives.
    """

    def __init__(
        self,
        engine: Engine,
        dataset: Dataset,
        shuffles: int = 5,
        keys: KeyFiles | None = None,
        as_written: Callable[[], Engine] | None = None,
    ) -> None:
        self._as_written = as_written or (lambda: engine)
        self.engine, self.dataset, self.tokenized = engine, dataset, dataset.tokenized
        self.source_language, self.language = engine.model.tokenizer.languages
        ids, references = dataset.photo_ids, dataset.references
        if not any(map(any, references)):
            raise InputError("probing needs references: use a validation or test split")
        self.rows = [row for row, photo in enumerate(ids) if photo and any(references[row])]
        self.photos = [ids[row] for row in self.rows]
        if len(set(self.photos)) < 2 or shuffles < 1:
            raise InputError(
                "probing needs a model trained with photos, a split with at least two of them, "
                "and at least one shuffle"
            )
        self.captioning = engine.model.spec.model.task == "captioning"
        if keys and self.captioning:
            raise InputError("a captioner has no source words to hide, and so takes no keys")
        self.keys = {name: read_keys(path, len(dataset)) for name, path in (keys or {}).items()}
        self.gains: dict[str, Tally] = {}  # of those measured so far, for tables over seeds
        self.rng = np.random.default_rng(1)
        self.shuffles = [other_photos(self.photos, self.rng) for _ in range(shuffles)]
        self.graphs = [dataset[row] for row in self.rows]
        self.targets = [dataset.target(row) for row in self.rows]
        self.references = [references[row] for row in self.rows]

    def _with_wrong_photos(self, graphs: Sequence[Graph]) -> Iterator[list[Graph]]:
        """A shuffle at a time, since each holds a copy of the split's features."""
        for donors in self.shuffles:
            yield [with_nodes_of(graph, graphs[donors[n]].nodes) for n, graph in enumerate(graphs)]

    def _lines(self, graphs: Sequence[Graph]) -> list[str]:
        return self.engine.best_lines(graphs, tokenized=self.tokenized)

    def _decode(self, graphs: Sequence[Graph]) -> tuple[list[str], list[list[str]]]:
        """The output with the right photos, and with each shuffle of them."""
        runs = chain([graphs], self._with_wrong_photos(graphs))
        right, *wrong = map(self._lines, runs)
        return right, wrong

    @cached_property
    def _whole(self) -> tuple[list[str], list[list[str]]]:
        return self._decode(self.graphs)

    def _scores(self, outputs: Sequence[list[str]]) -> dict[str, float]:
        metrics = {"bleu": partial(bleu, tokenized=self.tokenized, language=self.language)}
        if self.captioning:
            metrics["cider"] = partial(cider, language=self.language)
        return {
            name: round(fmean(metric(lines, self.references) for lines in outputs), 2)
            for name, metric in metrics.items()
        }

    def _keep_gain(self, name: str, counts: list[np.ndarray], formula: str) -> Tally:
        """`counts` has the output with the right photo first."""
        about = digest(self.references, len(counts))
        self.gains[name] = Tally(np.stack(counts, 1), self.photos, formula, about)
        return self.gains[name]

    def _bleu_gain(self, where: str, right: list[str], wrong: list[list[str]]) -> dict[str, Any]:
        protocol = Protocol.choose(self.tokenized, self.language, self.references)
        counts = [bleu_counts(lines, self.references, protocol) for lines in (right, *wrong)]
        gain = self._keep_gain(f"BLEU{where}", counts, bleu_formula(protocol))
        ends = interval([gain]) or ()
        return {"gain": round(gain.score, 2), "interval": [round(end, 2) for end in ends]}

    def incongruent(self) -> dict[str, dict[str, float]]:
        right, wrong = self._whole
        others = {"noise": [with_noise(graph, self.rng) for graph in self.graphs]}
        if not self.captioning:
            others["none"] = [graph.without_photo() for graph in self.graphs]
        outputs = {"right": [right], "wrong": wrong}
        outputs |= {name: [self._lines(graphs)] for name, graphs in others.items()}
        if "none" in outputs:
            self._bleu_gain(" over no photo", right, outputs["none"])
        return {name: self._scores(runs) for name, runs in outputs.items()}

    def awareness(self, graphs: Sequence[Graph]) -> dict[str, float]:
        """How much likelier the reference is with the right photo than with a wrong one."""
        right, *wrong = (
            np.array([row.sum(dtype=float) for row in self.engine.log_probs(run, self.targets)])
            for run in chain([graphs], self._with_wrong_photos(graphs))
        )
        gains = (right - np.mean(wrong, 0)).round(4)
        p = sign_flip_p(by_photo(gains, self.photos))
        return {"gain": round(float(gains.mean()), 4), "p": round(p, 4)}

    def gates(self) -> dict[str, Any]:
        if self.captioning or self.engine.model.spec.model.hints:
            return {}
        traced = [*map(partial(word_gates, self._as_written()), self.graphs)]
        if not len(traced[0]):
            return {}
        by_word: dict[str, list[float]] = defaultdict(list)
        for graph, gates in zip(self.graphs, traced, strict=True):
            for word in words_of(graph.text):
                gate = gates[:, graph.covering(word.start, word.stop)].mean()
                by_word[word.text] += [] if np.isnan(gate) else [float(gate)]
        means = {w: round(fmean(g), 3) for w, g in by_word.items() if len(g) >= _GATE_WORD_USES}
        return {
            "by_layer": [round(float(g), 3) for g in np.nanmean(np.concatenate(traced, 1), 1)],
            "by_word": dict(sorted(means.items(), key=lambda item: -item[1])[:_GATE_WORDS]),
        }

    def _masked(self) -> dict[str, tuple[list[Graph], list[list[Word]]]]:
        """For each mask that hides anything, the masked graphs and their hidden words."""
        masked, mask_id = {}, self.engine.model.tokenizer.specials.hidden
        for name, config in _MASKS.items() if self.source_language == "en" else ():
            masker = Masker(config, mask_id)
            if any(hidden := [masker.choose(graph, self.rng) for graph in self.graphs]):
                masked[name] = [*map(masker.hide, self.graphs, hidden, strict=True)], hidden
        detected = [n for n, row in enumerate(self.rows) if self.dataset.rows[row].detected]
        if detected and not self.dataset.config.data.control:
            viewer = Viewer(self.engine)
            with progress_bar("Detecting with words hidden", "photos", len(detected)) as bar:
                for n in detected:
                    for graphs, hidden in masked.values():
                        graphs[n] = self._detect_again(n, graphs[n], hidden[n], viewer)
                    bar.update()
        return masked

    def _detect_again(self, n: int, graph: Graph, hidden: list[Word], viewer: Viewer) -> Graph:
        """A box that was found by the hidden word would give that word away."""
        if not hidden:
            return graph
        sight = viewer.look_at(self.dataset.photo_path(self.rows[n]))
        shown = blanked(graph.text, [(word.start, word.stop) for word in hidden])
        graph = graph.joined_to(sight.ground(shown, graph.phrases))
        return replace(graph, nodes=sight.nodes(graph.boxes))

    def _keys(self, mask: str, kind: str, hidden: list[list[Word]]) -> list[Key]:
        if self.keys:
            return [self.keys[mask, kind][row] for row in self.rows]
        if self.language != "de":
            return []  # The German forms would match a stray word, such as the French "orange".
        return [
            derive_key([word.text for word in words], references[0], kind == "relaxed")
            for words, references in zip(hidden, self.references, strict=True)
        ]

    def _accuracy(self, name: str, outputs: list[list[str]], keys: list[Key]) -> dict[str, Any]:
        counts = [
            np.array([[*map(count_right, run, keys, strict=True)], [*map(len, keys)]]).T
            for run in outputs
        ]
        sums = by_photo(self._keep_gain(name, counts, "share").counts, self.photos)
        right, wrong, words = sums[:, 0, 0], sums[:, 1:, 0].mean(1), sums[:, 0, 1]
        found = {"right": right, "wrong": wrong, "gain": right - wrong}
        shares = {key: round(float(100 * n.sum() / words.sum()), 1) for key, n in found.items()}
        return {
            "words": int(words.sum()),
            **shares,
            "interval": ratio_interval(right - wrong, words),
        }

    def masking(self) -> dict[str, Any]:
        report: dict[str, Any] = {}
        for mask, (graphs, hidden) in self._masked().items():
            right, wrong = self._decode(graphs)
            report[mask] = {
                "right": self._scores([right]),
                "wrong": self._scores(wrong),
                "bleu_gain": self._bleu_gain(f", {mask} hidden", right, wrong),
                "awareness": self.awareness(graphs),
            }
            for kind in KINDS if mask in KEYED_MASKS else ():
                if any(keys := self._keys(mask, kind, hidden)):
                    report[mask][kind] = self._accuracy(
                        f"{mask}, {kind} accuracy", [right, *wrong], keys
                    )
        return report

    def report(self) -> dict[str, Any]:
        masking = self.masking()
        report = {
            "sentences": len(self.rows),
            "of": len(self.dataset),
            "with_detected_boxes": sum(self.dataset.rows[row].detected for row in self.rows),
            "protocol": bleu_protocol(self.tokenized, self.language, self.references),
            "control": self.dataset.config.data.control,
            "keys": "published" if self.keys else "derived from the references",
            "incongruent": self.incongruent(),
            "bleu_gain": self._bleu_gain("", *self._whole),
            "awareness": self.awareness(self.graphs),
            "gates": self.gates(),
            "masking": masking,
        }
        return {**report, "verdict": verdict(report)}
