"""Does a model use the photo? Incongruent decoding, awareness, gates and masking."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from gmnmt.analysis.keys import Key, count_right, derive_key, read_keys
from gmnmt.analysis.statistics import ratio_interval, sign_flip_p
from gmnmt.analysis.traces import word_gates
from gmnmt.batch import Graph
from gmnmt.config import HideConfig
from gmnmt.corpus.dataset import Dataset, other_photos, with_nodes_of, with_noise
from gmnmt.corpus.masking import Masker
from gmnmt.errors import InputError
from gmnmt.inference.engine import Engine
from gmnmt.inference.sentences import Sentence
from gmnmt.inference.viewer import Viewer
from gmnmt.progress import progress_bar
from gmnmt.scoring.cider import cider
from gmnmt.scoring.metrics import bleu
from gmnmt.text.subwords import word_of_each

USES = "uses the photo"
NO_EVIDENCE = "no evidence that it uses the photo"
_MASKS = {
    "colours": HideConfig(colours=1),
    "people": HideConfig(people=1),
    "nouns": HideConfig(nouns=2),
}
_KEY_SUFFIXES = {"colours": "color", "people": "people"}
_SIGNIFICANCE = 0.01
_GATE_WORDS, _GATE_WORD_USES = 10, 5


class Probe:
    """Everything is measured on the sentences that have visual nodes."""

    def __init__(self, engine: Engine, dataset: Dataset, shuffles: int = 5) -> None:
        self.engine, self.dataset, self.codec = engine, dataset, engine.model.codec
        self.rows = [row for row, photo in enumerate(dataset.photo_ids) if photo]
        photos = [dataset.photo_ids[row] for row in self.rows]
        if len(set(photos)) < 2 or shuffles < 1:
            raise InputError(
                "probing needs a model trained with photos, a split with at least two of them, "
                "and at least one shuffle"
            )
        self.rng = np.random.default_rng(1)
        self.shuffles = [other_photos(photos, self.rng) for _ in range(shuffles)]
        self.graphs = [dataset[row] for row in self.rows]
        self.targets = [dataset.target(row) for row in self.rows]
        self.references = [dataset.examples[row].references for row in self.rows]
        if not all(self.references):
            raise InputError("probing needs references: use a validation or test split")
        self.captioning = engine.model.spec.model.task == "captioning"

    def _with_wrong_photos(self, graphs: Sequence[Graph]) -> Iterator[list[Graph]]:
        """A shuffle at a time, since each holds a copy of the split's features."""
        for donors in self.shuffles:
            yield [with_nodes_of(graph, graphs[donors[n]].nodes) for n, graph in enumerate(graphs)]

    def _scores(self, outputs: Sequence[list[str]]) -> dict[str, float]:
        metrics = {"bleu": bleu, "cider": cider} if self.captioning else {"bleu": bleu}
        return {
            name: round(fmean(metric(lines, self.references) for lines in outputs), 2)
            for name, metric in metrics.items()
        }

    def incongruent(self) -> dict[str, dict[str, float]]:
        conditions: dict[str, Iterable[list[Graph]]] = {
            "right": [self.graphs],
            "wrong": self._with_wrong_photos(self.graphs),
            "noise": [[with_noise(graph, self.rng) for graph in self.graphs]],
        }
        if not self.captioning:
            conditions["none"] = [[Graph(graph.tokens) for graph in self.graphs]]
        return {
            name: self._scores([self.engine.best_lines(graphs) for graphs in runs])
            for name, runs in conditions.items()
        }

    def awareness(self, graphs: Sequence[Graph]) -> dict[str, float]:
        """How much likelier the reference is with the right photo than with a wrong one."""
        right, *wrong = (
            np.array([row.sum(dtype=float) for row in self.engine.log_probs(run, self.targets)])
            for run in chain([graphs], self._with_wrong_photos(graphs))
        )
        gains = (right - np.mean(wrong, 0)).round(4)
        return {"gain": round(float(gains.mean()), 4), "p": round(sign_flip_p(gains), 4)}

    def gates(self) -> dict[str, Any]:
        traced = [word_gates(self.engine, graph) for graph in self.graphs]
        if not len(traced[0]):
            return {}
        by_word: dict[str, list[float]] = defaultdict(list)
        for graph, gates in zip(self.graphs, traced, strict=True):
            subwords = self.codec.source.vocabulary.decode(graph.tokens[:-1])
            for subword, gate in zip(subwords, gates.mean(0).tolist(), strict=False):
                by_word[subword] += [] if np.isnan(gate) else [gate]
        means = {w: round(fmean(g), 3) for w, g in by_word.items() if len(g) >= _GATE_WORD_USES}
        return {
            "by_layer": [round(float(g), 3) for g in np.nanmean(np.concatenate(traced, 1), 1)],
            "by_word": dict(sorted(means.items(), key=lambda item: -item[1])[:_GATE_WORDS]),
        }

    def _masked(self) -> dict[str, list[Graph]]:
        english = self.codec.source.language == "en" and not self.captioning
        masked = {
            name: [Masker(config, self.codec.source)(graph, self.rng) for graph in self.graphs]
            for name, config in (_MASKS if english else {}).items()
        }
        detected = [n for n, row in enumerate(self.rows) if self.dataset.examples[row].detected]
        if detected and not self.dataset.config.data.control:
            viewer = Viewer(self.engine)
            with progress_bar("Detecting with words hidden", "photos", len(detected)) as bar:
                for n in detected:
                    for graphs in masked.values():
                        graphs[n] = self._detect_again(n, graphs[n], viewer)
                    bar.update()
        return masked

    def _sentence(self, n: int, masked: Graph) -> tuple[Sentence, set[int]]:
        """The whole sentence with its masked graph, and which of its words are hidden."""
        source, tokens = self.codec.source, self.graphs[n].tokens
        subwords = source.vocabulary.decode(tokens[:-1])
        word_of = word_of_each(subwords)
        hidden = {word_of[place] for place in np.flatnonzero(masked.tokens != tokens)}
        return Sentence(source.decode(tokens[:-1]), subwords, masked), hidden

    def _detect_again(self, n: int, masked: Graph, viewer: Viewer) -> Graph:
        """A box that was found by the hidden word would give that word away."""
        sentence, hidden = self._sentence(n, masked)
        if not hidden:
            return masked
        sight = viewer.look_at(self.dataset.photo_path(self.rows[n]))
        shown = ["" if place in hidden else word for place, word in enumerate(sentence.words)]
        phrases = sight.ground(shown, self.dataset.examples[self.rows[n]].phrases)
        return sentence.seen(sight, phrases).graph

    def _keys(self, mask: str, kind: str, graphs: list[Graph], folder: Path | None) -> list[Key]:
        if folder:
            path = folder / f"test2016.{self.codec.target.language}.{kind}.{_KEY_SUFFIXES[mask]}"
            keys = read_keys(path, len(self.dataset))
            return [keys[row] for row in self.rows]
        if self.codec.target.language != "de":
            return []  # The German forms would match a stray word, such as the French "orange".
        keys = []
        for n, graph in enumerate(graphs):
            sentence, hidden = self._sentence(n, graph)
            hidden_words = [sentence.words[place] for place in sorted(hidden)]
            keys.append(derive_key(hidden_words, self.references[n][0], kind == "relaxed"))
        return keys

    def masking(self, keys_folder: Path | None = None) -> dict[str, Any]:
        report: dict[str, Any] = {}
        for mask, graphs in self._masked().items():
            # Unknown subwords have the mask's id too, so only a change shows that a word is hidden.
            if all((a.tokens == b.tokens).all() for a, b in zip(graphs, self.graphs, strict=True)):
                continue
            right = self.engine.best_lines(graphs)
            wrong = [self.engine.best_lines(run) for run in self._with_wrong_photos(graphs)]
            report[mask] = {
                "right": self._scores([right]),
                "wrong": self._scores(wrong),
                "awareness": self.awareness(graphs),
            }
            for kind in ("restrict", "relaxed") if mask in _KEY_SUFFIXES else ():
                if any(keys := self._keys(mask, kind, graphs, keys_folder)):
                    report[mask][kind] = _accuracy(right, wrong, keys)
        return report

    def report(self, keys_folder: Path | None = None) -> dict[str, Any]:
        awareness, masking = self.awareness(self.graphs), self.masking(keys_folder)
        # One of several tests is enough, so each has to clear a stricter level (Bonferroni).
        level = _SIGNIFICANCE / (1 + len(masking))
        verdict = NO_EVIDENCE
        if awareness["p"] < level:
            verdict = USES
        elif any(result["awareness"]["p"] < level for result in masking.values()):
            verdict = f"{USES}, though only when words are hidden"
        detected = sum(self.dataset.examples[row].detected for row in self.rows)
        return {
            "sentences": len(self.rows),
            "of": len(self.dataset),
            "with_detected_boxes": detected,
            "protocol": "tokenised, lowercase",
            "control": self.dataset.config.data.control,
            "keys": "published" if keys_folder else "derived from the references",
            "incongruent": self.incongruent(),
            "awareness": awareness,
            "gates": {} if self.captioning else self.gates(),
            "masking": masking,
            "verdict": verdict,
        }


def _accuracy(right: list[str], wrong: list[list[str]], keys: list[Key]) -> dict[str, Any]:
    words = np.array([len(key) for key in keys])
    with_right, *with_wrong = (np.array([*map(count_right, run, keys)]) for run in (right, *wrong))
    counts = {"right": with_right, "wrong": np.mean(with_wrong, 0)}
    counts["gain"] = counts["right"] - counts["wrong"]
    shares = {name: round(float(100 * n.sum() / words.sum()), 1) for name, n in counts.items()}
    return {"words": int(words.sum()), **shares, "interval": ratio_interval(counts["gain"], words)}
