"""A model card: what an exported model is, what it learnt from, and what it scored."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from gmnmt.analysis.evaluation import Sheet
from gmnmt.analysis.rendering import Score, Table, as_markdown, markdown_text
from gmnmt.analysis.results import score_cell
from gmnmt.config.data import DataConfig
from gmnmt.files import expecting_whole, read_text, read_versioned, write_json, write_lines
from gmnmt.runs.folder import RunFolder
from gmnmt.runs.model import export_model, read_spec
from gmnmt.runs.record import Record

_CARD, _SCORES, _FORMAT = "README.md", "scores.json", 1


def write_scores(run: RunFolder, sheets: Sequence[Sheet]) -> None:
    scores = [
        {"measure": sheet.title, "on": name, "note": sheet.note, "sentences": len(cell.counts)}
        | {"score": score.mean, "interval": [score.mean_low, score.mean_high]}
        for sheet in sheets
        for name, cell in sheet.cells.items()
        if not isinstance(cell, str) and (score := score_cell([cell]))
    ]
    content = {"format": _FORMAT, "model": run.model_digest(), "scores": scores}
    write_json(run.path / _SCORES, content)


def _scores(run: RunFolder) -> Table:
    """An experiment's, if they are of these weights; or else the best validation's."""
    if (path := run.path / _SCORES).exists():
        kept = read_versioned(path, "a run's folder", _FORMAT)
        with expecting_whole(path):
            if kept["model"] == run.model_digest():
                rows = [
                    [
                        s["measure"],
                        s["on"],
                        s["sentences"],
                        Score.within(s["score"], *s["interval"]),
                    ]
                    for s in kept["scores"]
                ]
                notes = dict.fromkeys(filter(None, (s["note"] for s in kept["scores"])))
                note = " ".join([*notes, "In brackets, the 95% interval over sentences."])
                return Table(["measure", "on", "sentences", "score"], rows, note, "Scores")
    history, data = run.metrics(), run.record().data
    metric, name = ("cider", "CIDEr-D") if "cider" in history[0] else ("bleu", "BLEU")
    row = [name, "val", data["coverage"]["val"]["sentences"], max(row[metric] for row in history)]
    form = "tokenised lowercase" if data.get("tokenized", True) else "ordinary"
    note = f"On {form} text. This split chose the checkpoint, so other text may score lower."
    return Table(["measure", "on", "sentences", "score"], [row], note, "Scores")


def _corpus(data: DataConfig) -> str:
    """By file names alone: a card is published, and the trainer's folders are their own affair."""
    files = [f.path or f.source for f in (*filter(None, [data.files.get("train")]), *data.extra)]
    names = [path.name for path in (*files, *data.captions, data.imported) if path]
    multi30k = "Multi30k (Elliott et al. 2016), which is for non-commercial research and education"
    return "; ".join(filter(None, [multi30k * data.is_multi30k, data.reader, *names]))


def _training(record: Record, run: RunFolder) -> Table:
    config, last = record.config, run.metrics()[-1]
    counted = ("sentences", "with_photo", "with_boxes", "with_detected_boxes")
    rows = [
        [split, *(counts[key] for key in counted)]
        for split, counts in record.data["coverage"].items()
    ]
    note = (
        f"Text: {_corpus(config.data)}. "
        + "It went on from another model, whose data is not listed. "
        * bool(config.train.start_from)
        + f"A control, given {config.data.control} in place of photos. " * bool(config.data.control)
        + f"Seed {config.seed}; {last['step']:,} updates in {last['minutes']:.1f} minutes on "
        f"{record.notes['hardware']}, with gmnmt {record.notes['versions']['gmnmt']}."
    )
    return Table(
        ["split", "sentences", "with a photo", "with boxes", "from the detector"],
        rows,
        note,
        "Data",
    )


def _sections(folders: Sequence[Path], half: bool) -> Iterator[str]:
    spec, runs = read_spec(folders[0]), [run for run in map(RunFolder, folders) if run.has_record]
    task = "image-to-text" if spec.model.task == "captioning" else "translation"
    about: dict[str, object] = {"library_name": "gmnmt", "pipeline_tag": task}
    facts = [["encoder", spec.model.encoder if spec.feature_size else "text"]]
    if runs:
        data = runs[0].record().config.data
        targets = [data.target, *spec.other_targets]
        about["language"] = [data.source] * (task == "translation") + targets
        facts.append(
            ["writes", ", ".join(targets) + f", from {data.source}" * (task == "translation")]
        )
    if base := spec.model.pretrained:
        facts.append(["base", Path(base).name if Path(base).is_absolute() else base])
    if spec.feature_size:
        facts.append(["photo features", Path(spec.features_from.get("extractor", "imported")).name])
    facts.append(["weights", "float16" if half else "float32"])
    yield f"---\n{yaml.safe_dump(about, allow_unicode=True)}---"
    yield "# A gmnmt model"
    yield f"    gmnmt {'translate' if task == 'translation' else 'caption'} --model THIS_FOLDER"
    yield as_markdown(Table(["", ""], facts))
    if len(folders) > 1:
        yield f"The mean of {len(folders)} models' weights. The scores are theirs, not the mean's."
    elif half:
        yield "The scores are from before the weights were rounded to float16."
    if len(runs) < len(folders):
        yield "A model that had left its run's folder has no record of its data or scores."
    for run in runs:
        if len(folders) > 1:
            yield f"# {markdown_text('/'.join(run.path.parts[-2:]))}"
        yield from map(as_markdown, (_training(run.record(), run), _scores(run)))


def _card(folders: Sequence[Path], half: bool) -> str:
    """A model that has been exported before keeps the card that it has."""
    first, *others = folders
    if not (others or RunFolder(first).has_record) and (first / _CARD).is_file():
        return read_text(first / _CARD)
    with expecting_whole(first):
        return "\n\n".join(_sections(folders, half))


def export_with_card(folders: Sequence[Path], output: Path, half: bool) -> None:
    card = _card(folders, half)  # First, so that a damaged record leaves no folder behind.
    export_model(folders, output, half)
    write_lines(output / _CARD, [card])
