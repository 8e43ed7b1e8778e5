"""Finished runs become a table: means over seeds, and significance against the baseline."""

import json
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

from gmnmt.analysis.outputs import output_files
from gmnmt.analysis.tables import Score, Table
from gmnmt.checkpoint import WEIGHTS, read_tensors
from gmnmt.corpus.record import Record
from gmnmt.files import read_lines
from gmnmt.scoring.metrics import References, bleu
from gmnmt.scoring.significance import RESAMPLES, paired_bootstrap
from gmnmt.training.run_folder import METRICS


class Output(NamedTuple):
    lines: list[str]
    references: References


@dataclass(frozen=True)
class RunResults:
    record: Record
    history: list[dict[str, Any]]
    parameters: int
    outputs: dict[str, Output]  # by split, and by split's sentences that have photos


def read_results(run: Path) -> RunResults:
    record, outputs = Record.read(run), {}
    prepared = record.prepared()
    for split, path in output_files(run).items():
        examples, lines = prepared.examples(split), read_lines(path)
        outputs[split] = Output(lines, [example.references for example in examples])
        rows = [row for row, example in enumerate(examples) if example.photo]
        if 0 < len(rows) < len(lines):
            references = [examples[row].references for row in rows]
            outputs[f"{split}, with photos"] = Output([lines[row] for row in rows], references)
    history = [json.loads(line) for line in read_lines(run / METRICS)]
    parameters = sum(weight.numel() for weight in read_tensors(run / WEIGHTS)[0].values())
    return RunResults(record, history, parameters, outputs)


def _p_value(ours: list[Output], baseline: list[Output]) -> float | None:
    """The largest over seeds, or 1 if they disagree in sign: one lucky seed proves nothing."""
    if ours is baseline or not baseline or ours[0].references != baseline[0].references:
        return None
    tests = [
        paired_bootstrap([theirs.lines, own.lines], own.references, tokenized=True)[0]
        for own, theirs in zip(ours, baseline, strict=True)
    ]
    agree = len({own["bleu"] > theirs["bleu"] for theirs, own in tests}) == 1
    return max(own["p"] for _, own in tests) if agree else 1.0


def _score(ours: list[Output], baseline: list[Output]) -> Score | None:
    if not ours:
        return None
    scores = [bleu(*output) for output in ours]
    return Score(
        fmean(scores), stdev(scores) if len(scores) > 1 else None, _p_value(ours, baseline)
    )


def results_table(results: dict[str, list[RunResults]]) -> Table:
    sets = list(dict.fromkeys(name for runs in results.values() for name in runs[0].outputs))
    outputs = {
        variant: {name: [r.outputs[name] for r in runs if name in r.outputs] for name in sets}
        for variant, runs in results.items()
    }
    baseline, first = next(iter(results)), next(iter(results.values()))
    rows = []
    for variant, runs in results.items():
        data = runs[0].record.data
        training = data["coverage"]["train"]
        share = training["with_photo"] / training["sentences"] if data["features"] else 0
        rows.append(
            [
                variant,
                *(_score(outputs[variant][name], outputs[baseline][name]) for name in sets),
                runs[0].parameters,
                round(fmean(run.history[-1]["minutes"] for run in runs), 1),
                f"{share:.0%}",
            ]
        )
    sizes = "; ".join(f"{name}: {len(out.lines):,}" for name, out in first[0].outputs.items())
    seeds = ", ".join(str(run.record.config.seed) for run in first)
    machine = first[0].record.notes
    note = (
        f"BLEU on tokenised lowercase text: mean and deviation over seeds {seeds}. "
        f"p is the largest of the seeds' paired bootstraps ({RESAMPLES:,} resamples) against "
        f"{baseline}, or 1 if the seeds disagree on which is better. Sentences in {sizes}. "
        f"Minutes on {machine['hardware']}, {machine['precision']}."
    )
    return Table(["model", *sets, "parameters", "minutes", "training photos"], rows, note)
