"""Finished runs become a table: means over seeds, and differences from the baseline."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np
from torch import nn

from gmnmt.analysis.rendering import Score, Table
from gmnmt.analysis.statistics import Difference, by_photo, difference
from gmnmt.constants import VERSION
from gmnmt.corpus.prepared import Prepared
from gmnmt.files import read_lines
from gmnmt.models.network import Network
from gmnmt.runs.folder import RunFolder
from gmnmt.runs.model import Model
from gmnmt.runs.record import Record
from gmnmt.scoring.metrics import bleu_counts, bleu_of, bleu_protocol
from gmnmt.scoring.protocol import Protocol, References


@dataclass(frozen=True)
class Output:
    """A run's translations of sentences that have references."""

    lines: list[str]
    references: References
    photos: list[str]  # blank where there is none
    tokenized: bool
    language: str

    @cached_property
    def protocol(self) -> Protocol:
        return Protocol.choose(self.tokenized, self.language, self.references)

    @cached_property
    def counts(self) -> np.ndarray:
        return bleu_counts(self.lines, self.references, self.protocol)


@dataclass(frozen=True)
class RunResults:
    record: Record
    history: list[dict[str, Any]]
    parameters: int
    outputs: dict[str, Output]  # by split, and by split's sentences that have photos


def _parameters(network: Network) -> int:
    """Those that were trained: no frozen base, and no statistics kept in buffers."""
    return sum(w.numel() for w in network.stored().values() if isinstance(w, nn.Parameter))


def read_results(run: RunFolder, plugins: Collection[str] = ()) -> RunResults:
    record, outputs = run.record(), {}
    prepared = Prepared.open(Path(record.data["prepared"]))
    tokenized, language = prepared.tokenized, record.config.data.target
    for split in prepared.held_out:
        pairs = zip(read_lines(run.output(split)), prepared.rows(split), strict=True)
        scored = [(line, e.references, e.photo) for line, e in pairs if any(e.references)]
        seen = [(line, own, photo) for line, own, photo in scored if photo]
        parts = {split: scored, f"{split}, with photos": seen if seen != scored else []}
        for name, rows in parts.items():
            if rows:
                lines, references, photos = map(list, zip(*rows, strict=True))
                outputs[name] = Output(lines, references, photos, tokenized, language)
    parameters = _parameters(Model.load(run.path, trusted=plugins).network)
    return RunResults(record, run.metrics(), parameters, outputs)


def _difference(ours: list[Output], baseline: list[Output]) -> Difference | None:
    if ours is baseline or not baseline or ours[0].references != baseline[0].references:
        return None
    # One of the two may have been given no photos.
    photos = [a or b for a, b in zip(ours[0].photos, baseline[0].photos, strict=True)]
    own, theirs = (
        by_photo(np.stack([output.counts for output in seeds], 1), photos)
        for seeds in (ours, baseline)
    )
    if len(own) < 2:
        return None
    return difference(own, theirs, partial(bleu_of, protocol=ours[0].protocol))


def bleu_cell(ours: list[Output], baseline: list[Output]) -> Score | None:
    """Each list has an output for each seed."""
    if not ours:
        return None
    scores = [float(bleu_of(output.counts.sum(0), output.protocol)) for output in ours]
    deviation = stdev(scores) if len(scores) > 1 else None
    return Score(fmean(scores), deviation, *_difference(ours, baseline) or ())


def _note(results: dict[str, list[RunResults]]) -> str:
    baseline, runs = next(iter(results.items()))
    outputs = [output for own in results.values() for output in own[0].outputs.values()]
    protocols = dict.fromkeys(bleu_protocol(o.tokenized, o.language, o.references) for o in outputs)
    seeds = ", ".join(str(run.record.config.seed) for run in runs)
    cells, covers = f"Mean and deviation over seeds {seeds}", "seeds and sentences"
    if len(runs) == 1:
        cells, covers = f"Seed {seeds}", "sentences only, so another seed may fall outside it"
    sizes = "; ".join(f"{name}: {len(out.lines):,}" for name, out in runs[0].outputs.items())
    machine = runs[0].record.notes
    earlier = [
        variant
        for variant, own in results.items()
        if any(run.record.notes["versions"]["gmnmt"] != VERSION for run in own)
    ]
    return (
        f"BLEU: {'; '.join(protocols)}. {cells}. In brackets, the difference from {baseline} and "
        f"its 95% interval, which covers {covers}. Sentences in {sizes}. "
        f"Minutes on {machine['hardware']}, {machine['precision']}."
    ) + f" Trained with another version of gmnmt: {', '.join(earlier)}." * bool(earlier)


def results_table(results: dict[str, list[RunResults]]) -> Table:
    """The first variant is the baseline."""
    sets = list(dict.fromkeys(name for runs in results.values() for name in runs[0].outputs))
    outputs = {
        variant: {name: [r.outputs[name] for r in runs if name in r.outputs] for name in sets}
        for variant, runs in results.items()
    }
    baseline, rows = next(iter(outputs.values())), []
    for variant, runs in results.items():
        data = runs[0].record.data
        training = data["coverage"]["train"]
        share = training["with_photo"] / training["sentences"] if data["features"] else 0
        rows.append(
            [
                variant,
                *(bleu_cell(outputs[variant][name], baseline[name]) for name in sets),
                runs[0].parameters,
                round(fmean(run.history[-1]["minutes"] for run in runs), 1),
                f"{share:.0%}",
            ]
        )
    return Table(["model", *sets, "parameters", "minutes", "training photos"], rows, _note(results))
