"""Does a model use the photo? Incongruent decoding, awareness, gates and masking."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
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
from gmnmt.analysis.statistics import by_photo, difference, ratio_interval, sign_flip_p
from gmnmt.analysis.traces import word_gates
from gmnmt.analysis.verdict import verdict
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
from gmnmt.scoring.metrics import bleu, bleu_counts, bleu_of, bleu_protocol
from gmnmt.scoring.protocol import Protocol
from gmnmt.text.subwords import word_of_each

_MASKS = {
    "colours": HideConfig(colours=1),
    "people": HideConfig(people=1),
    "nouns": HideConfig(nouns=2),
}
_GATE_WORDS, _GATE_WORD_USES = 10, 5


class Probe:
    """Everything is measured on the sentences that have visual nodes and a reference."""

    def __init__(
        self, engine: Engine, dataset: Dataset, shuffles: int = 5, keys: KeyFiles | None = None
    ) -> None:
        self.engine, self.dataset, self.codec = engine, dataset, engine.model.codec
        self.tokenized, self.language = True, self.codec.target.language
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
        self.rng = np.random.default_rng(1)
        self.shuffles = [other_photos(self.photos, self.rng) for _ in range(shuffles)]
        self.graphs = [dataset[row] for row in self.rows]
        self.targets = [dataset.target(row) for row in self.rows]
        self.references = [references[row] for row in self.rows]

    def _with_wrong_photos(self, graphs: Sequence[Graph]) -> Iterator[list[Graph]]:
        """A shuffle at a time, since each holds a copy of the split's features."""
        for donors in self.shuffles:
            yield [with_nodes_of(graph, graphs[donors[n]].nodes) for n, graph in enumerate(graphs)]

    def _decode(self, graphs: Sequence[Graph]) -> tuple[list[str], list[list[str]]]:
        """The output with the right photos, and with each shuffle of them."""
        runs = chain([graphs], self._with_wrong_photos(graphs))
        right, *wrong = map(self.engine.best_lines, runs)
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

    def _bleu_gain(self, right: list[str], wrong: list[list[str]]) -> dict[str, Any]:
        protocol = Protocol.choose(self.tokenized, self.language, self.references)
        counts = [bleu_counts(lines, self.references, protocol) for lines in (right, *wrong)]
        # [photos, 1, outputs, 10]: there is one model, whose score is the mean over its shuffles.
        own, others = np.split(by_photo(np.stack(counts, 1), self.photos)[:, None], [1], 2)
        gain = difference(
            np.broadcast_to(own, others.shape), others, lambda n: bleu_of(n, protocol).mean(-1)
        )
        return {"gain": round(gain.value, 2), "interval": [round(gain.low, 2), round(gain.high, 2)]}

    def incongruent(self) -> dict[str, dict[str, float]]:
        right, wrong = self._whole
        others = {"noise": [with_noise(graph, self.rng) for graph in self.graphs]}
        if not self.captioning:
            others["none"] = [Graph(graph.tokens) for graph in self.graphs]
        outputs = {"right": [right], "wrong": wrong}
        outputs |= {name: [self.engine.best_lines(graphs)] for name, graphs in others.items()}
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

    def _keys(self, mask: str, kind: str, graphs: list[Graph]) -> list[Key]:
        if self.keys:
            return [self.keys[mask, kind][row] for row in self.rows]
        if self.language != "de":
            return []  # The German forms would match a stray word, such as the French "orange".
        keys = []
        for n, graph in enumerate(graphs):
            sentence, hidden = self._sentence(n, graph)
            hidden_words = [sentence.words[place] for place in sorted(hidden)]
            keys.append(derive_key(hidden_words, self.references[n][0], kind == "relaxed"))
        return keys

    def masking(self) -> dict[str, Any]:
        report: dict[str, Any] = {}
        for mask, graphs in self._masked().items():
            # Unknown subwords have the mask's id too, so only a change shows that a word is hidden.
            if all((a.tokens == b.tokens).all() for a, b in zip(graphs, self.graphs, strict=True)):
                continue
            right, wrong = self._decode(graphs)
            report[mask] = {
                "right": self._scores([right]),
                "wrong": self._scores(wrong),
                "bleu_gain": self._bleu_gain(right, wrong),
                "awareness": self.awareness(graphs),
            }
            for kind in KINDS if mask in KEYED_MASKS else ():
                if any(keys := self._keys(mask, kind, graphs)):
                    report[mask][kind] = _accuracy(right, wrong, keys, self.photos)
        return report

    def report(self) -> dict[str, Any]:
        masking = self.masking()
        report = {
            "sentences": len(self.rows),
            "of": len(self.dataset),
            "with_detected_boxes": sum(self.dataset.examples[row].detected for row in self.rows),
            "protocol": bleu_protocol(self.tokenized, self.language, self.references),
            "control": self.dataset.config.data.control,
            "keys": "published" if self.keys else "derived from the references",
            "incongruent": self.incongruent(),
            "bleu_gain": self._bleu_gain(*self._whole),
            "awareness": self.awareness(self.graphs),
            "gates": {} if self.captioning else self.gates(),
            "masking": masking,
        }
        return {**report, "verdict": verdict(report)}


def _accuracy(
    right: list[str], wrong: list[list[str]], keys: list[Key], photos: list[str]
) -> dict[str, Any]:
    words = by_photo(np.array([len(key) for key in keys]), photos)
    with_right, *with_wrong = (
        by_photo(np.array([*map(count_right, run, keys)]), photos) for run in (right, *wrong)
    )
    counts = {"right": with_right, "wrong": np.mean(with_wrong, 0)}
    counts["gain"] = counts["right"] - counts["wrong"]
    shares = {name: round(float(100 * n.sum() / words.sum()), 1) for name, n in counts.items()}
    return {"words": int(words.sum()), **shares, "interval": ratio_interval(counts["gain"], words)}
