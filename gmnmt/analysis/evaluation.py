"""Everything that a report measures of one model."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gmnmt import plugins
from gmnmt.analysis import contrastive_sets, gender
from gmnmt.analysis.cases import Case, Examination, first_of_each
from gmnmt.analysis.mlt import mlt_accuracy, read_mlt, words_in
from gmnmt.analysis.output import Output
from gmnmt.analysis.plan import Report
from gmnmt.analysis.probes import Probe
from gmnmt.analysis.subject import Cells, Subject, graphs_digest
from gmnmt.analysis.tally import Tally
from gmnmt.config import Config
from gmnmt.errors import InputError
from gmnmt.files import code_digest, file_digest
from gmnmt.inference.translator import Translator
from gmnmt.scoring.metrics import bleu_protocol, ter_is_quick

BLEU = "BLEU"
_TITLES = {"bleu": BLEU, "chrf": "chrF", "ter": "TER"}
_RAW_PHOTOS = "Per cent right, from raw photos; a model that cannot take one scores as without."


class Sheet(NamedTuple):
    """One model's row of one table."""

    title: str
    cells: Cells
    note: str = ""


def _cases(report: Report, config: Config, data_folder: Path) -> dict[str, list[Case]]:
    """By their table's title."""
    languages = config.data.source, config.data.target
    if (report.contrastive or report.gender) and config.model.task == "captioning":
        raise InputError("contrastive sets and gender are for translation, not for captioning")
    found = contrastive_sets.read_cases(report.contrastive, languages, frames=report.frames)
    tables: dict[str, list[Case]] = {}
    for case in first_of_each(found, report.limit):
        tables.setdefault(case.part, []).append(case)
    if report.gender:
        found = gender.read_cases(config.data, report.gender, languages, data_folder)
        tables["Gender"] = first_of_each(found, report.limit)
    return tables


def check_inputs(report: Report, config: Config, splits: Sequence[str], data_folder: Path) -> None:
    """So that a fault shows before the training, and not after it."""
    if unknown := {*report.splits, report.probes} - {*splits, None}:
        raise InputError(f"there is no held-out split {unknown.pop()}, only {', '.join(splits)}")
    for metric in filter(plugins.is_plugin, report.metrics):
        plugins.find(metric)
    if report.mlt:
        test_sets = read_mlt(report.mlt, (config.data.source, config.data.target))
        if not any(words_in(test_sets, split) for split in report.splits or splits):
            raise InputError(f"MLT covers none of these splits, only {', '.join(test_sets)}")
    _cases(report, config, data_folder)


def _with_photos(split: str, tally: Tally) -> Cells:
    """Beside the whole split, its sentences that have photos, unless all or none do."""
    rows = [row for row, photo in enumerate(tally.photos) if photo]
    some = 0 < len(rows) < len(tally.photos)
    return {split: tally, **({f"{split}, with photos": tally.select(rows)} if some else {})}


def _metric_cells(metric: str, split: str, output: Output) -> Cells:
    return _with_photos(split, output.tally(metric))


def _split_sheets(subject: Subject, report: Report, split: str) -> Iterator[Sheet]:
    dataset = subject.open(split)
    lines = subject.lines(split, dataset)
    if not any(map(any, dataset.references)):
        return
    output = Output.of(lines, dataset, subject.languages)
    bleu = output.tally("bleu")
    protocol = bleu_protocol(output.tokenized, subject.languages[1], output.references)
    yield Sheet(BLEU, _with_photos(split, bleu), f"BLEU: {protocol}.")
    quick = ter_is_quick(output.lines, output.references, output.protocol)
    for metric in dict.fromkeys(report.metrics):
        if metric != "bleu" and (metric != "ter" or quick or "metrics" in report.model_fields_set):
            inputs = vars(output), code_digest(plugins=[metric])
            measure = partial(_metric_cells, metric, split, output)
            cells = subject.remembered(f"{metric} {split}", inputs, measure)
            yield Sheet(_TITLES.get(metric, metric), cells)
    if report.mlt and (
        found := mlt_accuracy(read_mlt(report.mlt, subject.languages), split, output)
    ):
        yield Sheet(
            "MLT", {split: found}, "Per cent of ambiguous words translated as in the reference."
        )
    if len(groups := output.rows_by_length(report.lengths)) > 1:
        cells = {name: bleu.select(rows) for name, rows in groups.items()}
        yield Sheet(f"BLEU by length, {split}", cells, "By the words of the reference.")


def _case_sheets(subject: Subject, report: Report) -> Iterator[Sheet]:
    tables = _cases(report, subject.config, subject.data_folder)
    if not (cases := [case for own in tables.values() for case in own]):
        return
    inputs = cases, [*map(file_digest, sorted({case.photo for case in cases}))]
    # All at once, since DejaVu's frames share their photos.
    cells = subject.remembered(
        "cases", inputs, lambda: {**Examination(Translator(subject.engine), cases).tallies()}
    )
    for title, own in tables.items():
        parts = tuple({f"{case.part}, " for case in own})
        row = {n.removeprefix(f"{title}, "): c for n, c in cells.items() if n.startswith(parts)}
        yield Sheet(title, row, _RAW_PHOTOS)


def _probe_sheets(subject: Subject, split: str, shuffles: int) -> Iterator[Sheet]:
    dataset = subject.open(split)
    if len(set(dataset.photo_ids) - {""}) < 2:
        return

    def measure() -> Cells:
        probe = Probe(subject.engine, dataset, shuffles)
        finding = probe.report()["verdict"].partition(":")[0]
        return {**dict(sorted(probe.gains.items())), "verdict": finding}

    inputs = graphs_digest(dataset), dataset.references, shuffles
    note = "What the right photo gains over a wrong one, unless the column says otherwise."
    yield Sheet(f"Probes, {split}", subject.remembered("probes", inputs, measure), note)


def evaluate(subject: Subject, report: Report) -> list[Sheet]:
    """A sheet for each table, BLEU's first."""
    check_inputs(report, subject.config, [*subject.splits], subject.data_folder)
    parts = [
        s
        for split in report.splits or subject.splits
        for s in _split_sheets(subject, report, split)
    ]
    parts += _case_sheets(subject, report)
    if report.probes:
        parts += _probe_sheets(subject, report.probes, report.shuffles)
    sheets: dict[str, Sheet] = {}
    for part in sorted(parts, key=lambda part: part.title.startswith("BLEU by")):
        sheets.setdefault(part.title, part).cells.update(part.cells)
    return [*sheets.values()]
