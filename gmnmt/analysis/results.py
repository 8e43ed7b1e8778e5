"""Evaluated models become tables: means over seeds, and differences from the baseline."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any, NamedTuple

from gmnmt.analysis.evaluation import BLEU, Sheet
from gmnmt.analysis.rendering import Score, Table
from gmnmt.analysis.subject import Cells
from gmnmt.analysis.tally import Tally, compare, interval
from gmnmt.constants import VERSION
from gmnmt.errors import InputError
from gmnmt.runs.record import Record


class Results(NamedTuple):
    """Of one model. Outside its run's folder it has no record and no history."""

    sheets: Sequence[Sheet]
    parameters: int
    record: Record | None = None
    history: Sequence[dict[str, Any]] = ()


type Variants = dict[str, list[Results]]  # the first is the baseline


def score_cell(ours: Sequence[Tally], baseline: Sequence[Tally] = ()) -> Score:
    """Each side has a tally for each of its seeds."""
    scores = [tally.score for tally in ours]
    deviation = stdev(scores) if len(scores) > 1 else None
    low, high = interval(ours) or (None, None)
    gap = compare(ours, baseline) if baseline and ours is not baseline else None
    return Score(fmean(scores), deviation, *gap or ())._replace(mean_low=low, mean_high=high)


def _column(cells: dict[str, list[Any]]) -> list[object]:
    """From each variant's tallies, or its words, for each seed."""
    given = [cell for seeds in cells.values() for cell in seeds]
    if isinstance(given[0], str):
        return ["; ".join(dict.fromkeys(seeds)) for seeds in cells.values()]
    if mixed := [name for name, seeds in cells.items() if len({t.about for t in seeds}) > 1]:
        raise InputError(f"the models of {mixed[0]} were given different sentences or photos")
    baseline = next(iter(cells.values()))
    scores = [score_cell(seeds, baseline) if seeds else None for seeds in cells.values()]
    shown = [score.shown_mean for score in scores if score]
    if len(set(shown)) < 2 or len({tally.about for tally in given}) > 1:
        return [*scores]
    best = (min if given[0].lower_is_better else max)(shown, key=float)
    return [score and score._replace(best=score.shown_mean == best) for score in scores]


def _sizes(cells: Cells) -> str:
    sizes = {name: f"{len(c.counts):,}" for name, c in cells.items() if isinstance(c, Tally)}
    if len(same := set(sizes.values())) == 1:
        return f"Sentences in each column: {same.pop()}."
    return f"Sentences in {'; '.join(f'{name}: {size}' for name, size in sizes.items())}."


def _table(title: str, variants: Variants) -> Table:
    sheets = {
        variant: [sheet for run in runs for sheet in run.sheets if sheet.title == title]
        for variant, runs in variants.items()
    }
    every = [sheet for own in sheets.values() for sheet in own]
    firsts = {name: cell for sheet in every for name, cell in sheet.cells.items()}
    columns = [
        _column({v: [s.cells[name] for s in own if name in s.cells] for v, own in sheets.items()})
        for name in firsts
    ]
    notes = [*dict.fromkeys(sheet.note for sheet in every), _sizes(firsts)]
    rows = [[*row] for row in zip(variants, *columns, strict=True)]
    return Table(["model", *firsts], rows, " ".join(filter(None, notes)), title)


def _training(runs: Sequence[Results]) -> list[object]:
    first = runs[0]
    if not (first.record and all(run.history for run in runs)):
        return [first.parameters, None, None]
    training = first.record.data["coverage"]["train"]
    share = training["with_photo"] / training["sentences"] if first.record.data["features"] else 0
    minutes = round(fmean(run.history[-1]["minutes"] for run in runs), 1)
    return [first.parameters, minutes, f"{share:.0%}"]


def _how_to_read(variants: Variants) -> str:
    records = {name: [r.record for r in runs if r.record] for name, runs in variants.items()}
    every = [record for own in records.values() for record in own]
    seeds = ", ".join(map(str, sorted({record.config.seed for record in every})))
    single = [name for name, runs in variants.items() if len(runs) == 1]
    if len(single) == len(variants):
        cells, covers = "One model a row", "sentences only, so another seed may fall outside it"
    else:
        cells = f"Mean and deviation over seeds {seeds}".strip()
        covers = "seeds and sentences" + f" (not the seed of {', '.join(single)})" * bool(single)
    text = f"{cells}. In square brackets, a score's 95% interval, which covers {covers}."
    if len(variants) > 1:
        text += (
            f" In round ones, the difference from {next(iter(variants))} and such an interval. "
            "The best is in bold."
        )
    if every:
        text += " Minutes on {hardware}, {precision}.".format(**every[0].notes)
    earlier = [
        name
        for name, own in records.items()
        if any(record.notes["versions"]["gmnmt"] != VERSION for record in own)
    ]
    return text + f" Trained with another version of gmnmt: {', '.join(earlier)}." * bool(earlier)


def results_tables(variants: Variants) -> list[Table]:
    """BLEU's comes first, and says how to read them all."""
    titles = (sheet.title for runs in variants.values() for run in runs for sheet in run.sheets)
    bleu, *others = (_table(title, variants) for title in dict.fromkeys([BLEU, *titles]))
    rows = [
        [*row, *_training(runs)] for row, runs in zip(bleu.rows, variants.values(), strict=True)
    ]
    header = [*bleu.header, "parameters", "minutes", "training photos"]
    return [Table(header, rows, f"{bleu.note} {_how_to_read(variants)}", BLEU), *others]
