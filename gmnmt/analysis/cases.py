"""Sentences that only their photo can decide, put to a translator with the photo and without."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gmnmt.analysis.tally import Tally, compare, interval
from gmnmt.files import digest
from gmnmt.inference.translator import Translator
from gmnmt.progress import progress_bar

WITH_PHOTO, WITHOUT = "with the photo", "without"


class Case(NamedTuple):
    part: str  # the cases of one part are counted together
    source: str
    photo: Path
    rivals: tuple[str, ...] = ()  # translations to rank, the right one first
    judge: Callable[[str], bool | None] | None = None  # None: neither right nor the rival


class Answer(NamedTuple):
    ranked: bool | None  # whether the right translation is the likeliest
    translation: str | None


def first_of_each(cases: Sequence[Case], limit: int | None) -> list[Case]:
    seen: Counter[str] = Counter()
    kept = []
    for case in cases:
        seen[case.part] += 1
        if limit is None or seen[case.part] <= limit:
            kept.append(case)
    return kept


def _takes_photos(translator: Translator) -> bool:
    """Not a text model, a control, or one that was trained on imported features."""
    made_by = translator.engine.model.spec.features_from
    return "extractor" in made_by and "control" not in made_by


def _ask(translator: Translator, cases: Sequence[Case], photo: Path | None) -> dict[Case, Answer]:
    """What several cases share is asked once."""
    sources = [*dict.fromkeys(case.source for case in cases if case.judge)]
    written = dict(zip(sources, translator.translate(sources, [photo] * len(sources)), strict=True))
    pairs = [*dict.fromkeys((case.source, rival) for case in cases for rival in case.rivals)]
    sources, rivals = [source for source, _ in pairs], [rival for _, rival in pairs]
    scores = dict(zip(pairs, translator.score(sources, rivals, [photo] * len(pairs)), strict=True))

    def ranked(case: Case) -> bool:
        right, *wrong = (scores[case.source, rival] for rival in case.rivals)
        return right > max(wrong)

    return {c: Answer(ranked(c) if c.rivals else None, written.get(c.source)) for c in cases}


def _ask_with_photos(translator: Translator, cases: Sequence[Case]) -> dict[Case, Answer]:
    """A photo at a time: a translator remembers its last, and so encodes each once."""
    by_photo: dict[Path, list[Case]] = defaultdict(list)
    answers: dict[Case, Answer] = {}
    for case in cases:
        by_photo[case.photo].append(case)
    with progress_bar("Translating with photos", "photos", len(by_photo)) as bar:
        for photo, own in by_photo.items():
            answers |= _ask(translator, own, photo)
            bar.update()
    return answers


def _tally(marks: dict[Case, bool | None]) -> Tally:
    photos, asked = (
        [case.photo.name for case in marks],
        [(c.source, c.rivals, c.judge) for c in marks],
    )
    return Tally.of_values([*map(bool, marks.values())], photos, "share", digest(photos, asked))


def _figure(value: float, *ends: float) -> dict[str, Any]:
    return {"value": round(value, 1), "interval": [round(end, 1) for end in ends]}


class Examination:
    def __init__(self, translator: Translator, cases: Sequence[Case]) -> None:
        self.cases, self.answers = cases, {}
        if _takes_photos(translator):
            self.answers[WITH_PHOTO] = _ask_with_photos(translator, cases)
        self.answers[WITHOUT] = _ask(translator, cases, None)

    def _marks(self) -> dict[str, dict[str, dict[Case, bool | None]]]:
        """Whether each case came out right, by what was measured and by condition."""
        marks: dict[str, Any] = defaultdict(lambda: defaultdict(dict))
        for case in self.cases:
            for condition, answers in self.answers.items():
                ranked, translation = answers[case]
                if case.rivals:
                    marks[f"{case.part}, ranked first"][condition][case] = ranked
                if case.judge:
                    marks[f"{case.part}, written"][condition][case] = case.judge(str(translation))
        return marks

    def tallies(self) -> dict[str, Tally]:
        """A model that takes no photo gives the same answers with one."""
        return {
            f"{name}, {condition}": _tally(conditions.get(condition, conditions[WITHOUT]))
            for name, conditions in self._marks().items()
            for condition in (WITH_PHOTO, WITHOUT)
        }

    def report(self) -> dict[str, Any]:
        accuracy: dict[str, dict[str, Any]] = {}
        for name, conditions in self._marks().items():
            tallies = {condition: _tally(marks) for condition, marks in conditions.items()}
            photos = tallies[WITHOUT].photos
            found = accuracy[name] = {"cases": len(photos), "photos": len(set(photos))}
            for condition, tally in tallies.items():
                neither = [*conditions[condition].values()].count(None)
                found[condition] = {
                    **_figure(tally.score, *interval([tally]) or ()),
                    "neither": neither,
                }
            if WITH_PHOTO in tallies and (
                gain := compare([tallies[WITH_PHOTO]], [tallies[WITHOUT]])
            ):
                found["gain"] = _figure(gain.value, gain.low, gain.high)
        return {"accuracy": accuracy, "cases": [*map(self._describe, self.cases)]}

    def _describe(self, case: Case) -> dict[str, Any]:
        found: dict[str, Any] = {"part": case.part, "source": case.source, "photo": case.photo.name}
        for condition, answers in self.answers.items():
            ranked, translation = answers[case]
            right = case.judge(str(translation)) if case.judge else None
            found[condition] = {"ranked first": ranked, "translation": translation, "right": right}
        return found
